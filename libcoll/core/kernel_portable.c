/* The kernels for any CPU: SSE2 on x86-64, NEON on aarch64. */
#define KERNEL_TARGET
#include "libcoll/core/kernel_table.h"

static bool runs_here(void)
{
    return true;
}

const struct kernel_set kernel_portable = {"portable", runs_here, KERNEL_TABLE};
