/* Picks the kernels for this CPU. */
#include "libcoll/core/kernel_set.h"

const struct kernel_set *const kernel_sets[] = {
#ifdef __x86_64__
    &kernel_avx512,
    &kernel_avx2,
#endif
    &kernel_portable,
    nullptr,
};

/* All sets give the same bits, so a constructor that runs before ours loses only speed. */
static const struct kernel_set *chosen = &kernel_portable;

__attribute__((constructor)) static void choose_kernels(void)
{
    const struct kernel_set *const *set = kernel_sets;

    while (set[1] && !set[0]->runs_here())
        set++;
    chosen = *set;
}

const struct kernel *kernel_find(unsigned type, unsigned op)
{
    if (type >= TYPE_COUNT || op >= OP_COUNT || !chosen->kernels[type][op].fold)
        return nullptr;
    return &chosen->kernels[type][op];
}

/* Not inlined, so that no arithmetic can move across a change of mode. */
__attribute__((noinline)) void fold_in_default_mode(void (*run)(const struct fold *),
                                                    const struct fold *fold)
{
    uint64_t mode = float_mode();

    float_mode_set(FLOAT_MODE_DEFAULT);
    run(fold);
    float_mode_set(mode);
}
