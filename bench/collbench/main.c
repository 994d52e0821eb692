/* collbench: sweeps collectives, types, operations and sizes. */
#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bench/collbench/backend.h"
#include "bench/collbench/report.h"

#define WORDS_MAX 128

struct job {
    const char *library;
    int rank, size;
};

struct sweep {
    const struct job *job;
    struct options options;
    struct report report; /* on the job's rank 0 */
    int rank, size;       /* in this rank's group */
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
static bool usable(const struct sweep *sweep, int position)
{
    const struct options *options = &sweep->options;
    const struct job *job = sweep->job;

    if (options->order && backend_combine(position < 0, COLL_MAX)) {
        if (job->rank == 0)
            warnx("--order must name each rank from 0 to %d once", job->size - 1);
        return false;
    }
    if (job->size % options->groups) {
        if (job->rank == 0)
            warnx("-g %" PRIu64 " does not divide %d ranks", options->groups, job->size);
        return false;
    }
    if (options->root >= (uint64_t)sweep->size) {
        if (job->rank == 0)
            warnx("-r %" PRIu64 " is not a rank; choose 0 to %d", options->root, sweep->size - 1);
        return false;
    }
    for (unsigned kind = 0; kind < CALL_INVALID; kind++) {
        if (!chosen(options->kinds, kind) || any_wanted(options, kind))
            continue;
        if (job->rank == 0)
            warnx("%s has no %s for this type and operation; change -d or -o", job->library,
                  call_traits[kind].name);
        return false;
    }
    return true;
}

static void run_row(struct sweep *sweep, struct trial *trial)
{
    struct measurement measured[PLACES] = {};

    for (unsigned place = 0; place < PLACES; place++) {
        if (!chosen(sweep->options.places, place))
            continue;
        trial->in_place = place == IN_PLACE;
        measured[place] = measure(*trial, &sweep->options);
        sweep->wrong |= measured[place].wrong != 0;
    }
    if (sweep->job->rank == 0)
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

static int run(const struct job *job, const struct options *options)
{
    struct sweep sweep = {
        .job = job, .options = *options, .size = job->size / (int)options->groups};
    int position = options_position(options, job->rank, job->size);
    bool is_split = options->order || options->groups > 1;

    if (!usable(&sweep, position))
        return EXIT_USAGE;
    sweep.rank = position % sweep.size;
    if (is_split)
        backend_split(position / sweep.size, sweep.rank);
    if (job->rank == 0)
        report_begin(&sweep.report, options, job->library, sweep.size);
    for (unsigned kind = 0; kind < CALL_INVALID; kind++)
        if (chosen(options->kinds, kind))
            run_collective(&sweep, kind);
    if (job->rank == 0)
        report_end(&sweep.report);
    if (is_split)
        backend_unsplit();
    return sweep.wrong ? EXIT_FAILURE : EXIT_SUCCESS;
}

static int run_line(const struct job *job, int argc, char **argv, char *line)
{
    char *words[WORDS_MAX];
    struct options options;
    int n = 0;

    line += byte_order_mark(line);
    for (char *word; (word = n < argc ? argv[n] : strtok_r(line, " \t\r\n", &line)); n++) {
        if (n == WORDS_MAX)
            errx(EXIT_USAGE, "a line of the script makes more than %d arguments", WORDS_MAX);
        words[n] = word;
    }
    if (n == argc)
        return EXIT_SUCCESS;
    options_parse(n, words, &options);
    return run(job, &options);
}

/* Every rank reads the file for itself. */
static int run_script(const struct job *job, const char *path, int argc, char **argv)
{
    FILE *file = fopen(path, "r");
    int status = EXIT_SUCCESS;
    char *line = nullptr;
    size_t room = 0;

    if (!file)
        err(EXIT_USAGE, "cannot read %s", path);
    while (status != EXIT_USAGE && getline(&line, &room, file) >= 0)
        status = (int)max_u64(status, run_line(job, argc, argv, line));
    if (ferror(file))
        err(EXIT_USAGE, "cannot read %s", path);
    if (job->rank == 0)
        fputs("# End of script\n", stdout);
    fflush(stdout);
    free(line);
    fclose(file);
    return status;
}

int main(int argc, char **argv)
{
    struct options options;
    struct job job;

    options_parse(argc, argv, &options);
    job.library = backend_open(&job.rank, &job.size);

    int status =
        options.script ? run_script(&job, options.script, argc, argv) : run(&job, &options);

    backend_barrier(); /* a launcher ends the job at the first failure, so let rank 0 print first */
    backend_close();
    return status;
}
