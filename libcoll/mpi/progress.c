#include "libcoll/mpi/progress.h"

#include <coll.h>
#include <signal.h>
#include <unistd.h>

/* Well inside the calls and bytes that libcoll hands to the daemon when a call starts. */
#define BACKLOG_CALLS 64
#define BACKLOG_BYTES ((size_t)256 << 20)
#define FEED_MICROSECONDS 500

THREAD_LOCAL bool progress_drives_mpi;

static _Atomic size_t unfinished_calls, unfinished_bytes;
static atomic_bool feeding;

static int give_empty_status(void *, MPI_Status *status)
{
    status->MPI_SOURCE = MPI_ANY_SOURCE;
    status->MPI_TAG = MPI_ANY_TAG;
    status->MPI_ERROR = MPI_SUCCESS;
    PMPI(Status_set_cancelled)(status, 0);
    return PMPI(Status_set_elements)(status, MPI_BYTE, 0);
}

static int ignore_cancel(void *, [[maybe_unused]] int complete)
{
    return MPI_SUCCESS;
}

static int release_nothing(void *)
{
    return MPI_SUCCESS;
}

int placeholder_start(MPI_Grequest_free_function *release, void *state, MPI_Request *request)
{
    return PMPI(Grequest_start)(give_empty_status, release, ignore_cancel, state, request);
}

/* Testing an unfinished request always turns MPI's engine. A probe does not, if it finds a message,
 * and it needs a communicator, of which sessions predefine none. */
void progress_mpi(void)
{
    MPI_Request request;
    int done;

    if (!progress_drives_mpi ||
        placeholder_start(release_nothing, nullptr, &request) != MPI_SUCCESS)
        return;
    progress_drives_mpi = false;
    PMPI(Test)(&request, &done, MPI_STATUS_IGNORE);
    PMPI(Grequest_complete)(request);
    PMPI(Request_free)(&request);
    progress_drives_mpi = true;
}

int thread_start(pthread_t *thread, void *(*run)(void *), void *argument)
{
    sigset_t all, before;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);

    int error = pthread_create(thread, nullptr, run, argument);

    pthread_sigmask(SIG_SETMASK, &before, nullptr);
    return error;
}

static void *feed(void *unused)
{
    /* The second look catches a call that started while 'feeding' was still set. */
    do {
        while (unfinished_calls) {
            coll_progress();
            usleep(FEED_MICROSECONDS);
        }
        feeding = false;
    } while (unfinished_calls && !atomic_exchange(&feeding, true));
    return unused;
}

void progress_call_started(size_t bytes)
{
    size_t calls = atomic_fetch_add(&unfinished_calls, 1) + 1;
    size_t backlog = atomic_fetch_add(&unfinished_bytes, bytes) + bytes;
    pthread_t thread;

    if ((calls <= BACKLOG_CALLS && backlog <= BACKLOG_BYTES) || atomic_exchange(&feeding, true))
        return;
    if (thread_start(&thread, feed, nullptr) == 0)
        pthread_detach(thread);
    else
        feeding = false;
}

void progress_call_ended(size_t bytes)
{
    unfinished_bytes -= bytes;
    unfinished_calls--;
}
