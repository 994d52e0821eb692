/* Data-parallel training that survives the loss of ranks. The survivors share out the same batches,
 * and end with the very weights that an undisturbed run has.
 *
 *     cc train.c $(pkg-config --cflags --libs coll) -o train
 *     collrun -n 4 --topology torus:2x2 --keep-going ./train 100000    # now kill a rank
 */
#include <coll.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WEIGHTS 512
#define BATCH 32
#define RATE 0.01
/* Gradients are whole numbers of this, so their sum is the same however it is shared out. */
#define UNIT 0x1p-32

struct model {
    int64_t step;
    double weights[WEIGHTS];
};

/* An allreduce that fails here may have succeeded elsewhere, so ranks can be one step apart. They
 * cannot be two apart, since no rank finishes a step before all have begun it. */
static struct model model, previous;

static void check(int code)
{
    if (code != COLL_OK) {
        fprintf(stderr, "%s\n", coll_last_error());
        exit(1);
    }
}

/* From -1 to 1. Stands in for a data set that every rank can read. */
static double datum(uint64_t sample, uint64_t index)
{
    uint64_t x = (sample * (WEIGHTS + 1) + index + 1) * UINT64_C(0x9e3779b97f4a7c15);

    x = (x ^ x >> 32) * UINT64_C(0xd6e8feb86659fd93);
    return (double)(int32_t)(x >> 32) * 0x1p-31;
}

/* Least squares, where the true weight i is i / WEIGHTS, and labels are noisy. */
static void add_gradient(uint64_t sample, int64_t *gradient)
{
    double error = datum(sample, WEIGHTS);

    for (int i = 0; i < WEIGHTS; i++)
        error += (model.weights[i] - (double)i / WEIGHTS) * datum(sample, i);
    for (int i = 0; i < WEIGHTS; i++)
        gradient[i] += (int64_t)(error * datum(sample, i) / UNIT);
}

static int take_step(coll_comm *comm)
{
    int64_t gradient[WEIGHTS] = {};

    for (int i = coll_rank(comm); i < BATCH; i += coll_size(comm))
        add_gradient((uint64_t)(model.step * BATCH + i), gradient);

    int code = coll_allreduce(comm, gradient, gradient, WEIGHTS, COLL_I64, COLL_SUM);

    if (code != COLL_OK)
        return code;
    previous = model;
    for (int i = 0; i < WEIGHTS; i++)
        model.weights[i] -= RATE * UNIT * (double)gradient[i] / BATCH;
    model.step++;
    return COLL_OK;
}

/* Goes on from the last step that every rank has. */
static int train(coll_comm *comm, int64_t steps)
{
    int64_t common;
    int code = coll_allreduce(comm, &model.step, &common, 1, COLL_I64, COLL_MIN);

    if (code == COLL_OK && model.step > common)
        model = previous;
    while (code == COLL_OK && model.step < steps) {
        if (coll_rank(comm) == 0 && model.step % (steps / 20 + 1) == 0)
            printf("step %" PRId64 " on %d ranks\n", model.step, coll_size(comm));
        code = take_step(comm);
    }
    return code;
}

/* No rank may leave while another still needs it to repeat the last step. */
static bool all_finished(coll_comm *comm, int code)
{
    uint64_t finished = code == COLL_OK;

    if (code != COLL_EPEER)
        check(code);
    check(coll_agree(comm, &finished));
    return finished;
}

static coll_comm *survivors_of(coll_comm *comm, int first_size)
{
    coll_comm *alive;
    int first_failed;

    check(coll_shrink(comm, &alive));

    int n_failed = coll_failed_ranks(comm, &first_failed, 1);

    if (coll_rank(alive) == 0 && n_failed > 0)
        printf("lost rank %d and %d more\n", first_failed, n_failed - 1);
    check(coll_comm_free(comm));
    /* After a split of the network, at most one side has a majority. */
    if (2 * coll_size(alive) <= first_size) {
        fprintf(stderr, "only %d of %d ranks are left\n", coll_size(alive), first_size);
        exit(1);
    }
    return alive;
}

static uint64_t digest_weights(void)
{
    uint64_t digest = 0, bits;

    for (int i = 0; i < WEIGHTS; i++) {
        memcpy(&bits, &model.weights[i], sizeof(bits));
        digest = digest * 1000003 + bits;
    }
    return digest;
}

int main(int argc, char **argv)
{
    char *end = "";
    int64_t steps = argc > 1 ? strtoll(argv[1], &end, 10) : 1000;
    coll_comm *comm;

    if (argc > 2 || *end || steps < 1) {
        fprintf(stderr, "usage: train [STEPS]\n");
        return 2;
    }
    setvbuf(stdout, nullptr, _IOLBF, 0);
    check(coll_init(&comm));

    int first_size = coll_size(comm);

    while (!all_finished(comm, train(comm, steps)))
        comm = survivors_of(comm, first_size);
    printf("weights %016" PRIx64 " on rank %d of %d\n", digest_weights(), coll_rank(comm),
           coll_size(comm));
    check(coll_comm_free(comm));
    return 0;
}
