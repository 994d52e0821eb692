/* The kernels for AVX2 with F16C. */
#include "libcoll/core/kernel_set.h"

#ifdef __x86_64__
#define KERNEL_TARGET __attribute__((target("avx2,f16c")))
#define KERNEL_F16C
#include "libcoll/core/kernel_table.h"

#include <cpuid.h>

static bool runs_here(void)
{
    unsigned eax, ebx, ecx, edx;

    __builtin_cpu_init();
    return __builtin_cpu_supports("avx2") && __get_cpuid(1, &eax, &ebx, &ecx, &edx) &&
           (ecx & bit_F16C);
}

const struct kernel_set kernel_avx2 = {"avx2", runs_here, KERNEL_TABLE};
#endif
