/* What the MPI test programs share. They are ordinary MPI programs, and know nothing of libcoll. */
#ifndef TESTS_MPI_CHECK_H
#define TESTS_MPI_CHECK_H

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* gcc takes MPICH's MPI_STATUSES_IGNORE for an array that is too short. */
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wstringop-overflow"
#endif

#define ARRAY_LEN(a) (sizeof(a) / sizeof((a)[0]))
#define WORLD MPI_COMM_WORLD
#define HAS_LARGE_COUNTS (MPI_VERSION >= 4)

#define CHECK(condition, ...)                                                                      \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            fprintf(stderr, "WRONG at %s:%d: %s: ", __FILE__, __LINE__, #condition);               \
            fprintf(stderr, __VA_ARGS__);                                                          \
            fputc('\n', stderr);                                                                   \
            exit(EXIT_FAILURE);                                                                    \
        }                                                                                          \
    } while (0)

#define CHECK_EQUAL(got, want)                                                                     \
    CHECK((got) == (want), "got %lld, want %lld", (long long)(got), (long long)(want))

static inline int rank_in(MPI_Comm comm)
{
    int rank;

    MPI_Comm_rank(comm, &rank);
    return rank;
}

static inline int size_of(MPI_Comm comm)
{
    int size;

    MPI_Comm_size(comm, &size);
    return size;
}

static inline void *zeroed(size_t count, size_t size)
{
    void *memory = calloc(count + 1, size);

    CHECK(memory, "no memory for %zu items", count);
    return memory;
}

/* 1 + 2 + ... + n: the sum when each rank gives its number plus one. */
static inline int triangle(int n)
{
    return n * (n + 1) / 2;
}

/* One checked blocking allreduce. */
static inline void check_sum(MPI_Comm comm)
{
    int mine = rank_in(comm) + 1, sum = 0;

    CHECK_EQUAL(MPI_Allreduce(&mine, &sum, 1, MPI_INT, MPI_SUM, comm), MPI_SUCCESS);
    CHECK_EQUAL(sum, triangle(size_of(comm)));
}

struct scenario {
    const char *name;
    void (*run)(void);
};

/* A main() that runs the scenarios which the arguments name. */
static inline int run_scenarios(int argc, char **argv, const struct scenario *all, size_t count,
                                int threading)
{
    int provided;

    MPI_Init_thread(&argc, &argv, threading, &provided);
    CHECK(provided >= threading, "thread level %d", provided);
    CHECK(argc > 1, "name a scenario");
    for (int i = 1; i < argc; i++) {
        size_t found = 0;

        while (found < count && strcmp(all[found].name, argv[i]) != 0)
            found++;
        CHECK(found < count, "no scenario is named %s", argv[i]);
        all[found].run();
    }
    return MPI_Finalize();
}

#endif
