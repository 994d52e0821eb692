#include "libcoll/mpi/request.h"

#include <stdlib.h>

#include "libcoll/mpi/progress.h"
#include "libcoll/mpi/report.h"
#include "libcoll/mpi/stats.h"

#define BUCKETS 4093

/* MPI calls on_release() with its own locks held, so nothing calls MPI under this one. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct pending *buckets[BUCKETS];
static _Atomic size_t handles;

/* Where 'handle' is linked, or would be. */
static struct pending **link_of(MPI_Request handle)
{
    struct pending **link = &buckets[(uintptr_t)handle % BUCKETS];

    while (*link && (*link)->handle != handle)
        link = &(*link)->next_in_bucket;
    return link;
}

bool pending_any(void)
{
    return handles != 0;
}

struct pending *pending_find(MPI_Request handle)
{
    pthread_mutex_lock(&lock);

    struct pending *pending = *link_of(handle);

    pthread_mutex_unlock(&lock);
    return pending;
}

void pending_free(struct pending *pending)
{
    channel_release(pending->transfer.channel);
    free(pending);
}

/* Runs before MPI can give the handle to another request. */
static int on_release(void *state)
{
    struct pending *pending = state;

    pthread_mutex_lock(&lock);
    *link_of(pending->handle) = pending->next_in_bucket;
    handles--;
    pthread_mutex_unlock(&lock);
    if (pending->error == MPI_SUCCESS)
        pending_free(pending);
    return MPI_SUCCESS;
}

int pending_start(struct transfer *transfer, MPI_Request *handle)
{
    struct pending *pending = malloc(sizeof(*pending));
    coll_request *request;

    if (!pending || buffer_keep_type(&transfer->recv) != MPI_SUCCESS)
        die("out of memory for a request");

    int result = fabric_start(&transfer->call, transfer->channel->coll, &request);

    if (result != COLL_OK) {
        free(pending);
        return transfer_finish(transfer, result);
    }
    *pending = (struct pending){.transfer = *transfer, .request = request};
    if (placeholder_start(on_release, pending, &pending->handle) != MPI_SUCCESS)
        die("MPI has no request left to give");
    channel_hold(transfer->channel);
    progress_call_started(transfer->bytes);
    pthread_mutex_lock(&lock);
    *link_of(pending->handle) = pending;
    handles++;
    pthread_mutex_unlock(&lock);
    *handle = pending->handle;
    return MPI_SUCCESS;
}

bool pending_advance(struct pending *pending, bool wait)
{
    if (!pending->request)
        return true;

    uint64_t since = settings.stats ? stats_clock() : 0;
    bool done = true;

    progress_drives_mpi = wait;

    int result = wait ? coll_wait(pending->request) : coll_test(pending->request, &done);

    progress_drives_mpi = false;
    done |= result != COLL_OK;
    if (done) {
        pending->request = NULL;
        pending->error = transfer_finish(&pending->transfer, result);
        progress_call_ended(pending->transfer.bytes);
        PMPI(Grequest_complete)(pending->handle);
    }
    if (settings.stats)
        stats_add_time(pending->transfer.call.kind, since);
    return done;
}
