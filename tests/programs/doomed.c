/* doomed JOBS SEED: runs jobs one after another, in child processes, and has each of their ranks
 * killed at a random moment: while it joins, calls, splits or shrinks. */
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "tests/programs/support/expect.h"

#define LIFE_MAX_NS 8000000
#define BUFFER_BYTES (256 << 10)

static void die_within(long nanoseconds)
{
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
    struct itimerspec when = {.it_value.tv_nsec = 1 + lrand48() % nanoseconds};
    timer_t timer;

    EXPECT(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
    EXPECT(timer_settime(timer, 0, &when, nullptr) == 0);
}

static int work(coll_comm *comm, void *buffer)
{
    coll_request *request;
    coll_comm *part;
    int code = coll_iallreduce(comm, buffer, buffer, BUFFER_BYTES, COLL_U8, COLL_SUM, &request);

    if (code || (code = coll_wait(request)) || (code = coll_barrier(comm)) ||
        (code = coll_split(comm, 0, 0, &part)))
        return code;
    return coll_comm_free(part);
}

[[noreturn]] static void live(const coll_id *id, int rank, int size, bool shared)
{
    static char own[BUFFER_BYTES];
    void *buffer = own;
    coll_comm *comm;
    int code = coll_comm_create(id, rank, size, &comm);

    /* From here, so that most jobs get to run on a busy machine too. */
    die_within(LIFE_MAX_NS);
    if (code == COLL_OK && shared)
        EXPECT_OK(coll_mem_alloc(comm, BUFFER_BYTES, &buffer));
    while (code == COLL_OK) {
        code = work(comm, buffer);
        if (code == COLL_EPEER)
            code = coll_shrink(comm, &comm);
    }
    EXPECT(code == COLL_EPEER);
    for (;;)
        pause();
}

int main(int argc, char **argv)
{
    coll_comm *world;

    EXPECT(argc == 3);
    EXPECT_OK(coll_init(&world));

    int rank = coll_rank(world), size = coll_size(world), status;
    long jobs = strtol(argv[1], nullptr, 10), seed = strtol(argv[2], nullptr, 10);

    for (long job = 0; job < jobs; job++) {
        coll_id id;

        EXPECT_OK(coll_id_create(&id));
        EXPECT_OK(coll_allreduce(world, &id, &id, sizeof(id), COLL_U8, COLL_BXOR));

        pid_t child = fork();

        if (child == 0) {
            srand48((seed * jobs + job) * size + rank);
            if (job % 5 == 0)
                die_within(LIFE_MAX_NS / 2);
            live(&id, rank, size, job % 2);
        }
        EXPECT(waitpid(child, &status, 0) == child);
        EXPECT(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
    }
    return coll_comm_free(world);
}
