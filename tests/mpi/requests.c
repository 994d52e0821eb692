/* Non-blocking calls beside MPI's own, progress in both directions, and threads. */
#include <pthread.h>

#include "tests/mpi/check.h"

#define MIXED 5
#define THREADS 3

typedef int completer(MPI_Request *requests);

static int by_wait(MPI_Request *requests)
{
    for (int i = MIXED - 1; i >= 0; i--)
        MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
    return MIXED - 1;
}

static int by_test(MPI_Request *requests)
{
    int completed = 0;

    for (int i = 0, done; i < MIXED; i++)
        if (requests[i] != MPI_REQUEST_NULL) {
            MPI_Test(&requests[i], &done, MPI_STATUS_IGNORE);
            completed += done;
        }
    return completed;
}

static int by_waitall(MPI_Request *requests)
{
    MPI_Status statuses[MIXED];

    MPI_Waitall(MIXED, requests, statuses);
    CHECK_EQUAL(statuses[1].MPI_TAG, 9);
    return MIXED - 1;
}

static int by_testall(MPI_Request *requests)
{
    int done;

    MPI_Testall(MIXED, requests, &done, MPI_STATUSES_IGNORE);
    return done ? MIXED - 1 : 0;
}

static int by_waitany(MPI_Request *requests)
{
    int index;

    MPI_Waitany(MIXED, requests, &index, MPI_STATUS_IGNORE);
    CHECK(index >= 0 && requests[index] == MPI_REQUEST_NULL, "index %d", index);
    return 1;
}

static int by_testany(MPI_Request *requests)
{
    int index, done;

    MPI_Testany(MIXED, requests, &index, &done, MPI_STATUS_IGNORE);
    return done;
}

static int by_waitsome(MPI_Request *requests)
{
    int indices[MIXED], done;

    MPI_Waitsome(MIXED, requests, &done, indices, MPI_STATUSES_IGNORE);
    CHECK(done > 0, "%d completed", done);
    return done;
}

static int by_testsome(MPI_Request *requests)
{
    int indices[MIXED], done;

    MPI_Testsome(MIXED, requests, &done, indices, MPI_STATUSES_IGNORE);
    return done;
}

static int by_get_status(MPI_Request *requests)
{
    int done;

    MPI_Request_get_status(requests[0], &done, MPI_STATUS_IGNORE);
    CHECK(requests[0] != MPI_REQUEST_NULL, "the request was freed");
    return done ? by_waitall(requests) : 0;
}

/* Two collectives, a receive, a send and a null request in one array. */
static void complete_mixed(completer *complete)
{
    int rank = rank_in(WORLD), size = size_of(WORLD), before = (rank + size - 1) % size;
    int mine = rank + 1, sum = 0, heard = 0, news = rank == 0 ? 42 : 0, completed = 0;
    MPI_Request requests[MIXED];

    MPI_Iallreduce(&mine, &sum, 1, MPI_INT, MPI_SUM, WORLD, &requests[0]);
    MPI_Irecv(&heard, 1, MPI_INT, before, MPI_ANY_TAG, WORLD, &requests[1]);
    requests[2] = MPI_REQUEST_NULL;
    MPI_Ibcast(&news, 1, MPI_INT, 0, WORLD, &requests[3]);
    MPI_Isend(&mine, 1, MPI_INT, (rank + 1) % size, 9, WORLD, &requests[4]);
    while (completed < MIXED - 1)
        completed += complete(requests);
    for (int i = 0; i < MIXED; i++)
        CHECK(requests[i] == MPI_REQUEST_NULL, "request %d is still there", i);
    CHECK(sum == triangle(size) && heard == before + 1 && news == 42, "%d %d %d", sum, heard, news);
}

static void mixed(void)
{
    completer *const completers[] = {by_wait,    by_test,     by_waitall,  by_testall,   by_waitany,
                                     by_testany, by_waitsome, by_testsome, by_get_status};

    for (size_t i = 0; i < ARRAY_LEN(completers); i++)
        complete_mixed(completers[i]);
}

/* Rank 1 joins the barrier only after rank 0's MPI_Waitany has returned for the receive. */
static void any_does_not_wait_for_all(void)
{
    MPI_Request requests[2] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL};
    int rank = rank_in(WORLD), index;

    if (rank == 1) {
        MPI_Send(nullptr, 0, MPI_INT, 0, 0, WORLD);
        MPI_Recv(nullptr, 0, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
    }
    MPI_Ibarrier(WORLD, &requests[0]);
    if (rank == 0) {
        MPI_Irecv(nullptr, 0, MPI_INT, 1, 0, WORLD, &requests[1]);
        MPI_Waitany(2, requests, &index, MPI_STATUS_IGNORE);
        CHECK_EQUAL(index, 1);
        MPI_Send(nullptr, 0, MPI_INT, 1, 0, WORLD);
    }
    MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
}

/* Rank 1 enters the collective only once rank 0, which waits in it, has moved a message. */
static void message_during_collective(bool receiver_waits, bool blocking)
{
    int count = 1 << 20, rank = rank_in(WORLD), *data = zeroed(count, 2 * sizeof(int));
    MPI_Request message = MPI_REQUEST_NULL, barrier;
    MPI_Datatype spaced; /* so that the receiver cannot fetch the data by itself */

    MPI_Type_vector(count, 1, 2, MPI_INT, &spaced);
    MPI_Type_commit(&spaced);
    data[2 * count - 2] = rank == receiver_waits ? 5 : 0;
    if (rank == 0)
        receiver_waits ? MPI_Irecv(data, 1, spaced, 1, 0, WORLD, &message)
                       : MPI_Isend(data, 1, spaced, 1, 0, WORLD, &message);
    if (rank == 1)
        receiver_waits ? MPI_Ssend(data, 1, spaced, 0, 0, WORLD)
                       : MPI_Recv(data, 1, spaced, 0, 0, WORLD, MPI_STATUS_IGNORE);
    if (blocking) {
        check_sum(WORLD);
    } else {
        MPI_Ibarrier(WORLD, &barrier);
        MPI_Wait(&barrier, MPI_STATUS_IGNORE);
    }
    MPI_Wait(&message, MPI_STATUS_IGNORE);
    CHECK_EQUAL(data[2 * count - 2], rank < 2 ? 5 : 0);
    MPI_Type_free(&spaced);
    free(data);
}

static void progress(void)
{
    for (int variant = 0; variant < 4; variant++)
        message_during_collective(variant & 1, variant & 2);
}

/* Rank 0 sits in MPI_Recv with more calls started than the daemon takes at once. */
static void backlog(void)
{
    enum {
        CALLS = 400
    };
    MPI_Request requests[CALLS];
    int sums[CALLS], rank = rank_in(WORLD), size = size_of(WORLD);

    for (int i = 0; i < CALLS; i++) {
        sums[i] = rank + 1 + i;
        MPI_Iallreduce(MPI_IN_PLACE, &sums[i], 1, MPI_INT, MPI_SUM, WORLD, &requests[i]);
    }
    if (rank == 0)
        MPI_Recv(nullptr, 0, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Waitall(CALLS, requests, MPI_STATUSES_IGNORE);
    if (rank == 1)
        MPI_Send(nullptr, 0, MPI_INT, 0, 0, WORLD);
    for (int i = 0; i < CALLS; i++)
        CHECK_EQUAL(sums[i], triangle(size) + i * size);
}

/* The communicator and the datatype may be freed while a call still uses them. */
static void early_free(void)
{
    int data[] = {0, -1, 0};
    MPI_Datatype ends;
    MPI_Request request;
    MPI_Comm comm;

    MPI_Comm_dup(WORLD, &comm);
    check_sum(comm);
    MPI_Type_vector(2, 1, 2, MPI_INT, &ends);
    MPI_Type_commit(&ends);
    if (rank_in(comm) == 0)
        data[0] = data[2] = 8;
    MPI_Ibcast(data, 1, ends, 0, comm, &request);
    MPI_Type_free(&ends);
    MPI_Comm_free(&comm);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(data[0] == 8 && data[1] == -1 && data[2] == 8, "%d %d %d", data[0], data[1], data[2]);
}

static void *use_communicator(void *comm)
{
    for (int round = 0; round < 20; round++) {
        int mine = round, top = -1;
        MPI_Request request;

        check_sum(*(MPI_Comm *)comm);
        MPI_Iallreduce(&mine, &top, 1, MPI_INT, MPI_MAX, *(MPI_Comm *)comm, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK_EQUAL(top, round);
    }
    return nullptr;
}

static void *wait_for(void *request)
{
    CHECK_EQUAL(MPI_Wait(request, MPI_STATUS_IGNORE), MPI_SUCCESS);
    return nullptr;
}

/* Threads set up and use communicators at once. Meanwhile one thread waits on the world's request
 * as another makes the next call there. */
static void threads(void)
{
    pthread_t workers[THREADS], waiter;
    MPI_Comm comms[THREADS];

    for (int i = 0; i < THREADS; i++)
        MPI_Comm_dup(WORLD, &comms[i]);
    for (int i = 0; i < THREADS; i++)
        CHECK(pthread_create(&workers[i], nullptr, use_communicator, &comms[i]) == 0, "no thread");
    for (int round = 0; round < 20; round++) {
        int sum = rank_in(WORLD) + 1;
        MPI_Request request;

        MPI_Iallreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, WORLD, &request);
        CHECK(pthread_create(&waiter, nullptr, wait_for, &request) == 0, "no thread");
        check_sum(WORLD);
        pthread_join(waiter, nullptr);
        CHECK_EQUAL(sum, triangle(size_of(WORLD)));
    }
    for (int i = 0; i < THREADS; i++) {
        pthread_join(workers[i], nullptr);
        MPI_Comm_free(&comms[i]);
    }
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"mixed", mixed},     {"any", any_does_not_wait_for_all}, {"progress", progress},
        {"backlog", backlog}, {"early-free", early_free},         {"threads", threads},
    };
    bool threaded = argc > 1 && strcmp(argv[1], "threads") == 0;

    return run_scenarios(argc, argv, scenarios, ARRAY_LEN(scenarios),
                         threaded ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE);
}
