/* MPI's Wait and Test calls. Each advances the requests that are ours, lets MPI do its usual work
 * on the whole array, and then reports those of ours that failed. */
#include <sched.h>

#include "libcoll/mpi/report.h"
#include "libcoll/mpi/request.h"
#include "libcoll/mpi/traffic.h"

struct sweep {
    bool unfinished;
    struct pending *failed;
};

/* A call that treats a null handle as it does a complete one passes the handles as 'spent' too. */
static struct sweep sweep_ours(int count, const MPI_Request *handles, bool wait, MPI_Request *spent)
{
    struct sweep sweep = {false, nullptr};

    if (!handles || !pending_any())
        return sweep;
    for (int i = 0; i < count; i++) {
        struct pending *pending = pending_find(handles[i]);

        if (!pending)
            continue;
        if (!pending_advance(pending, wait, spent ? &spent[i] : nullptr)) {
            sweep.unfinished = true;
        } else if (handles[i] != MPI_REQUEST_NULL && pending->error != MPI_SUCCESS) {
            pending->index = i;
            pending->next_failed = sweep.failed;
            sweep.failed = pending;
        }
    }
    return sweep;
}

static struct sweep test_ours(int count, const MPI_Request *handles)
{
    return sweep_ours(count, handles, false, nullptr);
}

/* The handler gets the call's own code, which has the sentence, even where the caller gets
 * MPI_ERR_IN_STATUS. */
static int report(struct pending *failed)
{
    int error = error_raise(failed->transfer.channel->comm, failed->error);

    pending_free(failed);
    return error;
}

/* The result of a call that completes one request at most, and that MPI ended with 'error'. */
static int settle_one(struct sweep sweep, const MPI_Request *handles, int error)
{
    for (struct pending *failed = sweep.failed; failed; failed = failed->next_failed)
        if (handles[failed->index] == MPI_REQUEST_NULL)
            return report(failed);
    return error;
}

/* The same for several. Status i is that of request indices[i], or of request i without indices. */
static int settle_many(struct sweep sweep, const MPI_Request *handles, const int *count,
                       const int *indices, MPI_Status *statuses, int error)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): MPI's constant */
    bool wanted = statuses != MPI_STATUSES_IGNORE;

    for (struct pending *failed = sweep.failed, *next; failed; failed = next) {
        next = failed->next_failed;
        if (handles[failed->index] != MPI_REQUEST_NULL)
            continue;
        for (int i = 0; wanted && i < *count; i++)
            if ((indices ? indices[i] : i) == failed->index)
                statuses[i].MPI_ERROR = failed->error;
            else if (error == MPI_SUCCESS)
                statuses[i].MPI_ERROR = MPI_SUCCESS;
        report(failed);
        error = MPI_ERR_IN_STATUS;
    }
    return error;
}

ENTRY(Wait, (MPI_Request * request, MPI_Status *status))
{
    struct sweep sweep = sweep_ours(1, request, true, request);

    return settle_one(sweep, request, PMPI(Wait)(request, status));
}

ENTRY(Test, (MPI_Request * request, int *flag, MPI_Status *status))
{
    struct sweep sweep = sweep_ours(1, request, false, request);

    return settle_one(sweep, request, PMPI(Test)(request, flag, status));
}

ENTRY(Waitall, (int count, MPI_Request requests[], MPI_Status statuses[]))
{
    struct sweep sweep = sweep_ours(count, requests, true, requests);
    int error = PMPI(Waitall)(count, requests, statuses);

    return settle_many(sweep, requests, &count, nullptr, statuses, error);
}

ENTRY(Testall, (int count, MPI_Request requests[], int *flag, MPI_Status statuses[]))
{
    struct sweep sweep = test_ours(count, requests);
    int error = PMPI(Testall)(count, requests, flag, statuses);

    return settle_many(sweep, requests, &count, nullptr, statuses, error);
}

ENTRY(Testany, (int count, MPI_Request requests[], int *index, int *flag, MPI_Status *status))
{
    struct sweep sweep = test_ours(count, requests);

    return settle_one(sweep, requests, PMPI(Testany)(count, requests, index, flag, status));
}

ENTRY(Testsome,
      (int count, MPI_Request requests[], int *done, int indices[], MPI_Status statuses[]))
{
    struct sweep sweep = test_ours(count, requests);
    int error = PMPI(Testsome)(count, requests, done, indices, statuses);

    return settle_many(sweep, requests, done, indices, statuses, error);
}

/* Neither library can sleep on the other's requests, so these two poll while one of ours is
 * unfinished. They yield, since the daemon may need this core. */

ENTRY(Waitany, (int count, MPI_Request requests[], int *index, MPI_Status *status))
{
    for (;; sched_yield()) {
        struct sweep sweep = test_ours(count, requests);
        int flag = 1;
        int error = sweep.unfinished ? PMPI(Testany)(count, requests, index, &flag, status)
                                     : PMPI(Waitany)(count, requests, index, status);

        if (flag || error != MPI_SUCCESS)
            return settle_one(sweep, requests, error);
    }
}

ENTRY(Waitsome,
      (int count, MPI_Request requests[], int *done, int indices[], MPI_Status statuses[]))
{
    for (;; sched_yield()) {
        struct sweep sweep = test_ours(count, requests);
        int error = sweep.unfinished ? PMPI(Testsome)(count, requests, done, indices, statuses)
                                     : PMPI(Waitsome)(count, requests, done, indices, statuses);

        if (error != MPI_SUCCESS || *done != 0)
            return settle_many(sweep, requests, done, indices, statuses, error);
    }
}

ENTRY(Request_free, (MPI_Request * request))
{
    struct pending *pending = request && pending_any() ? pending_find(*request) : nullptr;

    if (profile_on && request)
        traffic_forget(*request);
    if (!pending)
        return PMPI(Request_free)(request);
    return error_raise(pending->transfer.channel->comm,
                       error_make(MPI_ERR_REQUEST, "MPI forbids freeing the request of a "
                                                   "collective; wait for it or test it instead"));
}

/* These leave the request alive, so a failure is reported by the call that completes it. */

ENTRY(Request_get_status, (MPI_Request request, int *flag, MPI_Status *status))
{
    test_ours(1, &request);
    return PMPI(Request_get_status)(request, flag, status);
}

/* MPI 4.1 added these, and the program's MPI may be newer than the header. The header's own
 * declarations differ between versions, so the symbols are given other names in C. */
#define GET_STATUSES(name, parameters, ...)                                                        \
    int get_status_##name parameters __asm__("MPI_Request_get_status_" #name);                     \
    int profiled_get_status_##name parameters __asm__("PMPI_Request_get_status_" #name)            \
        __attribute__((alias("MPI_Request_get_status_" #name)));                                   \
    int get_status_##name parameters                                                               \
    {                                                                                              \
        typeof(&get_status_##name) real = BOUND(bind_function, "PMPI_Request_get_status_" #name);  \
                                                                                                   \
        test_ours(count, requests);                                                                \
        return real(count, requests, __VA_ARGS__);                                                 \
    }

GET_STATUSES(all, (int count, const MPI_Request *requests, int *flag, MPI_Status *statuses), flag,
             statuses)
GET_STATUSES(any,
             (int count, const MPI_Request *requests, int *index, int *flag, MPI_Status *status),
             index, flag, status)
GET_STATUSES(some,
             (int count, const MPI_Request *requests, int *done, int *indices,
              MPI_Status *statuses),
             done, indices, statuses)
