/* Sums a vector over all ranks: once blocking, and once while the program is free to compute.
 *
 *     cc allreduce.c $(pkg-config --cflags --libs coll) -o allreduce
 *     collrun -n 4 --topology torus:2x2 ./allreduce
 */
#include <coll.h>
#include <stdio.h>
#include <stdlib.h>

#define COUNT 1000000

static void check(int code)
{
    if (code != COLL_OK) {
        fprintf(stderr, "%s\n", coll_last_error());
        exit(1);
    }
}

int main(void)
{
    coll_comm *world;
    coll_request *request;
    float *gradient;

    check(coll_init(&world));

    /* Any memory will do. */
    int rank = coll_rank(world), sum;

    check(coll_allreduce(world, &rank, &sum, 1, COLL_I32, COLL_SUM));

    /* This memory moves without a copy. */
    check(coll_mem_alloc(world, COUNT * sizeof(float), (void **)&gradient));
    for (int i = 0; i < COUNT; i++)
        gradient[i] = (float)rank;
    check(coll_iallreduce(world, gradient, gradient, COUNT, COLL_F32, COLL_AVG, &request));
    /* The daemons work on it from here until the wait. */
    check(coll_wait(request));

    if (rank == 0)
        printf("%d ranks: sum %d, mean %g\n", coll_size(world), sum, gradient[COUNT - 1]);
    check(coll_mem_free(gradient));
    check(coll_comm_free(world));
    return 0;
}
