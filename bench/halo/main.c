/* halo ROWS COLUMNS BYTES STEPS: a periodic grid of MPI ranks that trade borders with their four
 * neighbours and check them. It prints the seconds of one step, and then each rank's host. */
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define SIDES 4
#define WARM_STEPS 2 /* connections open, and the shapers' buckets drain */
#define HOST_MAX 64

struct halo {
    int rank, neighbours[SIDES]; /* side i faces side i ^ 1 */
    size_t words;
    uint64_t *out, *in;
};

[[noreturn]] static void die(const char *text)
{
    fprintf(stderr, "halo: %s\n", text);
    MPI_Abort(MPI_COMM_WORLD, 1);
    exit(1);
}

static void *allocate(size_t count, size_t size)
{
    void *memory = calloc(count, size);

    if (!memory)
        die("out of memory");
    return memory;
}

static int number(const char *text)
{
    char *end;
    long value = strtol(text, &end, 10);

    if (*end || value < 1 || value > 1 << 30)
        die("each argument is a number from 1 to 2^30");
    return (int)value;
}

static uint64_t word_of(int rank, int side, int step, size_t i)
{
    return ((uint64_t)rank << 42 | (uint64_t)side << 40) + ((uint64_t)step << 28) + i;
}

static void exchange(const struct halo *halo, int step)
{
    MPI_Request requests[2 * SIDES];
    MPI_Status statuses[2 * SIDES];

    for (int side = 0; side < SIDES; side++) {
        uint64_t *out = halo->out + side * halo->words;

        for (size_t i = 0; i < halo->words; i++)
            out[i] = word_of(halo->rank, side, step, i);
        MPI_Irecv(halo->in + side * halo->words, (int)halo->words, MPI_UINT64_T,
                  halo->neighbours[side], side ^ 1, MPI_COMM_WORLD, &requests[side]);
        MPI_Isend(out, (int)halo->words, MPI_UINT64_T, halo->neighbours[side], side, MPI_COMM_WORLD,
                  &requests[SIDES + side]);
    }
    MPI_Waitall(2 * SIDES, requests, statuses);
    for (int side = 0; side < SIDES; side++)
        for (size_t i = 0; i < halo->words; i++)
            if (halo->in[side * halo->words + i] !=
                word_of(halo->neighbours[side], side ^ 1, step, i))
                die("a border arrived wrong");
}

static double time_step(const struct halo *halo, int steps)
{
    for (int step = 0; step < WARM_STEPS; step++)
        exchange(halo, step);
    MPI_Barrier(MPI_COMM_WORLD);

    double start = MPI_Wtime();
    for (int step = 0; step < steps; step++)
        exchange(halo, WARM_STEPS + step);
    MPI_Barrier(MPI_COMM_WORLD);
    return (MPI_Wtime() - start) / steps;
}

static void report(int rank, int size, double seconds)
{
    char host[HOST_MAX] = "", (*hosts)[HOST_MAX] = allocate(size, HOST_MAX);

    gethostname(host, HOST_MAX - 1);
    MPI_Gather(host, HOST_MAX, MPI_CHAR, hosts, HOST_MAX, MPI_CHAR, 0, MPI_COMM_WORLD);
    if (rank == 0) {
        printf("%.6f\n", seconds);
        for (int i = 0; i < size; i++)
            puts(hosts[i]);
        puts("done");
        fflush(stdout);
    }
    free(hosts);
}

int main(int argc, char **argv)
{
    int rank, size;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (argc != 5 || (int64_t)number(argv[1]) * number(argv[2]) != size)
        die("write halo ROWS COLUMNS BYTES STEPS, and start ROWS * COLUMNS ranks");

    int columns = number(argv[2]), row = rank - rank % columns;
    size_t words = ((size_t)number(argv[3]) + sizeof(uint64_t) - 1) / sizeof(uint64_t);
    struct halo halo = {
        .rank = rank,
        .neighbours = {(rank + size - columns) % size, (rank + columns) % size,
                       row + (rank + columns - 1) % columns, row + (rank + 1) % columns},
        .words = words,
        .out = allocate(SIDES * words, sizeof(uint64_t)),
        .in = allocate(SIDES * words, sizeof(uint64_t)),
    };

    report(rank, size, time_step(&halo, number(argv[4])));
    free(halo.out);
    free(halo.in);
    MPI_Finalize();
    return 0;
}
