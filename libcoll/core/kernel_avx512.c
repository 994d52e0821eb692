/* The kernels for AVX-512, as Skylake servers and Zen 4 have it. */
#include "libcoll/core/kernel_set.h"

#ifdef __x86_64__
#define KERNEL_TARGET __attribute__((target("avx512f,avx512bw,avx512dq,avx512vl,f16c")))
#define KERNEL_F16C
#include "libcoll/core/kernel_table.h"

static bool runs_here(void)
{
    return kernel_avx2.runs_here() && __builtin_cpu_supports("avx512f") &&
           __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
           __builtin_cpu_supports("avx512vl");
}

const struct kernel_set kernel_avx512 = {"avx512", runs_here, KERNEL_TABLE};
#endif
