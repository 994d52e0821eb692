#include "libcoll/mpi/bind.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <stdint.h>
#include <string.h>

#include "libcoll/mpi/report.h"

struct family {
    const char *name, *title;
    const char *mark; /* a symbol that only this family's ABI has */
};

static const struct family families[] = {
    {"openmpi", "Open MPI", "ompi_mpi_comm_world"},
    {"mpich", "MPICH", "MPIR_Dup_fn"},
};

#ifdef OPEN_MPI
static const struct family *const built_for = &families[0];
#else
static const struct family *const built_for = &families[1];
#endif

static void *library;

/* The path of the loaded MPI, even one that was opened with RTLD_LOCAL, as Python's modules are. */
static const char *find_library(void)
{
    struct link_map *object = nullptr;

    dlinfo(dlopen(nullptr, RTLD_LAZY), RTLD_DI_LINKMAP, &object);
    for (; object; object = object->l_next) {
        void *handle = dlopen(object->l_name, RTLD_LAZY | RTLD_NOLOAD);
        Dl_info info;

        if (!handle)
            continue;

        void *symbol = dlsym(handle, "PMPI_Get_version");

        dlclose(handle);
        if (symbol && dladdr(symbol, &info))
            return info.dli_fname;
    }
    die("the program called MPI but has loaded no MPI library; link it to a shared one");
}

static void open_library(void)
{
    const char *path = find_library();

    library = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
    if (dlsym(library, built_for->mark))
        return;
    for (const struct family *used = families; used < families + ARRAY_LEN(families); used++)
        if (dlsym(library, used->mark))
            die("libcoll-%s.so is the adapter for %s, but this program uses %s (%s); preload "
                "libcoll-%s.so instead, or run coll-offload --mpi %s",
                built_for->name, built_for->title, used->title, path, used->name, used->name);
    die("%s has the ABI of neither Open MPI nor MPICH; run this program without the adapter", path);
}

void *bind_function(const char *name)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, open_library);

    void *address = dlsym(library, name);

    if (!address)
        die("this %s has no %s; build the adapter against it", built_for->title, name);
    return address;
}

void *bind_variable(const char *name)
{
    void *original = bind_function(name);
    /* An executable that names a library's variable holds the copy that everyone uses. */
    void *copy = dlsym(RTLD_DEFAULT, name);

    return copy ? copy : original;
}

static bool file_is_one_of(const char *path, const char *const *prefixes)
{
    const char *file = basename(path);

    while (*prefixes && strncmp(file, *prefixes, strlen(*prefixes)) != 0)
        prefixes++;
    return *prefixes != nullptr;
}

bool bind_is_fortran(const void *address)
{
    static const char *const layers[] = {"libmpi_mpifh", "libmpi_usempi", "libmpifort",
                                         "libmpichfort", nullptr};
    /* dladdr() takes microseconds. Each word is an address, shifted, and the answer for it. */
    static _Atomic uintptr_t answers[251];
    _Atomic uintptr_t *slot = &answers[(uintptr_t)address % ARRAY_LEN(answers)];
    uintptr_t answer = atomic_load_explicit(slot, memory_order_relaxed);

    if (answer >> 1 != (uintptr_t)address) {
        Dl_info info;
        bool fortran = dladdr(address, &info) && file_is_one_of(info.dli_fname, layers);

        answer = (uintptr_t)address << 1 | fortran;
        atomic_store_explicit(slot, answer, memory_order_relaxed);
    }
    return answer & 1;
}

static int match_gpu_driver(struct dl_phdr_info *object, [[maybe_unused]] size_t size, void *found)
{
    static const char *const drivers[] = {"libcuda.so",       "libcudart.so", "libamdhip64",
                                          "libhsa-runtime64", "libze_loader", nullptr};

    if (!file_is_one_of(object->dlpi_name, drivers))
        return 0;
    *(const char **)found = basename(object->dlpi_name);
    return 1;
}

const char *bind_gpu_driver(void)
{
    const char *found = nullptr;

    dl_iterate_phdr(match_gpu_driver, &found);
    return found;
}
