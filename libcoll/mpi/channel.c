#include "libcoll/mpi/channel.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "libcoll/mpi/progress.h"
#include "libcoll/mpi/report.h"
#include "libcoll/mpi/roster.h"
#include "libcoll/mpi/settings.h"

/* One rank's reason not to offload, and after agree() the whole communicator's. */
struct verdict {
    enum reason reason;
    bool required;
    coll_id id;
    char sentence[SENTENCE_MAX / 2];
};

/* Communicators that stay on MPI share these. */
static struct channel refusals[REASONS] = {
    [NOT_STARTED] = {NOT_STARTED},
    [NOT_SET_UP] = {NOT_SET_UP},
    [INTERCOMMUNICATOR] = {INTERCOMMUNICATOR},
    [STRANGERS] = {STRANGERS},
    [NO_GROUP] = {NO_GROUP},
    [GPU_DRIVER] = {GPU_DRIVER},
    [NO_DAEMON] = {NO_DAEMON},
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct channel *open_channels;
static int sessions; /* MPI_Init counts as one */
static _Atomic int keyval = MPI_KEYVAL_INVALID;
static enum reason world = NOT_STARTED; /* the verdict on MPI_COMM_WORLD */

_Atomic uint64_t channel_era = 1;
THREAD_LOCAL struct channel_memo channel_memo;

void channel_hold(struct channel *channel)
{
    channel->holders++;
}

void channel_release(struct channel *channel)
{
    if (--channel->holders)
        return;
    pthread_mutex_lock(&lock);
    *channel->link = channel->next;
    if (channel->next)
        channel->next->link = channel->link;
    pthread_mutex_unlock(&lock);
    coll_comm_free(channel->coll);
    free(channel);
}

void channel_session_begins(void)
{
    pthread_mutex_lock(&lock);
    sessions++;
    pthread_mutex_unlock(&lock);
}

bool channel_session_ended(bool is_world)
{
    pthread_mutex_lock(&lock);
    if (is_world)
        world = NOT_STARTED;

    bool last = --sessions == 0;

    if (last) {
        keyval = MPI_KEYVAL_INVALID;
        for (struct channel *channel = open_channels; channel; channel = channel->next) {
            coll_comm_free(channel->coll);
            channel->coll = nullptr;
            channel->reason = NOT_STARTED;
        }
    }
    pthread_mutex_unlock(&lock);
    channel_era++;
    return last;
}

/* A duplicate has the same members, so it keeps a refusal. Otherwise it needs a group of its own.
 */
static int on_duplicate(MPI_Comm comm, int key, void *unused, void *value, void *copy, int *copied)
{
    struct channel *channel = value;
    bool fresh = channel->reason == OFFLOADED || channel->reason == NO_GROUP;

    (void)comm, (void)key, (void)unused;
    *(struct channel **)copy = fresh ? &refusals[NOT_SET_UP] : channel;
    *copied = 1;
    return MPI_SUCCESS;
}

static int on_free(MPI_Comm comm, int key, void *value, void *unused)
{
    struct channel *channel = value;

    (void)comm, (void)key, (void)unused;
    channel_era++;
    if (channel->reason == OFFLOADED) {
        channel->comm = MPI_COMM_SELF;
        channel_release(channel);
    }
    return MPI_SUCCESS;
}

/* Gives all ranks the gravest reason, in the words of the lowest rank that has it, and rank 0's id.
 * Nothing here can match the program's calls: every rank is in the same collective. */
static void agree(const struct channel *channel, struct verdict *verdict)
{
    struct {
        int64_t objection, required, id[2];
    } mine = {0, settings.require, {INT64_MIN, INT64_MIN}}, all;

    mine.objection = (int64_t)verdict->reason << 32 | (INT32_MAX - channel->rank);
    if (channel->rank == 0)
        memcpy(mine.id, &verdict->id, sizeof(mine.id));
    if (PMPI(Allreduce)(&mine, &all, 4, MPI_INT64_T, MPI_MAX, channel->comm) != MPI_SUCCESS)
        die("MPI_Allreduce failed on rank %d, so the adapters cannot agree", channel->rank);
    verdict->reason = (enum reason)(all.objection >> 32);
    verdict->required = all.required;
    memcpy(&verdict->id, all.id, sizeof(all.id));

    int objector = INT32_MAX - (int)(all.objection & INT32_MAX);
    int length = sizeof(verdict->sentence);

    if (verdict->reason != OFFLOADED)
        PMPI(Bcast)(verdict->sentence, length, MPI_CHAR, objector, channel->comm);
}

static void object(struct verdict *verdict, enum reason reason, int rank, const char *why)
{
    verdict->reason = reason;
    snprintf(verdict->sentence, sizeof(verdict->sentence), "rank %d: %s", rank, why);
}

/* A buffer's kind is known only to its own rank, so it cannot decide a single call. An MPI that
 * takes device memory has loaded the driver by now, and that decides for the communicator. */
static void check_locally(int rank, struct verdict *verdict)
{
    const char *driver = settings.host_buffers ? nullptr : bind_gpu_driver();
    char why[256];

    if (coll_connect() != COLL_OK) {
        object(verdict, NO_DAEMON, rank, coll_last_error());
    } else if (driver) {
        snprintf(why, sizeof(why),
                 "%s is loaded and device memory is not supported; set COLL_HOST_BUFFERS=1 if "
                 "collectives are only given host memory",
                 driver);
        object(verdict, GPU_DRIVER, rank, why);
    } else if (rank == 0 && coll_id_create(&verdict->id) != COLL_OK) {
        object(verdict, NO_GROUP, rank, coll_last_error());
    }
}

static void join_group(struct channel *channel, struct verdict *verdict)
{
    check_locally(channel->rank, verdict);
    agree(channel, verdict);
    if (verdict->reason != OFFLOADED)
        return;
    progress_drives_mpi = true;
    if (coll_comm_create(&verdict->id, channel->rank, channel->size, &channel->coll) != COLL_OK) {
        channel->coll = nullptr;
        object(verdict, NO_GROUP, channel->rank, coll_last_error());
    }
    progress_drives_mpi = false;
    agree(channel, verdict);
}

static int announce(const struct channel *channel, const struct verdict *verdict)
{
    static atomic_bool said;

    if (!verdict->required) {
        if (channel->rank == 0 && !atomic_exchange(&said, true))
            say("running %son plain MPI: %s", world == OFFLOADED ? "a communicator " : "",
                verdict->sentence);
        return MPI_SUCCESS;
    }
    /* The line must be out before another rank's fatal handler ends the job. */
    if (channel->rank == 0)
        say("COLL_REQUIRE forbids plain MPI: %s", verdict->sentence);
    PMPI(Barrier)(channel->comm);
    return error_raise(channel->comm, error_make(MPI_ERR_OTHER, "%s", verdict->sentence));
}

static struct channel *set_up(MPI_Comm comm, int *error)
{
    struct channel *channel = malloc(sizeof(*channel));
    struct verdict verdict = {OFFLOADED};

    if (!channel)
        die("out of memory");
    *channel = (struct channel){.comm = comm, .holders = 1, .link = &open_channels};
    PMPI(Comm_rank)(comm, &channel->rank);
    PMPI(Comm_size)(comm, &channel->size);
    join_group(channel, &verdict);
    if (verdict.reason != OFFLOADED) {
        coll_comm_free(channel->coll);
        *error = announce(channel, &verdict);
        free(channel);
        return &refusals[verdict.reason];
    }
    pthread_mutex_lock(&lock);
    channel->next = open_channels;
    if (open_channels)
        open_channels->link = &channel->next;
    open_channels = channel;
    pthread_mutex_unlock(&lock);
    return channel;
}

int channel_admit(MPI_Comm comm, bool is_world)
{
    int error = MPI_SUCCESS, key;

    pthread_mutex_lock(&lock);
    if (keyval == MPI_KEYVAL_INVALID) {
        PMPI(Comm_create_keyval)(on_duplicate, on_free, &key, nullptr);
        keyval = key;
    }
    pthread_mutex_unlock(&lock);

    struct channel *channel = set_up(comm, &error);

    PMPI(Comm_set_attr)(comm, keyval, channel);
    if (is_world)
        world = channel->reason;
    return error;
}

/* Processes that were spawned or connected answered no roll call of ours. If a communicator joins
 * several worlds, each of its ranks sees some stranger, so they agree without a word. */
static bool has_strangers(MPI_Comm comm)
{
    MPI_Group members;
    bool found = false;

    PMPI(Comm_group)(comm, &members);

    struct roster *roster = roster_create(members, 0);

    for (int rank = 0; rank < roster->size; rank++)
        found |= roster->ranks[rank] == MPI_UNDEFINED;
    free(roster);
    return found;
}

/* What can be told of a new communicator without a message. */
static enum reason judge(MPI_Comm comm)
{
    int inter;

    PMPI(Comm_test_inter)(comm, &inter);
    if (inter)
        return INTERCOMMUNICATOR;
    if (world == NOT_STARTED || has_strangers(comm))
        return STRANGERS;
    return world == OFFLOADED ? NOT_SET_UP : world;
}

static struct channel *look_up(MPI_Comm comm, bool may_wait, int *error)
{
    struct channel *kept = nullptr, *channel;
    int found;

    if (keyval == MPI_KEYVAL_INVALID || comm == MPI_COMM_NULL)
        return &refusals[NOT_STARTED];
    if ((*error = PMPI(Comm_get_attr)(comm, keyval, &kept, &found)) != MPI_SUCCESS)
        return &refusals[NOT_STARTED];
    channel = found ? kept : &refusals[judge(comm)];
    if (channel->reason == NOT_SET_UP && may_wait)
        channel = set_up(comm, error);
    if (!found || channel != kept)
        PMPI(Comm_set_attr)(comm, keyval, channel);
    return channel;
}

struct channel *channel_find(MPI_Comm comm, bool may_wait, int *error)
{
    uint64_t era = channel_era;
    struct channel *channel = channel_recall(comm);

    if (channel)
        return channel;
    channel = look_up(comm, may_wait, error);
    if (channel->reason != NOT_SET_UP && channel->reason != NOT_STARTED)
        channel_memo = (struct channel_memo){era, comm, channel};
    return channel;
}
