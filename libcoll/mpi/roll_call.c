/* A rank without the adapter is already running the program. An ordinary collective of ours would
 * match one of its collectives, MPI_Comm_dup included, and a message would match MPI_ANY_TAG.
 * MPI_Comm_create_group matches only itself with the same tag, but it cannot time out, so a thread
 * watches it. */
#include "libcoll/mpi/roll_call.h"

#include <errno.h>
#include <semaphore.h>
#include <string.h>
#include <time.h>

#include "libcoll/mpi/progress.h"
#include "libcoll/mpi/report.h"
#include "libcoll/mpi/settings.h"

struct watch {
    sem_t answered;
    int rank;
};

#ifdef OPEN_MPI
#define TAG (-8000011)

/* Open MPI sends this call's messages under the tag as given, where MPI_ANY_TAG would take them.
 * No receive of a program matches a negative tag, which its argument check must be off to allow.
 * Its non-blocking collectives count their tags down from near 0, and this one is far below. */
static int gather_everyone(MPI_Comm comm, MPI_Group everyone, MPI_Comm *gathered)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static bool checked;
    static int callers;
    bool *checks = bind_variable("ompi_mpi_param_check");

    pthread_mutex_lock(&lock);
    if (callers++ == 0)
        checked = *checks;
    *checks = false;
    pthread_mutex_unlock(&lock);

    int error = PMPI(Comm_create_group)(comm, everyone, TAG, gathered);

    pthread_mutex_lock(&lock);
    if (--callers == 0)
        *checks = checked;
    pthread_mutex_unlock(&lock);
    return error;
}
#else
#define TAG 29811

static int gather_everyone(MPI_Comm comm, MPI_Group everyone, MPI_Comm *gathered)
{
    return PMPI(Comm_create_group)(comm, everyone, TAG, gathered);
}
#endif

static void *keep_watch(void *argument)
{
    struct watch *watch = argument;
    struct timespec now;

    clock_gettime(CLOCK_REALTIME, &now);

    double end = (double)now.tv_sec + (double)now.tv_nsec / 1e9 + settings.roll_call_seconds;
    struct timespec deadline = {(time_t)end, (long)((end - (double)(time_t)end) * 1e9)};

    while (sem_timedwait(&watch->answered, &deadline) != 0)
        if (errno == ETIMEDOUT)
            die("rank %d waited %g s for the other ranks' adapters, so some ranks run without one; "
                "start every rank through coll-offload, or raise COLL_ROLL_CALL if they are slow",
                watch->rank, settings.roll_call_seconds);
    return nullptr;
}

void roll_call(MPI_Comm comm)
{
    struct watch watch;
    pthread_t watcher;
    MPI_Group everyone;
    MPI_Comm gathered;

    PMPI(Comm_rank)(comm, &watch.rank);
    sem_init(&watch.answered, 0, 0);

    int error = thread_start(&watcher, keep_watch, &watch);

    if (error)
        die("rank %d cannot start a thread: %s", watch.rank, strerror(error));
    PMPI(Comm_group)(comm, &everyone);
    if (gather_everyone(comm, everyone, &gathered) != MPI_SUCCESS)
        die("MPI_Comm_create_group failed on rank %d, so the adapters cannot meet", watch.rank);
    sem_post(&watch.answered);
    pthread_join(watcher, nullptr);
    sem_destroy(&watch.answered);
    PMPI(Comm_free)(&gathered);
    PMPI(Group_free)(&everyone);
}
