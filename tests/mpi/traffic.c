/* Sends in every way that MPI has, on a communicator whose ranks are the world's in reverse. For
 * each message it prints the line that a profile of that message alone would have. */
#include "check.h"

#define ROOM 1024

static int in[ROOM], out[ROOM];
static MPI_Comm reversed;
static int me, size, next, previous;

static void sent(int from, int to, int ints, const char *kind)
{
    printf("%d %d %zu 1 %s\n", size - 1 - from, size - 1 - to, ints * sizeof(int), kind);
    fflush(stdout);
}

static void start(void)
{
    MPI_Comm_split(WORLD, 0, -rank_in(WORLD), &reversed);
    me = rank_in(reversed);
    size = size_of(reversed);
    next = (me + 1) % size;
    previous = (me + size - 1) % size;
}

/* A ready send needs its receive to be posted. */
static MPI_Request expect(int ints)
{
    MPI_Request request;

    MPI_Irecv(out, ROOM, MPI_INT, previous, 0, reversed, &request);
    MPI_Barrier(reversed);
    sent(me, next, ints, "p2p");
    return request;
}

static void modes(void)
{
    typeof(&MPI_Send) blocking[] = {MPI_Send, MPI_Bsend, MPI_Ssend, MPI_Rsend};
    typeof(&MPI_Isend) immediate[] = {MPI_Isend, MPI_Ibsend, MPI_Issend, MPI_Irsend};
    static char attached[1 << 16];
    MPI_Request both[2];

    MPI_Buffer_attach(attached, sizeof(attached));
    for (int mode = 0; mode < 4; mode++) {
        both[0] = expect(me + mode);
        blocking[mode](in, me + mode, MPI_INT, next, 0, reversed);
        MPI_Wait(both, MPI_STATUS_IGNORE);
        both[0] = expect(10 + mode);
        immediate[mode](in, 10 + mode, MPI_INT, next, 0, reversed, both + 1);
        MPI_Waitall(2, both, MPI_STATUSES_IGNORE);
    }
}

static void exchanges(void)
{
    MPI_Datatype strided;

    MPI_Type_vector(7, 1, 3, MPI_INT, &strided);
    MPI_Type_commit(&strided);
    MPI_Sendrecv(in, 2, strided, previous, 0, out, 14, MPI_INT, next, 0, reversed,
                 MPI_STATUS_IGNORE);
    sent(me, previous, 14, "p2p");
    MPI_Sendrecv_replace(in, 1, strided, previous, 0, next, 0, reversed, MPI_STATUS_IGNORE);
    sent(me, previous, 7, "p2p");
    MPI_Type_free(&strided);
    MPI_Send(in, 5, MPI_INT, MPI_PROC_NULL, 0, WORLD);
}

/* A freed request's handle comes back for the next one, and for receives. */
static void persistent(void)
{
    typeof(&MPI_Send_init) forms[] = {MPI_Send_init, MPI_Ssend_init, MPI_Rsend_init};
    MPI_Request both[2];

    for (int form = 0; form < 3; form++) {
        forms[form](in, 20 + form, MPI_INT, next, 0, reversed, both + 1);
        for (int round = 0; round < 3; round++) {
            both[0] = expect(20 + form);
            CHECK_EQUAL(round ? MPI_Startall(1, both + 1) : MPI_Start(both + 1), MPI_SUCCESS);
            MPI_Waitall(2, both, MPI_STATUSES_IGNORE);
        }
        MPI_Request_free(both + 1);
    }
}

static void neighbours(void)
{
    int counts[] = {3, 5}, back[] = {5, 3}, displs[] = {0, 8}, weight = 1;
    MPI_Comm line, ring;
    MPI_Request request;

    MPI_Cart_create(reversed, 1, &size, &(int){0}, 0, &line);
    MPI_Neighbor_alltoallv(in, counts, displs, MPI_INT, out, back, displs, MPI_INT, line);
    if (me > 0)
        sent(me, previous, 3, "p2p");
    if (me < size - 1)
        sent(me, next, 5, "p2p");
    MPI_Dist_graph_create_adjacent(reversed, 1, &previous, &weight, 1, &next, &weight,
                                   MPI_INFO_NULL, 0, &ring);
    MPI_Ineighbor_allgather(in, 9, MPI_INT, out, 9, MPI_INT, ring, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    sent(me, next, 9, "p2p");
    MPI_Comm_free(&ring);
    MPI_Comm_free(&line);
}

static void one_sided(void)
{
    MPI_Win window;
    int *memory;

    MPI_Win_allocate(sizeof(in), sizeof(int), MPI_INFO_NULL, reversed, &memory, &window);
    MPI_Win_fence(0, window);
    MPI_Put(in, 30, MPI_INT, next, 0, 30, MPI_INT, window);
    sent(me, next, 30, "p2p");
    MPI_Get(out, 40, MPI_INT, next, 100, 40, MPI_INT, window);
    sent(next, me, 40, "p2p");
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
}

static void collectives(void)
{
    int *to = zeroed(size, sizeof(int)), *from = zeroed(size, sizeof(int));
    int *displs = zeroed(size, sizeof(int));
    MPI_Comm pair;

    MPI_Allreduce(MPI_IN_PLACE, out, 50, MPI_INT, MPI_MAX, reversed);
    sent(me, me, 50, "collective");
    to[next] = from[previous] = 60;
    MPI_Alltoallv(in, to, displs, MPI_INT, out, from, displs, MPI_INT, reversed);
    sent(me, next, 60, "collective");
    MPI_Comm_split(reversed, me / 2, 0, &pair);
    MPI_Allgather(in, 4, MPI_INT, out, 4, MPI_INT, pair);
    sent(me, me ^ 1, 8, "collective");
    MPI_Comm_free(&pair);
    free(to);
    free(from);
    free(displs);
}

/* The same to every rank, and some more to the next. */
static void even(void)
{
    int *to = zeroed(size, sizeof(int)), *from = zeroed(size, sizeof(int));
    int *displs = zeroed(size, sizeof(int));

    for (int rank = 0; rank < size; rank++) {
        to[rank] = 10 + (rank == next);
        from[rank] = 10 + (rank == previous);
        displs[rank] = 11 * rank;
    }
    MPI_Alltoallv(in, to, displs, MPI_INT, out, from, displs, MPI_INT, reversed);
    sent(me, next, 1, "collective");
    for (int others = 1; others < size; others++)
        printf("%d %d %zu %d collective\n", rank_in(WORLD), rank_in(WORLD), 10 * sizeof(int),
               others > 1);
    free(to);
    free(from);
    free(displs);
}

int main(int argc, char **argv)
{
    static const struct scenario all[] = {{"start", start},
                                          {"modes", modes},
                                          {"exchanges", exchanges},
                                          {"persistent", persistent},
                                          {"neighbours", neighbours},
                                          {"one-sided", one_sided},
                                          {"collectives", collectives},
                                          {"even", even}};

    return run_scenarios(argc, argv, all, ARRAY_LEN(all), MPI_THREAD_SINGLE);
}
