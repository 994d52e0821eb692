/* Results on standard output: nccl-tests' table, or JSON. */
#ifndef COLLBENCH_REPORT_H
#define COLLBENCH_REPORT_H

#include "bench/collbench/measure.h"

struct json_t;

struct report {
    const struct options *options;
    struct json_t *document; /* with --json */
    enum call_kind kind;     /* of the last row */
    uint64_t wrong, measurements;
    double busbw_sum;
};

void report_begin(struct report *report, const struct options *options, const char *library,
                  int ranks);
/* Reads only the measurements of the places that the options chose. */
void report_row(struct report *report, const struct trial *trial,
                const struct measurement measured[PLACES]);
void report_end(struct report *report);

#endif
