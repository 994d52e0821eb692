#include "bench/collbench/report.h"

#include <err.h>
#include <inttypes.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>

#define MICRO 1e6
#define GIGA 1e9

static double algbw(const struct trial *trial, const struct measurement *measured)
{
    return trial_bytes(trial) / measured->seconds / GIGA;
}

/* The rate that each rank's one link would need, so that sizes of job can be compared. */
static double busbw(const struct trial *trial, const struct measurement *measured)
{
    const struct call_traits *traits = &call_traits[trial->kind];
    double others = (trial->size - 1.0) / trial->size;

    if (trial->kind == CALL_ALLREDUCE)
        return algbw(trial, measured) * 2 * others;
    return algbw(trial, measured) * (traits->in_blocks || traits->out_blocks ? others : 1);
}

/* The share of the call's own time that the sleep hid, as the OSU benchmarks define it. */
static double overlap_percent(const struct measurement *measured)
{
    double exposed = measured->overlapped_seconds - measured->slept_seconds;

    return exposed < measured->seconds ? 100 * (1 - exposed / measured->seconds) : 0;
}

static const char *redop(const struct trial *trial)
{
    return call_traits[trial->kind].reduces ? op_name(trial->op) : "none";
}

static int root(const struct trial *trial)
{
    return call_traits[trial->kind].rooted ? trial->root : -1;
}

static void print_heading(const struct options *options, const char *format, const char *start,
                          const char *const each_place[PLACES], const char *overlap)
{
    printf("#%s", start);
    for (unsigned place = 0; place < PLACES; place++)
        if (chosen(options->places, place))
            printf(format, each_place[place], options->overlap ? overlap : "");
    printf("\n");
}

static void print_headings(const struct options *options, enum call_kind kind)
{
    static const char names[] = "        time    algbw    busbw #wrong";
    static const char units[] = "        (us)   (GB/s)   (GB/s)       ";

    printf("#\n# Collective: %s%s\n", options->nonblocking ? "i" : "", call_traits[kind].name);
    print_heading(options, "%27s          %s", "                                                  ",
                  (const char *[]){"out-of-place", "in-place"}, "                                ");
    print_heading(options, "%s%s", "       size         count     type    redop   root",
                  (const char *[]){names, names}, "     overall       sleep overlap");
    print_heading(options, "%s%s", "        (B)    (elements)                         ",
                  (const char *[]){units, units}, "        (us)        (us)     (%)");
}

static void print_row(const struct options *options, const struct trial *trial,
                      const struct measurement measured[PLACES])
{
    printf("%12zu %13zu %8s %8s %6d", trial_bytes(trial), trial->mean_count, type_name(trial->type),
           redop(trial), root(trial));
    for (unsigned place = 0; place < PLACES; place++) {
        const struct measurement *m = &measured[place];

        if (!chosen(options->places, place))
            continue;
        printf(" %11.2f %8.3f %8.3f %6" PRIu64, m->seconds * MICRO, algbw(trial, m),
               busbw(trial, m), m->wrong);
        if (options->overlap)
            printf(" %11.2f %11.2f %7.1f", m->overlapped_seconds * MICRO, m->slept_seconds * MICRO,
                   overlap_percent(m));
    }
    printf("\n");
    fflush(stdout);
}

static json_t *measurement_json(const struct options *options, const struct trial *trial,
                                const struct measurement *m)
{
    json_t *object =
        json_pack("{sf sf sf sI sI sI}", "time_us", m->seconds * MICRO, "algbw", algbw(trial, m),
                  "busbw", busbw(trial, m), "wrong", (json_int_t)m->wrong, "iterations",
                  (json_int_t)m->iterations, "calls", (json_int_t)m->calls);

    if (options->overlap)
        json_object_update_new(
            object, json_pack("{sf sf sf}", "overall_us", m->overlapped_seconds * MICRO, "sleep_us",
                              m->slept_seconds * MICRO, "overlap_percent", overlap_percent(m)));
    return object;
}

static json_t *row_json(const struct options *options, const struct trial *trial,
                        const struct measurement measured[PLACES])
{
    static const char *const keys[PLACES] = {"out_of_place", "in_place"};
    json_t *row =
        json_pack("{ss sI sI ss ss si}", "collective", call_traits[trial->kind].name, "size",
                  (json_int_t)trial_bytes(trial), "count", (json_int_t)trial->mean_count, "type",
                  type_name(trial->type), "redop", redop(trial), "root", root(trial));

    for (unsigned place = 0; place < PLACES; place++)
        if (chosen(options->places, place))
            json_object_set_new(row, keys[place],
                                measurement_json(options, trial, &measured[place]));
    return row;
}

void report_begin(struct report *report, const struct options *options, const char *library,
                  int ranks)
{
    const char *memory = options->library_memory ? "coll" : "malloc";

    *report = (struct report){.options = options, .kind = CALL_INVALID};
    if (options->json)
        report->document =
            json_pack("{ss si ss sb s[]}", "library", library, "ranks", ranks, "memory", memory,
                      "nonblocking", options->nonblocking, "results");
    else
        printf("# Library: %s\n# Ranks: %d\n# Memory: %s\n", library, ranks, memory);
}

void report_row(struct report *report, const struct trial *trial,
                const struct measurement measured[PLACES])
{
    const struct options *options = report->options;

    for (unsigned place = 0; place < PLACES; place++) {
        if (!chosen(options->places, place))
            continue;
        report->wrong += measured[place].wrong;
        report->busbw_sum += busbw(trial, &measured[place]);
        report->measurements++;
    }
    if (options->json) {
        json_array_append_new(json_object_get(report->document, "results"),
                              row_json(options, trial, measured));
        return;
    }
    if (report->kind != trial->kind)
        print_headings(options, trial->kind);
    report->kind = trial->kind;
    print_row(options, trial, measured);
}

void report_end(struct report *report)
{
    double mean_busbw = report->busbw_sum / report->measurements;

    if (report->options->json) {
        json_object_set_new(report->document, "wrong", json_integer((json_int_t)report->wrong));
        json_object_set_new(report->document, "avg_busbw", json_real(mean_busbw));
        if (json_dumpf(report->document, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(6)) < 0)
            errx(EXIT_FAILURE, "cannot write the results");
        json_decref(report->document);
    } else {
        printf("# Out of bounds values : %" PRIu64 " %s\n# Avg bus bandwidth    : %g\n#",
               report->wrong, report->wrong ? "FAILED" : "OK", mean_busbw);
    }
    if (printf("\n") < 0 || fflush(stdout) != 0)
        err(EXIT_FAILURE, "cannot write the results");
}
