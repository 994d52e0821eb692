/* What a process has under way beside the call that it waits in: the communicators that have
 * non-blocking requests, and the wait hook. */
#include <stdlib.h>

#include "libcoll/client/comm.h"

#define HELPING_SLEEP_NS (MILLISECOND / 10)
/* The wait hook runs less often as a wait grows, since each run takes the processor from others. */
#define HOOK_SHORTEST_NS MILLISECOND
#define HOOK_LONGEST_NS (4 * MILLISECOND)
#define SPARE_REQUESTS 256

/* Guards the two lists. Taken before a communicator's lock, never after. */
static pthread_mutex_t lists_lock = PTHREAD_MUTEX_INITIALIZER;
static struct list busy_comms = {&busy_comms, &busy_comms};
static struct list spare_requests = {&spare_requests, &spare_requests};
static size_t n_spare;
static _Atomic size_t n_busy;
static _Atomic(void (*)(void)) wait_hook;

coll_request *request_new(coll_comm *comm)
{
    coll_request *request;

    pthread_mutex_lock(&lists_lock);
    if (n_spare) {
        request = CONTAINER_OF(spare_requests.prev, coll_request, unfinished);
        list_remove(&request->unfinished);
        n_spare--;
    } else {
        request = malloc(sizeof(*request));
    }
    if (request && comm->n_requests++ == 0) {
        list_add(&busy_comms, &comm->busy);
        n_busy++;
    }
    pthread_mutex_unlock(&lists_lock);
    return request;
}

void request_delete(coll_request *request)
{
    coll_comm *comm = request->comm;

    pthread_mutex_lock(&lists_lock);
    bool last = --comm->n_requests == 0, orphaned = last && comm->freed;

    if (last) {
        list_remove(&comm->busy);
        n_busy--;
    }
    if (n_spare < SPARE_REQUESTS) {
        list_add(&spare_requests, &request->unfinished);
        n_spare++;
    } else {
        free(request);
    }
    pthread_mutex_unlock(&lists_lock);
    if (orphaned)
        comm_destroy(comm);
}

void comm_release(coll_comm *comm)
{
    pthread_mutex_lock(&lists_lock);
    bool unused = comm->n_requests == 0;

    comm->freed = true;
    pthread_mutex_unlock(&lists_lock);
    if (unused)
        comm_destroy(comm);
}

size_t comms_busy(void)
{
    return n_busy;
}

void coll_progress(void)
{
    if (!n_busy || pthread_mutex_trylock(&lists_lock))
        return;
    LIST_EACH (comm, &busy_comms, coll_comm, busy) {
        if (comm->session->state != SESSION_FORKED)
            comm_try_advance(comm);
    }
    pthread_mutex_unlock(&lists_lock);
}

void coll_set_wait_hook(void (*hook)(void))
{
    wait_hook = hook;
}

uint64_t comm_help_others(struct hook_timer *timer, size_t own_busy)
{
    void (*hook)(void) = wait_hook;

    coll_progress();

    uint64_t limit = n_busy > own_busy ? HELPING_SLEEP_NS : SLEEP_NS, now = hook ? clock_ns() : 0;

    if (!hook)
        return limit;
    if (now >= timer->due_ns) {
        if (timer->since_ns)
            hook();
        else
            timer->since_ns = now;
        timer->due_ns =
            now + min_u64(max_u64(now - timer->since_ns, HOOK_SHORTEST_NS), HOOK_LONGEST_NS);
    }
    return min_u64(limit, max_u64(timer->due_ns - now, HELPING_SLEEP_NS));
}
