#include "libcoll/mpi/traffic.h"

#include <limits.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "libcoll/core/table.h"
#include "libcoll/mpi/report.h"
#include "libcoll/mpi/roster.h"

/* What each start of a persistent request sends. */
struct message {
    struct message *next;
    int to;
    uint64_t bytes;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct table persistent_messages; /* by request */
static int me;

static void start_or_die(const char *path)
{
    struct error err;
    int ranks;

    PMPI(Comm_size)(MPI_COMM_WORLD, &ranks);
    if (!profile_start(path, me, ranks, &err))
        die("%s", err.text);
    rosters_start();
}

void traffic_start(void)
{
    char path[PATH_MAX] = "";
    MPI_Comm parent;

    /* A spawned job inherits the variable, and would empty its parent's file. */
    PMPI(Comm_get_parent)(&parent);
    if (parent != MPI_COMM_NULL)
        return;
    PMPI(Comm_rank)(MPI_COMM_WORLD, &me);
    if (me == 0 && profile_wanted()) {
        start_or_die(profile_wanted());
        memcpy(path, profile_path(), strlen(profile_path()) + 1);
    }
    PMPI(Bcast)(path, sizeof(path), MPI_CHAR, 0, MPI_COMM_WORLD);
    if (me != 0 && *path)
        start_or_die(path);
}

void traffic_finish(void)
{
    struct error err;

    if (!profile_flush(&err))
        say("%s", err.text);
}

static uint64_t bytes_of(MPI_Count count, MPI_Datatype type)
{
    MPI_Count size = 0;

    /* With no elements, MPIs accept any datatype. */
    if (count)
        PMPI(Type_size_x)(type, &size);
    return (uint64_t)count * size;
}

static void remember(MPI_Request request, int to, uint64_t bytes)
{
    struct message *message = malloc(sizeof(*message));

    pthread_mutex_lock(&lock);

    struct message *others = table_get(&persistent_messages, (uintptr_t)request);

    table_remove(&persistent_messages, (uintptr_t)request);
    if (!message || !table_put(&persistent_messages, (uintptr_t)request, message))
        die("out of memory");
    *message = (struct message){others, to, bytes};
    pthread_mutex_unlock(&lock);
}

void traffic_restart(MPI_Request persistent)
{
    pthread_mutex_lock(&lock);
    for (const struct message *message = table_get(&persistent_messages, (uintptr_t)persistent);
         message; message = message->next)
        profile_add(PROFILE_P2P, me, message->to, message->bytes);
    pthread_mutex_unlock(&lock);
}

void traffic_forget(MPI_Request request)
{
    pthread_mutex_lock(&lock);

    struct message *message = table_get(&persistent_messages, (uintptr_t)request);

    table_remove(&persistent_messages, (uintptr_t)request);
    pthread_mutex_unlock(&lock);
    for (struct message *next; message; message = next) {
        next = message->next;
        free(message);
    }
}

static void count_message(int to, uint64_t bytes, const MPI_Request *persistent)
{
    if (to >= 0 && persistent)
        remember(*persistent, to, bytes);
    else if (to >= 0)
        profile_add(PROFILE_P2P, me, to, bytes);
}

void traffic_send(MPI_Comm comm, int to, MPI_Count count, MPI_Datatype type,
                  const MPI_Request *persistent)
{
    if (to != MPI_PROC_NULL)
        count_message(comm == MPI_COMM_WORLD ? to : roster_world_rank(roster_of_comm(comm), to),
                      bytes_of(count, type), persistent);
}

void traffic_put(MPI_Win window, int target, MPI_Count count, MPI_Datatype type)
{
    count_message(roster_world_rank(roster_of_window(window), target), bytes_of(count, type),
                  nullptr);
}

void traffic_get(MPI_Win window, int target, MPI_Count count, MPI_Datatype type)
{
    int from = roster_world_rank(roster_of_window(window), target);

    if (from >= 0)
        profile_add(PROFILE_P2P, from, me, bytes_of(count, type));
}

static uint64_t block_bytes(const struct call *call, const struct side *side, int block)
{
    const MPI_Datatype *types = call->types[side == call->recv];

    return bytes_of(side->counts ? side_count(side, call->wide, block) : side->count,
                    types ? types[block] : side->type);
}

void traffic_to_neighbours(MPI_Comm comm, const struct call *call, const MPI_Request *persistent)
{
    const struct roster *roster = roster_of_comm(comm);

    for (int i = 0; i < roster->degree; i++) {
        int to = roster_world_rank(roster, roster->ranks[roster->size + i]);
        uint64_t bytes = to < 0 ? 0 : block_bytes(call, call->send, i);

        if (bytes)
            count_message(to, bytes, persistent);
    }
}

static void count_block(const struct roster *roster, int to, uint64_t bytes)
{
    if (bytes && roster->ranks[to] >= 0 && roster->ranks[to] != me)
        profile_add(PROFILE_COLLECTIVE, me, roster->ranks[to], bytes);
}

static uint64_t side_bytes(const struct call *call, const struct side *side, enum extent extent,
                           int size)
{
    uint64_t bytes = 0;

    if (side_is_in_place(side) && !shape_of(call->kind).reduces)
        return 0;
    if (extent != VARIED_BLOCKS)
        return bytes_of(side->count, side->type) * (extent == EQUAL_BLOCKS ? size : 1);
    for (int rank = 0; rank < size; rank++)
        bytes += block_bytes(call, side, rank);
    return bytes;
}

static uint64_t larger_buffer(const struct call *call, int rank, int size)
{
    struct shape shape = shape_of(call->kind);

    if (call->kind == BARRIER)
        return 0;
    return max_u64(call_sends(call, rank) ? side_bytes(call, call->send, shape.send, size) : 0,
                   call_receives(call, rank) ? side_bytes(call, call->recv, shape.recv, size) : 0);
}

void traffic_collective(MPI_Comm comm, const struct call *call)
{
    const struct roster *roster = roster_of_comm(comm);
    int rank, size = roster->size;

    PMPI(Comm_rank)(comm, &rank);
    if (roster->inter || size == 1)
        return;
    if (call->kind == GATHERV) {
        if (rank != call->root)
            count_block(roster, call->root, block_bytes(call, call->send, 0));
    } else if (call->kind == SCATTERV || call->kind == ALLTOALLV || call->kind == ALLTOALLW) {
        const struct side *side = side_is_in_place(call->send) ? call->recv : call->send;

        for (int to = 0; call_sends(call, rank) && to < size; to++)
            count_block(roster, to, block_bytes(call, side, to));
    } else if (roster->ranks[(rank + 1) % size] >= 0) {
        profile_add_dense(size, roster->ranks[(rank + 1) % size], larger_buffer(call, rank, size));
    }
}
