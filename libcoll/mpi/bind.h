/* Reaches the MPI library that the program loaded. The adapter links to none: it would otherwise
 * drag its own MPI into every shell that inherits the preload, and ahead of the one that an
 * interpreter opens later. */
#ifndef MPI_BIND_H
#define MPI_BIND_H

#include <mpi.h>
#include <stdatomic.h>

#include "libcoll/core/util.h"

#define LIST(...) __VA_ARGS__

#if MPI_VERSION >= 4 && !(defined(OPEN_MPI) && OMPI_MAJOR_VERSION < 6)
#define HAS_LARGE_COUNTS
#endif

#define ALWAYS_INLINE static inline __attribute__((always_inline))

/* The adapter is loaded at start-up, so its thread-local data needs no call to reach. */
#define THREAD_LOCAL thread_local __attribute__((tls_model("initial-exec")))

/* Look a symbol up in the program's MPI. They end the process, saying why, if that is not the MPI
 * that this adapter was built for. */
void *bind_function(const char *name);
void *bind_variable(const char *name);

static inline void *bind_once(void *_Atomic *cache, void *(*find)(const char *), const char *name)
{
    void *address = atomic_load_explicit(cache, memory_order_relaxed);

    if (__builtin_expect(!address, 0)) {
        address = find(name);
        atomic_store_explicit(cache, address, memory_order_relaxed);
    }
    return address;
}

#define BOUND(find, name)                                                                          \
    ({                                                                                             \
        static void *_Atomic cache;                                                                \
        bind_once(&cache, find, name);                                                             \
    })

/* MPI's own function, as in PMPI(Barrier)(comm). */
#define PMPI(name) ((typeof(&PMPI_##name))BOUND(bind_function, "PMPI_" #name))

/* Open MPI's predefined handles are the addresses of its variables. */
#ifdef OPEN_MPI
#undef OMPI_PREDEFINED_GLOBAL
#define OMPI_PREDEFINED_GLOBAL(type, global) ((type)BOUND(bind_variable, #global))
#endif

/* Defines MPI_name, and PMPI_name as the same function. The Fortran layers call the second. */
#define ENTRY(name, parameters)                                                                    \
    extern typeof(MPI_##name) PMPI_##name __attribute__((alias("MPI_" #name)));                    \
    int MPI_##name parameters

/* Whether the code at 'address' belongs to one of MPI's Fortran layers. */
bool bind_is_fortran(const void *address);

/* The file name of a GPU driver that this process has loaded, or NULL. */
const char *bind_gpu_driver(void);

#endif
