/* The builds of the kernels, one for each instruction set. Only kernel*.c and tests need this. */
#ifndef CORE_KERNEL_SET_H
#define CORE_KERNEL_SET_H

#include "libcoll/core/kernel.h"

struct kernel_set {
    const char *name;
    bool (*runs_here)(void);
    struct kernel kernels[TYPE_COUNT][OP_COUNT]; /* 'fold' is NULL where a type lacks an op */
};

extern const struct kernel_set kernel_avx512, kernel_avx2, kernel_portable;

/* Every build for this architecture, fastest first, and then NULL. The last runs on any CPU. */
extern const struct kernel_set *const kernel_sets[];

/* The thread's floating-point mode. A program built with -ffast-math flushes subnormals, and others
 * change the rounding or turn on traps; none of that may reach a result. */
#if defined(__x86_64__)
#define FLOAT_MODE_DEFAULT 0x1f80U
#define FLOAT_MODE_FLAGS 0x3fU

static inline uint64_t float_mode(void)
{
    return __builtin_ia32_stmxcsr();
}

static inline void float_mode_set(uint64_t mode)
{
    __builtin_ia32_ldmxcsr((unsigned)mode);
}
#elif defined(__aarch64__)
#define FLOAT_MODE_DEFAULT 0U
#define FLOAT_MODE_FLAGS 0U

static inline uint64_t float_mode(void)
{
    uint64_t mode;

    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}

static inline void float_mode_set(uint64_t mode)
{
    __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory");
}
#else
#error "colld runs on x86-64 and aarch64"
#endif

static inline bool float_mode_is_default(void)
{
    return (float_mode() & ~(uint64_t)FLOAT_MODE_FLAGS) == FLOAT_MODE_DEFAULT;
}

/* Calls 'run' in the default floating-point mode, and then restores the caller's. */
void fold_in_default_mode(void (*run)(const struct fold *), const struct fold *fold);

#endif
