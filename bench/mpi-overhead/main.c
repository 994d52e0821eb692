/* What the MPI adapter adds to a direct libcoll call, with one rank:
 *
 *     collrun mpirun -n 1 coll-offload build/bench/mpi-overhead-openmpi
 *
 * Batches of the two calls alternate, so that both meet the same machine. */
#include <coll.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bench/median.h"
#include "libcoll/core/clock.h"

#define BATCHES 501
#define CALLS 200

static coll_comm *direct;
static double in = 1, out;
static const int mpi_one[] = {1}, mpi_zero[] = {0};
static const size_t one[] = {1}, zero[] = {0};

static void check(bool ok, const char *sentence)
{
    if (!ok) {
        fprintf(stderr, "mpi-overhead: %s\n", sentence);
        exit(EXIT_FAILURE);
    }
}

#define TIMER(name, call)                                                                          \
    static double name(void)                                                                       \
    {                                                                                              \
        uint64_t start = clock_ns();                                                               \
        int failures = 0;                                                                          \
                                                                                                   \
        for (int i = 0; i < CALLS; i++)                                                            \
            failures |= (call);                                                                    \
        check(!failures, #call " failed");                                                         \
        return (double)(clock_ns() - start) / CALLS;                                               \
    }

#define CONTEST(name, coll_call, mpi_call)                                                         \
    TIMER(name##_direct, coll_call)                                                                \
    TIMER(name##_adapted, mpi_call)

CONTEST(barrier, coll_barrier(direct), MPI_Barrier(MPI_COMM_WORLD))
CONTEST(bcast, coll_bcast(direct, &in, 1, COLL_F64, 0),
        MPI_Bcast(&in, 1, MPI_DOUBLE, 0, MPI_COMM_WORLD))
CONTEST(allreduce, coll_allreduce(direct, &in, &out, 1, COLL_F64, COLL_SUM),
        MPI_Allreduce(&in, &out, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD))
CONTEST(allgather, coll_allgather(direct, &in, &out, 1, COLL_F64),
        MPI_Allgather(&in, 1, MPI_DOUBLE, &out, 1, MPI_DOUBLE, MPI_COMM_WORLD))
CONTEST(alltoallv, coll_alltoallv(direct, &in, one, zero, &out, one, zero, COLL_F64),
        MPI_Alltoallv(&in, mpi_one, mpi_zero, MPI_DOUBLE, &out, mpi_one, mpi_zero, MPI_DOUBLE,
                      MPI_COMM_WORLD))

static int start_and_wait_direct(void)
{
    coll_request *request;

    return coll_iallreduce(direct, &in, &out, 1, COLL_F64, COLL_SUM, &request) ||
           coll_wait(request);
}

static int start_and_wait_adapted(void)
{
    MPI_Request request;
    int error = MPI_Iallreduce(&in, &out, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD, &request);

    return error | MPI_Wait(&request, MPI_STATUS_IGNORE);
}

CONTEST(iallreduce, start_and_wait_direct(), start_and_wait_adapted())

static void measure(const char *name, double (*time_direct)(void), double (*time_adapted)(void))
{
    double plain[BATCHES], adapted[BATCHES], added[BATCHES];

    for (int batch = 0; batch < BATCHES; batch++) {
        plain[batch] = time_direct();
        adapted[batch] = time_adapted();
        added[batch] = adapted[batch] - plain[batch];
    }
    printf("%-10s %10.1f %10.1f %10.1f\n", name, median(plain, BATCHES), median(adapted, BATCHES),
           median(added, BATCHES));
}

#define MEASURE(name) measure(#name, name##_direct, name##_adapted)

int main(int argc, char **argv)
{
    const char *preload = getenv("LD_PRELOAD");
    coll_id id;
    int size;

    /* Otherwise this could be timing plain MPI. */
    check(preload && strstr(preload, "libcoll-"),
          "run this as: collrun mpirun -n 1 coll-offload PROGRAM");
    setenv("COLL_REQUIRE", "1", 1);
    MPI_Init(&argc, &argv);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    check(size == 1, "run this with one rank");
    if (coll_id_create(&id) != COLL_OK || coll_comm_create(&id, 0, 1, &direct) != COLL_OK)
        check(false, coll_last_error());
    printf("%-10s %10s %10s %10s\n", "median ns", "libcoll", "adapter", "added");
    MEASURE(barrier);
    MEASURE(bcast);
    MEASURE(allreduce);
    MEASURE(allgather);
    MEASURE(alltoallv);
    MEASURE(iallreduce);
    coll_comm_free(direct);
    return MPI_Finalize();
}
