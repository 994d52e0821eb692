#include "daemon/engine/shares.h"

#include "libcoll/core/copy.h"

/* Elements; no two shares then write to one cache line. */
#define GRAIN 64

struct share {
    size_t from, count;
};

static struct share share_of(size_t total, unsigned n, unsigned index)
{
    size_t each = div_ceil(div_ceil(total, n), GRAIN) * GRAIN, from = min_u64(each * index, total);

    return (struct share){from, min_u64(each, total - from)};
}

struct folding {
    const struct kernel *kernel;
    const struct fold *whole;
    size_t size;
    unsigned n;
};

static size_t element_size(const struct folding *folding, bool partial)
{
    return partial ? folding->kernel->partial_size : folding->size;
}

static void fold_share(void *context, unsigned index)
{
    const struct folding *folding = context;
    struct fold fold = *folding->whole;
    struct share share = share_of(fold.count, folding->n, index);
    const void *inputs[fold.n];

    for (unsigned i = 0; i < fold.n; i++)
        inputs[i] =
            (const char *)fold.in[i] + share.from * element_size(folding, i < fold.n_partial);
    fold.in = inputs;
    fold.out = (char *)fold.out + share.from * element_size(folding, !fold.ranks);
    fold.count = share.count;
    folding->kernel->fold(&fold);
}

void shared_fold(struct crew *crew, const struct kernel *kernel, const struct fold *fold,
                 size_t size)
{
    unsigned n = crew_shares(crew, fold->count * kernel->partial_size);

    if (n == 1)
        kernel->fold(fold);
    else
        crew_run(crew, n, fold_share, &(struct folding){kernel, fold, size, n});
}

struct copying {
    char *to;
    const char *from;
    size_t bytes;
    unsigned n;
};

static void copy_share(void *context, unsigned index)
{
    const struct copying *copying = context;
    struct share share = share_of(copying->bytes, copying->n, index);

    payload_copy(copying->to + share.from, copying->from + share.from, share.count);
}

void shared_copy(struct crew *crew, char *to, const char *from, size_t bytes)
{
    unsigned n = crew_shares(crew, bytes);

    if (n == 1 || (uintptr_t)to - (uintptr_t)from + bytes < 2 * bytes)
        payload_copy(to, from, bytes);
    else
        crew_run(crew, n, copy_share, &(struct copying){to, from, bytes, n});
}
