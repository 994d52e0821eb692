#include "libcoll/mpi/request.h"

#include <stdlib.h>

#include "libcoll/mpi/progress.h"
#include "libcoll/mpi/report.h"
#include "libcoll/mpi/stats.h"

#define BUCKETS 4093
#define SPARES_MAX 64

/* MPI calls on_release() with its own locks held, so nothing calls MPI under this one. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct pending *buckets[BUCKETS];
static struct pending *spares; /* these stay in their buckets */
static unsigned room_for_spares = SPARES_MAX;
static bool keeps_spares;
static _Atomic size_t taken;

/* Only holders of the lock write the count, so it needs no atomic addition. */
static void count_taken(int change)
{
    atomic_store_explicit(&taken, taken + change, memory_order_relaxed);
}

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
    return taken != 0;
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
    if (pending->transfer.channel)
        channel_release(pending->transfer.channel);
    free(pending);
}

/* Runs before MPI can give the handle to another request. */
static int on_release(void *state)
{
    struct pending *pending = state;

    pthread_mutex_lock(&lock);
    *link_of(pending->handle) = pending->next_in_bucket;
    count_taken(-1);
    pthread_mutex_unlock(&lock);
    if (pending->error == MPI_SUCCESS)
        pending_free(pending);
    return MPI_SUCCESS;
}

static struct pending *create(void)
{
    struct pending *pending = calloc(1, sizeof(*pending));

    if (!pending || placeholder_start(on_release, pending, &pending->handle) != MPI_SUCCESS)
        die("out of memory for a request");
    pthread_mutex_lock(&lock);
    *link_of(pending->handle) = pending;
    pthread_mutex_unlock(&lock);
    return pending;
}

struct pending *pending_take(void)
{
    pthread_mutex_lock(&lock);

    struct pending *pending = spares;

    if (pending) {
        spares = pending->next_spare;
        room_for_spares++;
    }
    count_taken(1);
    pthread_mutex_unlock(&lock);
    return pending ? pending : create();
}

void pending_put_back(struct pending *pending)
{
    MPI_Request handle = pending->handle;

    pending->transfer.channel = nullptr;
    pthread_mutex_lock(&lock);

    bool kept = keeps_spares && room_for_spares > 0;

    if (kept) {
        pending->next_spare = spares;
        spares = pending;
        room_for_spares--;
        count_taken(-1);
    }
    pthread_mutex_unlock(&lock);
    if (!kept) {
        PMPI(Grequest_complete)(handle);
        PMPI(Request_free)(&handle);
    }
}

void pending_keep_spares(bool keep)
{
    keeps_spares = keep;
    while (!keep && spares)
        pending_put_back(pending_take());
}

int pending_start(struct pending *pending, MPI_Request *handle)
{
    struct transfer *transfer = &pending->transfer;

    if (buffer_keep_type(&transfer->recv) != MPI_SUCCESS)
        die("out of memory for a request");

    int result = fabric_start(&transfer->call, transfer->channel->coll, &pending->request);

    if (result != COLL_OK) {
        int error = transfer_finish(transfer, result);

        pending_put_back(pending);
        return error;
    }
    channel_hold(transfer->channel);
    progress_call_started(transfer->bytes);
    *handle = pending->handle;
    return MPI_SUCCESS;
}

bool pending_advance(struct pending *pending, bool wait, MPI_Request *spent)
{
    if (!pending->request)
        return true;

    uint64_t since = settings.stats ? clock_ns() : 0;
    bool done = true;

    progress_drives_mpi = wait;

    int result = wait ? coll_wait(pending->request) : coll_test(pending->request, &done);

    progress_drives_mpi = false;
    done |= result != COLL_OK;
    if (done) {
        pending->request = nullptr;
        pending->error = transfer_finish(&pending->transfer, result);
        progress_call_ended(pending->transfer.bytes);
    }
    if (settings.stats)
        stats_add_time(pending->transfer.call.kind, since);
    if (done && spent && pending->error == MPI_SUCCESS) {
        *spent = MPI_REQUEST_NULL;
        channel_release(pending->transfer.channel);
        pending_put_back(pending);
    } else if (done) {
        PMPI(Grequest_complete)(pending->handle);
    }
    return done;
}
