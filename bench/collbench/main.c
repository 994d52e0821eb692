/* collbench: sweeps collectives, types, operations and sizes. */
#include <err.h>
#include <inttypes.h>
#include <stdlib.h>

#include "bench/collbench/backend.h"
#include "bench/collbench/report.h"

struct sweep {
    struct options options;
    struct report report; /* on rank 0 */
    int rank, size;
    bool wrong;
};

/* Whether the options ask for this combination, and the library has it. */
static bool wanted(const struct options *options, unsigned kind, unsigned type, unsigned op)
{
    if (kind == CALL_BARRIER)
        return type == COLL_U8 && op == COLL_SUM;
    if (!chosen(options->types, type) || !backend_has_type(type))
        return false;
    if (!call_traits[kind].reduces)
        return op == COLL_SUM;
    return chosen(options->ops, op) && kernel_find(type, op) && backend_has_op(op);
}

static bool any_wanted(const struct options *options, unsigned kind)
{
    for (unsigned pair = 0; pair < TYPE_COUNT * OP_COUNT; pair++)
        if (wanted(options, kind, pair / OP_COUNT, pair % OP_COUNT))
            return true;
    return false;
}

/* Every rank comes to the same verdict, and rank 0 gives it. */
static bool usable(const struct sweep *sweep, const char *library)
{
    const struct options *options = &sweep->options;

    if (options->root >= (uint64_t)sweep->size) {
        if (sweep->rank == 0)
            warnx("-r %" PRIu64 " is not a rank; choose 0 to %d", options->root, sweep->size - 1);
        return false;
    }
    for (unsigned kind = 0; kind < CALL_INVALID; kind++) {
        if (!chosen(options->kinds, kind) || any_wanted(options, kind))
            continue;
        if (sweep->rank == 0)
            warnx("%s has no %s for this type and operation; change -d or -o", library,
                  call_traits[kind].name);
        return false;
    }
    return true;
}

static void run_row(struct sweep *sweep, struct trial *trial)
{
    struct measurement measured[PLACES] = {0};

    for (unsigned place = 0; place < PLACES; place++) {
        if (!chosen(sweep->options.places, place))
            continue;
        trial->in_place = place == IN_PLACE;
        measured[place] = measure(*trial, &sweep->options);
        sweep->wrong |= measured[place].wrong != 0;
    }
    if (sweep->rank == 0)
        report_row(&sweep->report, trial, measured);
}

/* A size is rounded down to whole elements in each block, but never to none. */
static void run_sizes(struct sweep *sweep, struct trial *trial)
{
    const struct options *options = &sweep->options;

    if (trial->kind == CALL_BARRIER) {
        run_row(sweep, trial);
        return;
    }
    for (uint64_t size = options->min_bytes; size <= options->max_bytes; size *= options->factor) {
        size_t count = max_u64(size / trial_blocks(trial) / type_size(trial->type), 1);

        if (count == trial->mean_count)
            continue;
        trial->mean_count = count;
        run_row(sweep, trial);
    }
}

static void run_collective(struct sweep *sweep, unsigned kind)
{
    const struct options *options = &sweep->options;

    for (unsigned pair = 0; pair < TYPE_COUNT * OP_COUNT; pair++) {
        struct trial trial = {.kind = kind,
                              .type = pair / OP_COUNT,
                              .op = pair % OP_COUNT,
                              .root = (int)options->root,
                              .rank = sweep->rank,
                              .size = sweep->size,
                              .nonblocking = options->nonblocking,
                              .library_memory = options->library_memory};

        if (wanted(options, kind, trial.type, trial.op))
            run_sizes(sweep, &trial);
    }
}

static int run(struct sweep *sweep, const char *library)
{
    if (!usable(sweep, library))
        return EXIT_USAGE;
    if (sweep->rank == 0)
        report_begin(&sweep->report, &sweep->options, library, sweep->size);
    for (unsigned kind = 0; kind < CALL_INVALID; kind++)
        if (chosen(sweep->options.kinds, kind))
            run_collective(sweep, kind);
    if (sweep->rank == 0)
        report_end(&sweep->report);
    return sweep->wrong ? EXIT_FAILURE : EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    struct sweep sweep = {0};

    options_parse(argc, argv, &sweep.options);

    int status = run(&sweep, backend_open(&sweep.rank, &sweep.size));

    backend_barrier(); /* a launcher ends the job at the first failure, so let rank 0 print first */
    backend_close();
    return status;
}
