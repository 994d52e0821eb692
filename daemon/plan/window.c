#include "daemon/plan/window.h"

#include <math.h>

/* More hosts make deeper pipelines, which take more to fill. */
#define LIMIT_LOWEST_BYTES (4 * MIB)
#define LIMIT_HIGHEST_BYTES (32 * MIB)
#define LIMIT_BYTES_PER_HOST (256 * KIB)
/* A few ranks have a short pipeline, and are quicker with staging that stays in the cache. */
#define BYTES_PER_RANK (512 * KIB)
/* But a fast link must stay busy while grants travel and ranks refill their staging. */
#define COVERED_SECONDS 250e-6
/* On one node there is no network latency to cover at all. */
#define ALONE_BYTES_PER_RANK (256 * KIB)
#define ALONE_MAX_BYTES MIB

uint64_t window_limit(uint32_t hosts)
{
    return min_u64(max_u64(LIMIT_BYTES_PER_HOST << log2_ceil(hosts), LIMIT_LOWEST_BYTES),
                   LIMIT_HIGHEST_BYTES);
}

uint64_t window_choose(const struct fabric *fabric, uint32_t ranks, uint32_t hosts)
{
    if (hosts == 1)
        return min_u64(ALONE_BYTES_PER_RANK << log2_ceil(ranks), ALONE_MAX_BYTES);

    double wanted = fmax((double)BYTES_PER_RANK * ranks, fabric->link_rate * COVERED_SECONDS);

    return UINT64_C(1) << log2_ceil((uint64_t)fmin(wanted, (double)window_limit(hosts)));
}

bool window_is_valid(uint64_t bytes)
{
    return bytes >= ALONE_BYTES_PER_RANK && bytes <= LIMIT_HIGHEST_BYTES && !(bytes & (bytes - 1));
}
