#include "tests/fuzz/support/job.h"

#include <event2/event.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "daemon/serve/clients.h"
#include "tests/fuzz/support/world.h"

#define PAIRED_COUNT 700

static void let_daemon_read(uint32_t node)
{
    event_base_loop(world[node].base, EVLOOP_NONBLOCK);
}

int rank_ask(const struct rank *rank, const void *request, size_t size)
{
    int ends[2];

    DEMAND(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) == 0);
    DEMAND(message_send(ends[0], request, size, -1, 0) == 0);
    clients_add(&world[rank->node], ends[1], (struct ucred){1, rank->uid, rank->uid});
    let_daemon_read(rank->node);
    return ends[0];
}

void rank_tell(const struct rank *rank, const void *request, size_t size)
{
    message_send(rank->session, request, size, -1, 0);
    let_daemon_read(rank->node);
}

static void hang_up(int *connection)
{
    if (*connection >= 0)
        close(*connection);
    *connection = -1;
}

void rank_exit(struct rank *rank)
{
    hang_up(&rank->session);
    let_daemon_read(rank->node);
}

void job_open(struct fuzz_job *job, uint32_t uid, const char *placement)
{
    const struct request request = {.version = PROTOCOL_VERSION, .kind = REQUEST_SESSION};

    *job = (struct fuzz_job){.size = (uint32_t)strlen(placement)};
    for (uint32_t i = 0; i < job->size; i++) {
        struct rank *rank = &job->ranks[i];
        struct reply reply;
        int arena;

        *rank = (struct rank){.node = min_u64(placement[i] - '0', world->fabric->n_hosts - 1),
                              .uid = uid,
                              .joining = -1};
        rank->session = rank_ask(rank, &request, sizeof(request));
        DEMAND(message_receive(rank->session, &reply, sizeof(reply), &arena) > 0 && !reply.code);
        rank->id = reply.id;
        arena_open(&rank->arena, arena);
    }
}

static void forget_board(struct rank *rank)
{
    if (rank->board)
        munmap(rank->board, board_trays_start(rank->n_seats));
    rank->board = nullptr;
}

void job_close(struct fuzz_job *job)
{
    for (struct rank *rank = job->ranks; rank < job->ranks + job->size; rank++) {
        hang_up(&rank->joining);
        rank_exit(rank);
        forget_board(rank);
        arena_close(&rank->arena);
    }
}

void job_join(struct fuzz_job *job, uint8_t key)
{
    for (uint32_t i = 0; i < job->size; i++) {
        struct rank *rank = &job->ranks[i];
        struct request request = {PROTOCOL_VERSION, REQUEST_JOIN, rank->id, key ? 0 : rank->handle,
                                  .join = {.rank = i, .size = job->size, .timeout_ns = 2 * SECOND}};

        memset(&request.join.key, key, sizeof(request.join.key));
        request.join.launched = key % 2;
        hang_up(&rank->joining);
        rank->joining = rank_ask(rank, &request, sizeof(request));
    }
}

static void take_board(struct fuzz_job *job, struct rank *rank)
{
    struct reply reply;
    int fd;

    if (message_receive(rank->joining, &reply, sizeof(reply), &fd) <= 0)
        return;
    hang_up(&rank->joining);
    if (reply.code)
        return;
    forget_board(rank);
    job->seq = 0;
    rank->handle = reply.id;
    rank->n_seats = reply.joined.n_seats;
    rank->board =
        mmap(nullptr, board_trays_start(rank->n_seats), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    close(fd);
    DEMAND(rank->board != MAP_FAILED);
    rank->seat = rank->board->seats;
    while (rank->seat->rank != reply.joined.rank &&
           rank->seat + 1 < rank->board->seats + rank->n_seats)
        rank->seat++;
}

bool job_admitted(struct fuzz_job *job)
{
    bool all = true;

    for (struct rank *rank = job->ranks; rank < job->ranks + job->size; rank++) {
        if (rank->joining >= 0)
            take_board(job, rank);
        all = all && rank->board;
    }
    return all;
}

struct call job_draw_call(const struct fuzz_job *job, struct input *input)
{
    struct call call = {.kind = input_byte(input) % CALL_INVALID};
    const struct call_traits *traits = &call_traits[call.kind];
    uint8_t choice = input_byte(input);
    uint16_t count = input_short(input);

    call.type = choice % TYPE_COUNT;
    call.op = traits->reduces ? choice / TYPE_COUNT % OP_COUNT : 0;
    call.root = traits->rooted ? count % job->size : 0;
    if (traits->base != CALL_BARRIER && traits->counts != COUNTS_PAIRED)
        call.count = count / 4;
    return call_valid(&call, job->size) ? call : (struct call){.kind = CALL_BARRIER};
}

/* Returns the offset of a buffer, or with variable counts that of its table. */
static uint64_t publish(struct rank *rank, const struct call *call, uint64_t length, enum side side)
{
    uint64_t start = side == SIDE_IN ? JOB_IN : JOB_OUT;
    uint64_t table = JOB_TABLE + side * JOB_RANKS_MAX * sizeof(struct block);

    if (call_traits[call->kind].counts == COUNTS_EQUAL)
        return start;

    struct block *blocks = (struct block *)arena_at(&rank->arena, table, 0);

    for (unsigned i = 0; i < JOB_RANKS_MAX; i++) {
        blocks[i].offset = start + i * length * type_size(call->type);
        blocks[i].count = length;
    }
    return table;
}

void job_post(struct fuzz_job *job, const struct call *call)
{
    uint64_t length = call_traits[call->kind].counts == COUNTS_PAIRED ? PAIRED_COUNT : call->count;
    unsigned flags = SLOT_STAGED | SLOT_ABSENT | SLOT_SERVED | (length % 2 ? SLOT_EXPOSED : 0);

    job_admitted(job);
    for (struct rank *rank = job->ranks; rank < job->ranks + job->size; rank++) {
        if (!rank->board)
            continue;

        struct slot *slot = &rank->seat->slots[job->seq % BOARD_SLOTS];

        *slot = (struct slot){
            .call = *call,
            .in = publish(rank, call, length, SIDE_IN),
            .offsets = {publish(rank, call, length, SIDE_OUT), JOB_PARTIAL, JOB_PREFIX},
            .length = length,
            .stamp = stamp_make(job->seq, (uint32_t)job->seq, flags)};
        local_work_reset(&slot->drain, job->seq, true);
        local_work_reset(&slot->combine, job->seq, true);
    }
    job->seq++;
}

void job_ring(struct fuzz_job *job)
{
    for (struct rank *rank = job->ranks; rank < job->ranks + job->size; rank++)
        rank_tell(rank, &(struct request){PROTOCOL_VERSION, REQUEST_RING, .handle = rank->handle},
                  sizeof(struct request));
}
