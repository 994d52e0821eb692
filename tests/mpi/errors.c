/* Errors reach the right communicator's handler, with a sentence. The world's stays fatal. */
#include <signal.h>

#include "tests/mpi/check.h"

static int handled, handled_class;
static char sentence[MPI_MAX_ERROR_STRING];

static void remember([[maybe_unused]] MPI_Comm *comm, int *code, ...)
{
    int length;

    handled++;
    MPI_Error_class(*code, &handled_class);
    MPI_Error_string(*code, sentence, &length);
}

static MPI_Comm watched_communicator(void)
{
    MPI_Errhandler handler;
    MPI_Comm comm;

    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_create_errhandler(remember, &handler);
    MPI_Comm_set_errhandler(comm, handler);
    MPI_Errhandler_free(&handler);
    check_sum(comm);
    return comm;
}

/* MPICH 4.0 cannot give one code both a sentence and a predefined class. */
static bool class_fits(int got, int want)
{
#if defined(MPICH_NUMVERSION) && MPICH_NUMVERSION < 40100000
    (void)want;
    return got > MPICH_ERR_LAST_CLASS;
#else
    return got == want;
#endif
}

static void expect(int code, int class, const char *words)
{
    CHECK(code != MPI_SUCCESS && handled == 1, "code %d, %d calls of the handler", code, handled);
    CHECK(class_fits(handled_class, class), "class %d, not %d: %s", handled_class, class, sentence);
    CHECK(strstr(sentence, words), "\"%s\" lacks \"%s\"", sentence, words);
    handled = 0;
}

/* When every rank makes the same mistake, the communicator goes on. */
static void bad_arguments(void)
{
    MPI_Comm comm = watched_communicator();
    int in[2] = {}, out[64];
    MPI_Request request;

    expect(MPI_Bcast(in, 1, MPI_INT, 99, comm), MPI_ERR_ROOT, "root 99");
    expect(MPI_Ibcast(in, -3, MPI_INT, 0, comm, &request), MPI_ERR_COUNT, "-3 is negative");
    expect(MPI_Bcast(in, 1, MPI_DATATYPE_NULL, 0, comm), MPI_ERR_TYPE, "MPI_DATATYPE_NULL");
    expect(MPI_Bcast(MPI_IN_PLACE, 1, MPI_INT, 0, comm), MPI_ERR_BUFFER, "MPI_IN_PLACE");
    expect(MPI_Allreduce(in, nullptr, 1, MPI_INT, MPI_SUM, comm), MPI_ERR_BUFFER, "null buffer");
    expect(MPI_Allgatherv(in, 1, MPI_INT, out, nullptr, nullptr, MPI_INT, comm), MPI_ERR_ARG,
           "array");
    expect(MPI_Allgather(in, 2, MPI_INT, out, 1, MPI_INT, comm), MPI_ERR_TRUNCATE, "8 bytes");
    MPI_Ibarrier(comm, &request);
    expect(MPI_Request_free(&request), MPI_ERR_REQUEST, "wait for it");
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    check_sum(comm);
    MPI_Comm_free(&comm);
}

/* More errors than an MPI has codes for. */
static void many_errors(void)
{
    MPI_Comm comm = watched_communicator();
    char words[32];

    for (int root = 100; root < 9000; root++) {
        snprintf(words, sizeof(words), "root %d,", root);
        expect(MPI_Bcast(nullptr, 0, MPI_INT, root, comm), MPI_ERR_ROOT, words);
    }
    check_sum(comm);
    MPI_Comm_free(&comm);
}

static int disagree(MPI_Comm comm, MPI_Request *request)
{
    static int data[2];
    int count = rank_in(comm) == 1 ? 2 : 1;

    return request ? MPI_Iallreduce(MPI_IN_PLACE, data, count, MPI_INT, MPI_SUM, comm, request)
                   : MPI_Allreduce(MPI_IN_PLACE, data, count, MPI_INT, MPI_SUM, comm);
}

static int complete(int way, MPI_Request requests[2])
{
    MPI_Status statuses[2];
    int code, index, count, indices[2], class;

    if (way == 0)
        return MPI_Wait(&requests[1], MPI_STATUS_IGNORE);
    if (way == 1)
        return MPI_Waitany(2, requests, &index, MPI_STATUS_IGNORE);
    code = way == 2 ? MPI_Waitall(2, requests, statuses)
                    : MPI_Waitsome(2, requests, &count, indices, statuses);
    CHECK_EQUAL(code, MPI_ERR_IN_STATUS);
    MPI_Error_class(statuses[way == 2].MPI_ERROR, &class);
    CHECK(class_fits(class, MPI_ERR_NOT_SAME), "class %d", class);
    CHECK(way != 2 || statuses[0].MPI_ERROR == MPI_SUCCESS, "the other request has an error");
    return code;
}

static void mismatch(void)
{
    for (int way = -1; way < 4; way++) {
        MPI_Request requests[] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL};
        MPI_Comm comm = watched_communicator();
        int code = disagree(comm, way < 0 ? nullptr : &requests[1]);

        /* A rank that starts late may hear of the disagreement at once. */
        if (code == MPI_SUCCESS && way >= 0)
            code = complete(way, requests);
        expect(code, MPI_ERR_NOT_SAME, "count 2");
        CHECK(requests[1] == MPI_REQUEST_NULL, "the request is still there");
        check_sum(WORLD);
        MPI_Comm_free(&comm);
    }
}

/* The other ranks must not wait for the one whose call was refused. */
static void one_bad_rank(void)
{
    MPI_Comm comm = watched_communicator();
    int bad = rank_in(comm) == 1, data = 0;
    int code = MPI_Allreduce(MPI_IN_PLACE, &data, bad ? -1 : 1, MPI_INT, MPI_SUM, comm);

    expect(code, bad ? MPI_ERR_COUNT : MPI_ERR_NOT_SAME, bad ? "negative" : "invalid");
    check_sum(WORLD);
    MPI_Comm_free(&comm);
}

static void fatal(void)
{
    disagree(WORLD, nullptr);
    CHECK(false, "the fatal handler returned");
}

/* The test gives the process id of rank 1's daemon. */
static void kill_daemon(void)
{
    const char *victim = getenv("VICTIM");

    CHECK(victim, "VICTIM is not set");
    check_sum(WORLD);
    if (rank_in(WORLD) == 1)
        kill((pid_t)strtol(victim, nullptr, 10), SIGKILL);
    for (;;)
        check_sum(WORLD);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"arguments", bad_arguments},   {"many", many_errors}, {"mismatch", mismatch},
        {"one-bad-rank", one_bad_rank}, {"fatal", fatal},      {"kill", kill_daemon},
    };

    return run_scenarios(argc, argv, scenarios, ARRAY_LEN(scenarios), MPI_THREAD_SINGLE);
}
