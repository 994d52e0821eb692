/* planbench SHAPE: prints, as JSON, the longest that a daemon takes to derive a new plan for each
 * collective, over several sizes and daemons. Every host has one rank. */
#include <jansson.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "daemon/engine/program.h"

#define TRIES 3

static const uint64_t block_bytes[] = {8, 4 * KIB, 256 * KIB, 16 * MIB};

/* CPU time, so that a busy machine disturbs less. */
static double thread_seconds(void)
{
    struct timespec now;

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / SECOND;
}

static void need(bool memory)
{
    if (!memory) {
        fputs("planbench: out of memory\n", stderr);
        exit(1);
    }
}

/* All that the engine does when its cache has no plan for a call. */
static double time_plan(const struct view *view, const struct call *call, uint32_t vertex)
{
    double least = INFINITY;

    for (int i = 0; i < TRIES; i++) {
        double start = thread_seconds();
        struct plan *plan;

        need(plan_create(view, call, vertex, &plan) == 0);

        struct program *program = program_create(plan);

        need(program != nullptr);
        least = fmin(least, thread_seconds() - start);
        program_free(program);
    }
    return least;
}

static double time_kind(const struct view *view, enum call_kind kind)
{
    const struct fabric *fabric = view->fabric;
    uint32_t vertices[] = {0, fabric->n_hosts / 3, fabric->n_daemons - 1};
    bool counts = kind != CALL_BARRIER && call_traits[kind].counts != COUNTS_PAIRED;
    double longest = 0;

    for (size_t s = 0; s < (counts ? ARRAY_LEN(block_bytes) : 1); s++) {
        struct call call = {.count = counts ? block_bytes[s] / sizeof(float) : 0,
                            .kind = kind,
                            .type = kind == CALL_BARRIER ? 0 : COLL_F32,
                            .op = call_traits[kind].reduces ? COLL_SUM : 0};

        for (size_t v = 0; v < ARRAY_LEN(vertices); v++)
            longest = fmax(longest, time_plan(view, &call, vertices[v]));
    }
    return longest;
}

static void report(const struct fabric *fabric)
{
    uint32_t *host_of = calloc(fabric->n_hosts, sizeof(*host_of));
    json_t *seconds = json_object();

    need(host_of && seconds);
    for (uint32_t rank = 0; rank < fabric->n_hosts; rank++)
        host_of[rank] = rank;

    struct view *view = view_create(fabric, host_of, fabric->n_hosts, true);

    need(view != nullptr);
    for (enum call_kind kind = 0; kind < CALL_INVALID; kind++)
        json_object_set_new(seconds, call_traits[kind].name, json_real(time_kind(view, kind)));
    json_dumpf(seconds, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(4));
    putchar('\n');
    json_decref(seconds);
    view_free(view);
    free(host_of);
}

int main(int argc, char **argv)
{
    struct error err = {"give one shape of two hosts or more, such as torus:16x16x16"};
    struct fabric *fabric = nullptr;
    bool usable =
        argc == 2 && fabric_from_shape(argv[1], &fabric, &err) == 0 && fabric->n_hosts > 1;

    if (usable)
        report(fabric);
    else
        fprintf(stderr, "planbench: %s\n", err.text);
    fabric_free(fabric);
    return usable ? 0 : 2;
}
