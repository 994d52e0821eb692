/* scenario NAME: uses of the library that check themselves. Run by every rank of a job. */
#include <dirent.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/programs/support/expect.h"
#include "tests/programs/support/trial.h"

#define MEBIBYTE ((size_t)1 << 20)

static coll_comm *world;
static int rank, size;

static void expect_sum(coll_comm *comm, size_t count, uint64_t seed)
{
    trial_expect(comm,
                 &(struct recipe){ALLREDUCE, {.type = COLL_I32}, .seed = seed, .count = count});
}

static coll_comm *duplicate(void)
{
    coll_comm *copy;

    EXPECT_OK(coll_split(world, 0, 0, &copy));
    return copy;
}

static int open_descriptors(void)
{
    DIR *directory = opendir("/proc/self/fd");
    int n = 0;

    EXPECT(directory);
    while (readdir(directory))
        n++;
    closedir(directory);
    return n;
}

/* Prints this rank's place, and a number that only the ranks of one job share. */
static void identify(void)
{
    const char *tag = getenv("TAG");
    long mine = tag ? strtol(tag, nullptr, 10) : 0, sum;

    EXPECT_OK(coll_allreduce(world, &mine, &sum, 1, COLL_I64, COLL_SUM));
    printf("rank %d of %d sum %ld\n", rank, size, sum);
}

static void zero_counts(void)
{
    for (enum collective collective = 0; collective < COLLECTIVES; collective++) {
        trial_expect(world, &(struct recipe){collective, .root = size - 1, .nulls = true});
        trial_expect(world, &(struct recipe){collective, .root = size - 1, .count = 3});
    }
}

static void offsets(void)
{
    static const coll_type types[] = {COLL_U8, COLL_I16, COLL_BF16, COLL_F32, COLL_F64};

    for (size_t count = 1; count <= 257; count++)
        for (enum memory memory = MEMORY_SHARED; memory < MEMORY_KINDS; memory++)
            trial_expect(world, &(struct recipe){ALLREDUCE,
                                                 {.type = types[count % LENGTH(types)]},
                                                 .count = count + (count & 64 ? 5000 : 0),
                                                 .in_memory = memory,
                                                 .out_memory = memory,
                                                 .in_offset = (count * (rank + 1)) % 64,
                                                 .out_offset = (count / 4 * rank) % 64});
}

static void every_operation(void)
{
    for (coll_type type = 0; type <= COLL_F64_LOC; type++) {
        for (coll_op op = 0; op <= COLL_MAXLOC; op++) {
            char bytes[ELEMENT_MAX] = {};

            if (type_has_op(type, op))
                trial_expect(world, &(struct recipe){ALLREDUCE, {type, op, false}, .count = 257});
            else
                EXPECT_CODE(coll_allreduce(world, bytes, bytes, 1, type, op), COLL_EINVAL);
        }
    }
}

#define REFUSED(call, word) EXPECT((call) == COLL_EINVAL && strcasestr(coll_last_error(), word))

/* Every rank makes the same mistakes, so the communicator goes on. */
static void bad_collectives(void)
{
    size_t ones[size], huge[size];
    int32_t in[2 * size], out[2 * size];
    coll_request *request = (coll_request *)in;

    for (int r = 0; r < size; r++) {
        ones[r] = 1;
        huge[r] = SIZE_MAX / 2;
    }
    REFUSED(coll_allreduce(world, nullptr, out, 1, COLL_I32, COLL_SUM), "null");
    REFUSED(coll_allreduce(world, in, nullptr, 1, COLL_I32, COLL_SUM), "null");
    REFUSED(coll_bcast(world, nullptr, 1, COLL_I32, 0), "null");
    REFUSED(coll_bcast(world, in, 1, COLL_I32, size), "root");
    REFUSED(coll_gather(world, in, out, 1, COLL_I32, -1), "root");
    REFUSED(coll_allreduce(world, in, out, 1, COLL_F32, COLL_BXOR), "bxor");
    REFUSED(coll_allreduce(world, in, out, 1, (coll_type)256, COLL_SUM), "type");
    REFUSED(coll_allreduce(world, in, out, 1, COLL_I32, (coll_op)256), "op");
    REFUSED(coll_allreduce(world, in, in + 1, 2, COLL_I32, COLL_SUM), "overlap");
    REFUSED(coll_allgather(world, (char *)out + 1, out, 1, COLL_I32), "overlap");
    REFUSED(coll_allreduce(world, in, in, SIZE_MAX / 4 + 2, COLL_I32, COLL_SUM), "");
    REFUSED(coll_alltoall(world, in, in, SIZE_MAX / size + (size > 1), COLL_U8), "");
    REFUSED(coll_allgatherv(world, in, out, nullptr, nullptr, COLL_I32), "null");
    REFUSED(coll_allgatherv(world, in, out, huge, nullptr, COLL_I32), "");
    REFUSED(coll_allgatherv(world, in, out, ones, huge, COLL_I32), "");
    REFUSED(coll_alltoallv(world, in, ones, nullptr, out, nullptr, nullptr, COLL_I32), "null");
    REFUSED(coll_reduce_scatterv(world, in, out, huge, COLL_I32, COLL_SUM), "");
    REFUSED(coll_iallreduce(world, in, out, 1, COLL_I32, COLL_SUM, nullptr), "null");
    REFUSED(coll_iscan(world, nullptr, out, 1, COLL_I32, COLL_SUM, &request), "null");
    EXPECT(!request);
    expect_sum(world, 5, 0);
}

static void bad_arguments(void)
{
    coll_id id;
    coll_comm *comm;
    void *memory;
    bool done;

    REFUSED(coll_init(nullptr), "null");
    REFUSED(coll_barrier(nullptr), "null");
    REFUSED(coll_abort(nullptr), "null");
    REFUSED(coll_wait(nullptr), "null");
    REFUSED(coll_test(nullptr, &done), "null");
    REFUSED(coll_id_create(nullptr), "null");
    REFUSED(coll_comm_fd(world, nullptr), "null");
    REFUSED(coll_mem_alloc(world, 1, nullptr), "null");
    REFUSED(coll_mem_free(&id), "coll_mem_alloc");
    REFUSED(coll_split(world, 0, 0, nullptr), "null");
    EXPECT_OK(coll_id_create(&id));
    REFUSED(coll_comm_create(nullptr, 0, 1, &comm), "null");
    REFUSED(coll_comm_create(&id, 2, 2, &comm), "rank");
    REFUSED(coll_comm_create(&id, -1, 2, &comm), "rank");
    REFUSED(coll_comm_create(&id, 0, 0, &comm), "");
    REFUSED(coll_comm_create(&id, 0, INT_MAX, &comm), "");
    EXPECT_CODE(coll_mem_alloc(world, SIZE_MAX, &memory), COLL_ENOMEM);
    EXPECT_OK(coll_mem_alloc(world, 1, &memory));
    EXPECT_OK(coll_mem_free(memory));
    REFUSED(coll_mem_free(memory), "coll_mem_alloc");
    EXPECT_OK(coll_comm_free(nullptr));
    for (int code = COLL_EVERSION; code < COLL_OK; code++)
        EXPECT(strcmp(coll_strerror(code), coll_strerror(code + 1)) != 0);
    EXPECT(*coll_strerror(INT_MIN));
    expect_sum(world, 5, 0);
}

/* Also shows that memory outlives its communicator, and serves another. */
static void from_id(void)
{
    coll_id id;
    coll_comm *reversed;
    int32_t *shared;
    size_t count = MEBIBYTE / sizeof(*shared);

    EXPECT_OK(coll_id_create(&id));
    EXPECT_OK(coll_bcast(world, &id, sizeof(id), COLL_U8, 0));
    EXPECT_OK(coll_comm_create(&id, size - 1 - rank, size, &reversed));
    EXPECT(coll_rank(reversed) == size - 1 - rank && coll_size(reversed) == size);
    trial_expect(reversed, &(struct recipe){SCAN, .count = 100});
    EXPECT_OK(coll_mem_alloc(reversed, MEBIBYTE, (void **)&shared));
    EXPECT((uintptr_t)shared % sysconf(_SC_PAGESIZE) == 0);
    EXPECT_OK(coll_comm_free(reversed));
    for (size_t i = 0; i < count; i++)
        shared[i] = (int32_t)i;
    EXPECT_OK(coll_allreduce(world, shared, shared, count, COLL_I32, COLL_SUM));
    for (size_t i = 0; i < count; i++)
        EXPECT(shared[i] == (int32_t)i * size);
    EXPECT_OK(coll_mem_free(shared));
}

static void init_again(void)
{
    for (int i = 0; i < 30; i++) {
        coll_comm *second;

        EXPECT_OK(coll_init(&second));
        expect_sum(second, 9, i);
        EXPECT_OK(coll_comm_free(second));
    }
}

static void many_communicators(void)
{
    static coll_comm *comms[2000];
    size_t n = getenv("RDMA_TEST_ADDRESS") ? 200 : LENGTH(comms); /* an emulator is slow */

    for (size_t i = 0; i < n; i++)
        comms[i] = duplicate();
    EXPECT(open_descriptors() < 100);
    for (size_t i = 0; i < n; i++)
        expect_sum(comms[i * 7 % n], 3, i);
    for (size_t i = 0; i < n; i++)
        EXPECT_OK(coll_comm_free(comms[i]));
}

static void many_requests(void)
{
    static coll_request *requests[2000];
    static int64_t values[LENGTH(requests)];

    /* Rank 0 starts all of its calls before any other rank starts one. */
    coll_comm *gate = duplicate();

    if (rank > 0)
        EXPECT_OK(coll_barrier(gate));
    for (size_t i = 0; i < LENGTH(requests); i++) {
        values[i] = (int64_t)i;
        EXPECT_OK(
            coll_iallreduce(world, values + i, values + i, 1, COLL_I64, COLL_SUM, requests + i));
    }
    if (rank == 0)
        EXPECT_OK(coll_barrier(gate));
    for (size_t i = LENGTH(requests); i--;) {
        EXPECT_OK(coll_wait(requests[i]));
        EXPECT(values[i] == (int64_t)i * size);
    }
    EXPECT_OK(coll_comm_free(gate));
}

static void *use_communicator(void *comm)
{
    char in = 0;

    for (int i = 0; i < 64; i++) {
        coll_comm *part;

        trial_expect(comm, &(struct recipe){i % COLLECTIVES, .seed = i, .root = i % size,
                                            .count = (size_t)7 << i % 15, .in_memory = i % 2});
        if (i % 16 == 0) {
            EXPECT_OK(coll_split(comm, rank % 2, 0, &part));
            EXPECT_OK(coll_comm_free(part));
        }
    }
    REFUSED(coll_bcast(comm, &in, 1, COLL_U8, -1), "root");
    EXPECT_OK(coll_comm_free(comm));
    return nullptr;
}

static void threads(void)
{
    pthread_t workers[4];

    REFUSED(coll_barrier(nullptr), "null");
    for (size_t i = 0; i < LENGTH(workers); i++)
        EXPECT(pthread_create(&workers[i], nullptr, use_communicator, duplicate()) == 0);
    for (size_t i = 0; i < LENGTH(workers); i++)
        pthread_join(workers[i], nullptr);
    EXPECT(strcasestr(coll_last_error(), "null"));
}

static void *reduce_until_aborted(void *comm)
{
    char *bytes = expect_memory(1, 6 * MEBIBYTE);
    int code = COLL_OK;

    for (unsigned i = 0; code == COLL_OK; i++)
        code = coll_allreduce(comm, bytes, bytes, (size_t)6 << i % 5 * 5, COLL_U8, COLL_SUM);
    EXPECT_CODE(code, COLL_EABORTED);
    EXPECT_CODE(coll_barrier(comm), COLL_EABORTED);
    free(bytes);
    return nullptr;
}

static void abort_from_thread(void)
{
    uint64_t state = 1;

    for (int round = 0; round < 20; round++) {
        coll_comm *comms[2];
        pthread_t workers[2];

        for (int i = 0; i < 2; i++)
            comms[i] = duplicate();
        EXPECT_OK(coll_barrier(world));
        for (int i = 0; i < 2; i++)
            EXPECT(pthread_create(&workers[i], nullptr, reduce_until_aborted, comms[i]) == 0);
        for (int i = 0; i < 2; i++) {
            usleep(draw(&state) % 20000);
            if ((int)(draw(&state) % size) == rank || round % 5 == 0)
                EXPECT_OK(coll_abort(comms[i]));
        }
        for (int i = 0; i < 2; i++) {
            pthread_join(workers[i], nullptr);
            EXPECT_OK(coll_comm_free(comms[i]));
        }
        expect_sum(world, 3, round);
    }
}

[[noreturn]] static void be_child(char *shared)
{
    coll_comm *own;
    coll_id id;

    EXPECT(shared[MEBIBYTE - 1] == 1);
    memset(shared, 9, MEBIBYTE);
    EXPECT(coll_barrier(world) != COLL_OK);
    coll_abort(world);
    coll_comm_free(world);
    coll_mem_free(shared);
    EXPECT_OK(coll_id_create(&id));
    EXPECT_OK(coll_comm_create(&id, 0, 1, &own));
    expect_sum(own, 100000, 0);
    exit(0);
}

static void forks(void)
{
    coll_request *request;
    char *shared;
    int status;

    EXPECT_OK(coll_mem_alloc(world, MEBIBYTE, (void **)&shared));
    memset(shared, 1, MEBIBYTE);
    EXPECT_OK(coll_ibarrier(world, &request));

    pid_t child = fork();

    if (child == 0)
        be_child(shared);
    EXPECT(waitpid(child, &status, 0) == child && status == 0);
    EXPECT_OK(coll_wait(request));
    EXPECT_OK(coll_allreduce(world, shared, shared, MEBIBYTE, COLL_I8, COLL_SUM));
    for (size_t i = 0; i < MEBIBYTE; i++)
        EXPECT(shared[i] == size);
}

/* The hook starts the call that the other ranks need before they come to this one. */
static coll_comm *hook_comm;
static coll_request *hook_request;

static void hook(void)
{
    if (!hook_request)
        EXPECT_OK(coll_ibarrier(hook_comm, &hook_request));
}

static void wait_hook(void)
{
    hook_comm = duplicate();
    if (rank == 0)
        coll_set_wait_hook(hook);
    else
        EXPECT_OK(coll_barrier(hook_comm));
    EXPECT_OK(coll_barrier(world));
    coll_set_wait_hook(nullptr);
    if (rank == 0)
        EXPECT_OK(coll_wait(hook_request));
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } scenarios[] = {
        {"identify", identify},
        {"zero_counts", zero_counts},
        {"offsets", offsets},
        {"every_operation", every_operation},
        {"bad_collectives", bad_collectives},
        {"bad_arguments", bad_arguments},
        {"from_id", from_id},
        {"init_again", init_again},
        {"many_communicators", many_communicators},
        {"many_requests", many_requests},
        {"threads", threads},
        {"abort_from_thread", abort_from_thread},
        {"forks", forks},
        {"wait_hook", wait_hook},
    };

    for (size_t i = 0; argc == 2 && i < LENGTH(scenarios); i++) {
        if (strcmp(argv[1], scenarios[i].name) != 0)
            continue;
        EXPECT_OK(coll_init(&world));
        rank = coll_rank(world);
        size = coll_size(world);
        scenarios[i].run();
        EXPECT_OK(coll_comm_free(world));
        return 0;
    }
    fprintf(stderr, "usage: scenario NAME\n");
    return 2;
}
