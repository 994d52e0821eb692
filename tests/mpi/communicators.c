/* Kinds of communicator and of buffer, and the start and end of a job. */
#include <stdint.h>

#include "tests/mpi/check.h"

static char *program;

static void sum(void)
{
    check_sum(WORLD);
}

/* MPI gives a freed handle to the next communicator, which here has other members. */
static void reuse(void)
{
    for (int parts = 1; parts <= 3; parts++) {
        MPI_Comm part;

        MPI_Comm_split(WORLD, rank_in(WORLD) % parts, 0, &part);
        check_sum(part);
        MPI_Comm_free(&part);
    }
}

/* Rank 1 starts its call only after rank 0's has returned, so that one must not set anything up. */
static void nonblocking_first(void)
{
    int rank = rank_in(WORLD);
    MPI_Request request;
    MPI_Comm comm;

    MPI_Comm_dup(WORLD, &comm);
    if (rank == 1)
        MPI_Recv(nullptr, 0, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Ibarrier(comm, &request);
    if (rank == 0)
        MPI_Send(nullptr, 0, MPI_INT, 1, 0, WORLD);
    check_sum(comm);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Ibarrier(comm, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Comm_free(&comm);
}

static void check_remote_count(MPI_Comm inter)
{
    int one = 1, count = 0, remote;

    MPI_Comm_remote_size(inter, &remote);
    MPI_Allreduce(&one, &count, 1, MPI_INT, MPI_SUM, inter);
    CHECK_EQUAL(count, remote);
}

static void check_merged(MPI_Comm inter, bool high)
{
    MPI_Comm merged;

    check_remote_count(inter);
    MPI_Intercomm_merge(inter, high, &merged);
    check_sum(merged);
    MPI_Comm_free(&merged);
}

static void intercommunicator(void)
{
    int side = rank_in(WORLD) % 2;
    MPI_Comm half, inter;

    MPI_Comm_split(WORLD, side, 0, &half);
    MPI_Intercomm_create(half, 0, WORLD, !side, 0, &inter);
    check_merged(inter, side);
    MPI_Comm_free(&inter);
    MPI_Comm_free(&half);
}

/* The child has no adapter. */
static void spawn(void)
{
    char *arguments[] = {"-u", "LD_PRELOAD", program, "spawn", nullptr};
    MPI_Comm inter;

    MPI_Comm_get_parent(&inter);

    bool child = inter != MPI_COMM_NULL;

    if (!child)
        MPI_Comm_spawn("env", arguments, 1, MPI_INFO_NULL, 0, WORLD, &inter, MPI_ERRCODES_IGNORE);
    check_merged(inter, child);
    MPI_Comm_disconnect(&inter);
}

static int sum_on_delete(MPI_Comm comm, int key, void *value, void *state)
{
    (void)comm, (void)key, (void)value, (void)state;
    check_sum(WORLD);
    return MPI_SUCCESS;
}

/* How libraries such as PETSc clean up. */
static void inside_finalize(void)
{
    int key;

    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, sum_on_delete, &key, nullptr);
    MPI_Comm_set_attr(MPI_COMM_SELF, key, nullptr);
}

static void absolute_addresses(void)
{
    bool root = rank_in(WORLD) == 0;
    double real = root ? 2.5 : 0;
    int whole = root ? 7 : 0;
    MPI_Aint addresses[2];
    MPI_Datatype both;

    MPI_Get_address(&real, &addresses[0]);
    MPI_Get_address(&whole, &addresses[1]);
    MPI_Type_create_struct(2, (int[]){1, 1}, addresses, (MPI_Datatype[]){MPI_DOUBLE, MPI_INT},
                           &both);
    MPI_Type_commit(&both);
    MPI_Bcast(MPI_BOTTOM, 1, both, 0, WORLD);
    CHECK(real == 2.5 && whole == 7, "%g %d", real, whole);
    MPI_Type_free(&both);
}

/* Blocks to send and to receive alternate in one array. Then the same through MPI_Alltoallw. */
static void interleaved(void)
{
    int size = size_of(WORLD), rank = rank_in(WORLD), *data = zeroed(2 * size, sizeof(int));
    int *ones = zeroed(size, sizeof(int)), *displs = zeroed(size, sizeof(int));
    MPI_Datatype *types = zeroed(size, sizeof(MPI_Datatype));

    for (int by_bytes = 0; by_bytes < 2; by_bytes++) {
        for (int peer = 0; peer < size; peer++) {
            data[2 * peer] = rank * size + peer;
            data[2 * peer + 1] = -1;
            ones[peer] = 1;
            types[peer] = MPI_INT;
            displs[peer] = 2 * peer * (by_bytes ? sizeof(int) : 1);
        }
        by_bytes
            ? MPI_Alltoallw(data, ones, displs, types, data + 1, ones, displs, types, WORLD)
            : MPI_Alltoallv(data, ones, displs, MPI_INT, data + 1, ones, displs, MPI_INT, WORLD);
        for (int peer = 0; peer < size; peer++) {
            CHECK_EQUAL(data[2 * peer], rank * size + peer);
            CHECK_EQUAL(data[2 * peer + 1], peer * size + rank);
        }
    }
    free(types);
    free(displs);
    free(ones);
    free(data);
}

/* Over 2 GiB. The root describes them as one item with gaps, and the others as many items. To spare
 * memory, the root's item reads the same mebibyte again and again. */
static void huge(void)
{
    enum {
        WORDS = 1 << 17,
        PIECES = 2049
    };
    bool root = rank_in(WORLD) == 0;
    size_t count = root ? WORDS : (size_t)WORDS * PIECES;
    uint64_t *data = zeroed(count, sizeof(*data));
    MPI_Datatype repeated;

    for (size_t i = 0; root && i < count; i++)
        data[i] = i + 1;
    MPI_Type_vector(PIECES, WORDS, 0, MPI_UINT64_T, &repeated);
    MPI_Type_commit(&repeated);
    MPI_Bcast(data, root ? 1 : (int)count, root ? repeated : MPI_UINT64_T, 0, WORLD);
    for (size_t i = 0; i < count; i++)
        CHECK_EQUAL(data[i], i % WORDS + 1);
    MPI_Type_free(&repeated);
    free(data);
}

/* For jobs in which only some ranks have the adapter: these would take in its traffic. */
static void receive_anything(void)
{
    int rank = rank_in(WORLD), size = size_of(WORLD), heard[64] = {};
    MPI_Request request;

    MPI_Irecv(heard, ARRAY_LEN(heard), MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &request);
    MPI_Send(&(int){777}, 1, MPI_INT, (rank + 1) % size, 1, WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_EQUAL(heard[0], 777);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"sum", sum},
        {"reuse", reuse},
        {"nonblocking-first", nonblocking_first},
        {"inter", intercommunicator},
        {"spawn", spawn},
        {"finalize", inside_finalize},
        {"bottom", absolute_addresses},
        {"interleaved", interleaved},
        {"huge", huge},
        {"receive-anything", receive_anything},
    };

    program = argv[0];
    return run_scenarios(argc, argv, scenarios, ARRAY_LEN(scenarios), MPI_THREAD_SINGLE);
}
