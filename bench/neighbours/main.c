/* A halo exchange on a periodic square of ranks, through MPI and through libcoll:
 *
 *     sudo bench/shaped --mpi openmpi neighbours-openmpi CALLS BYTES...
 *
 * Batches of each way take turns, so that all meet the same machine. It prints the median of the
 * slowest rank's microseconds for one exchange. */
#include <coll.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bench/median.h"
#include "libcoll/core/clock.h"

#define SIDES 4
#define BATCHES 5
#define BYTES_MAX (16 << 20)

enum way {
    WITH_MPI,
    NEIGHBOR,
    NEIGHBOR_V,
    ALLTOALLV,
    WAYS
};

static MPI_Comm mpi_grid;
static coll_comm *grid;
static int neighbours[SIDES];
static unsigned char *in, *out;
static size_t *counts, *displs; /* by rank, for alltoallv */

static void check(bool ok, const char *sentence)
{
    if (!ok) {
        fprintf(stderr, "neighbours: %s\n", sentence);
        exit(EXIT_FAILURE);
    }
}

static int exchange(enum way way, size_t bytes)
{
    size_t each[SIDES] = {bytes, bytes, bytes, bytes};

    switch (way) {
    case WITH_MPI:
        return MPI_Neighbor_alltoall(in, (int)bytes, MPI_BYTE, out, (int)bytes, MPI_BYTE, mpi_grid);
    case NEIGHBOR:
        return coll_neighbor_alltoall(grid, in, out, bytes, COLL_U8);
    case NEIGHBOR_V:
        return coll_neighbor_alltoallv(grid, in, each, nullptr, out, each, nullptr, COLL_U8);
    default:
        return coll_alltoallv(grid, in, counts, displs, out, counts, displs, COLL_U8);
    }
}

static double time_batch(enum way way, size_t bytes, int calls)
{
    memset(out, 0, SIDES * bytes);
    check(exchange(way, bytes) == 0, coll_last_error());

    uint64_t start = clock_ns();

    for (int call = 0; call < calls; call++)
        check(exchange(way, bytes) == 0, coll_last_error());

    double microseconds = (double)(clock_ns() - start) / 1e3 / calls;

    for (size_t i = 0; i < SIDES * bytes; i++)
        check(out[i] == neighbours[i / bytes] % UINT8_MAX + 1, "a wrong byte arrived");
    check(coll_allreduce(grid, &microseconds, &microseconds, 1, COLL_F64, COLL_MAX) == COLL_OK,
          coll_last_error());
    return microseconds;
}

static void measure(size_t bytes, int calls)
{
    double times[WAYS][BATCHES];

    memset(in, coll_rank(grid) % UINT8_MAX + 1, SIDES * bytes);
    for (int side = 0; side < SIDES; side++) {
        counts[neighbours[side]] = bytes;
        displs[neighbours[side]] = side * bytes;
    }
    for (int batch = 0; batch < BATCHES; batch++)
        for (enum way way = 0; way < WAYS; way++)
            times[way][batch] = time_batch(way, bytes, calls);
    if (coll_rank(grid) != 0)
        return;
    printf("| %zu |", bytes);
    for (enum way way = 0; way < WAYS; way++)
        printf(" %.0f |", median(times[way], BATCHES));
    putchar('\n');
}

static void make_grids(void)
{
    int dims[2] = {0, 0};
    coll_comm *world;

    check(coll_init(&world) == COLL_OK && coll_cart_dims(coll_size(world), 2, dims) == COLL_OK &&
              coll_cart_create(world, 2, dims, (bool[]){true, true}, false, &grid) == COLL_OK,
          coll_last_error());
    check(dims[1] > 2, "run this on ranks that make a grid of 3x3 or more");
    coll_neighbors(grid, COLL_SOURCES, neighbours, SIDES);
    coll_comm_free(world);
    MPI_Cart_create(MPI_COMM_WORLD, 2, dims, (int[]){1, 1}, 0, &mpi_grid);
}

static int read_number(const char *text)
{
    char *end;
    long number = strtol(text, &end, 10);

    check(!*end && number > 0 && number <= BYTES_MAX,
          "usage: neighbours CALLS BYTES..., with numbers from 1 to 16777216");
    return (int)number;
}

int main(int argc, char **argv)
{
    int calls = read_number(argc > 2 ? argv[1] : "");

    MPI_Init(nullptr, nullptr);
    make_grids();
    in = calloc(SIDES, BYTES_MAX);
    out = calloc(SIDES, BYTES_MAX);
    counts = calloc(coll_size(grid), sizeof(*counts));
    displs = calloc(coll_size(grid), sizeof(*displs));
    check(in && out && counts && displs, "out of memory");
    if (coll_rank(grid) == 0)
        puts(
            "| Bytes | MPI_Neighbor_alltoall | neighbor_alltoall | neighbor_alltoallv | alltoallv |"
            "\n|---|---|---|---|---|");
    for (int i = 2; i < argc; i++)
        measure(read_number(argv[i]), calls);
    coll_comm_free(grid);
    return MPI_Finalize();
}
