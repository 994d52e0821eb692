/* For the benchmarks that time batches of calls. */
#ifndef BENCH_MEDIAN_H
#define BENCH_MEDIAN_H

#include <stdlib.h>

static inline int by_value(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* Sorts the samples. */
static inline double median(double *samples, size_t n)
{
    qsort(samples, n, sizeof(*samples), by_value);
    return samples[n / 2];
}

#endif
