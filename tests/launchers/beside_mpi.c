/* Calls coll_init() before, during and after MPI's life, and compares ranks. */
#include <coll.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

static int join(void)
{
    coll_comm *world;

    if (coll_init(&world) || coll_barrier(world)) {
        fprintf(stderr, "%s\n", coll_last_error());
        exit(1);
    }

    int rank = coll_rank(world);

    coll_comm_free(world);
    return rank;
}

int main(int argc, char **argv)
{
    int before = join(), rank;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);

    int during = join();

    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
    /* One write, since MPICH leaves the output unbuffered and the ranks share it. */
    fputs(before == rank && during == rank && join() == rank ? "agreed\n" : "differed\n", stdout);
    return 0;
}
