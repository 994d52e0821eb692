/* A client that speaks to the daemon without the library, and misbehaves as its argument says. It
 * is the rank that COLL_RANK and the like make it. It prints one line, as puppet.c does, and then
 * goes on or waits until it is killed. See test_isolation.py. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "libcoll/core/arena.h"
#include "libcoll/core/local.h"
#include "libcoll/core/protocol.h"
#include "tests/programs/support/expect.h"

#define ATTEMPTS 2000

static struct reply reply;
static uint64_t session_id, handle, operand;
static int session;
static struct arena arena;
static struct board *board;
static struct seat *seat;
static struct call neighbour_call; /* if set, what post() posts */

static const char *variable(const char *name)
{
    const char *value = getenv(name);

    EXPECT(value);
    return value;
}

static uint32_t number(const char *name)
{
    return (uint32_t)strtoul(variable(name), nullptr, 10);
}

static int dial(void)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int connection = socket(AF_UNIX, SOCK_SEQPACKET, 0);

    snprintf(address.sun_path, sizeof(address.sun_path), "%s", variable("COLL_SOCKET"));
    EXPECT(connect(connection, (struct sockaddr *)&address, sizeof(address)) == 0);
    return connection;
}

static int send_request(int connection, struct request request)
{
    request.version = PROTOCOL_VERSION;
    request.session = session_id;
    message_send(connection, &request, sizeof(request), -1, 0);
    return connection;
}

/* Returns the descriptor that came with the reply, or -1. */
static int await(int connection)
{
    int fd;

    /* A refusal may follow the news that the request was never read. */
    EXPECT(message_receive(connection, &reply, sizeof(reply), &fd) == sizeof(reply) ||
           message_receive(connection, &reply, sizeof(reply), &fd) == sizeof(reply));
    for (size_t i = strlen(reply.error.text); i < ERROR_TEXT_MAX; i++)
        EXPECT(reply.error.text[i] == 0);
    return fd;
}

static void report(int code, uint64_t value, const char *sentence)
{
    printf("%d\t%" PRIu64 "\t\t%s\n", code, value, sentence);
    fflush(stdout);
}

static void open_session(void)
{
    session = send_request(dial(), (struct request){.kind = REQUEST_SESSION});
    arena_open(&arena, await(session));
    EXPECT(reply.code == COLL_OK && lseek(arena.fd, 0, SEEK_DATA) < 0);
    session_id = reply.id;
}

static int ask_to_join(uint32_t rank, uint32_t size, uint32_t key)
{
    struct request request = {.kind = REQUEST_JOIN,
                              .join = {.rank = rank, .size = size, .timeout_ns = 60 * SECOND}};

    snprintf((char *)&request.join.key, sizeof(request.join.key), "%u %s", key,
             variable("COLL_JOB"));
    return send_request(dial(), request);
}

static void join(void)
{
    open_session();

    int fd = await(ask_to_join(number("COLL_RANK"), number("COLL_SIZE"), 0));

    EXPECT(reply.code == COLL_OK);
    handle = reply.id;
    board = mmap(nullptr, board_size(reply.joined.n_seats, reply.joined.size),
                 PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    EXPECT(board != MAP_FAILED);
    for (seat = board->seats; seat->rank != reply.joined.rank;)
        seat++;
}

static void ring(void)
{
    send_request(session, (struct request){.kind = REQUEST_RING, .handle = handle});
}

/* A broadcast of that many bytes, from and to that offset. */
static struct slot *post(uint64_t seq, uint64_t bytes, uint64_t offset)
{
    struct slot *slot = &seat->slots[seq % BOARD_SLOTS];

    *slot = (struct slot){.call = {.count = bytes, .kind = CALL_BCAST, .type = COLL_U8},
                          .in = offset,
                          .offsets = {offset},
                          .length = bytes,
                          .drain.claimed = seq << 32};
    if (neighbour_call.kind)
        slot->call = neighbour_call;
    shared_store(&slot->stamp, stamp_make(seq, 0, SLOT_STAGED | SLOT_SERVED | SLOT_ABSENT));
    return slot;
}

static void await_failure(void)
{
    for (ring(); shared_load(&board->fails_from) == NO_CALL; ring())
        usleep(1000);
    report(board->code, 0, board->error.text);
}

/* Has the daemon fill pages that the rank itself never touches. */
static void sparse(void)
{
    join();
    post(0, 2 * GIB, 2 * GIB);
    await_failure();
}

static void outside(void)
{
    join();
    post(0, MIB, arena.size - KIB);
    await_failure();
}

static void keep_scribbling(void)
{
    uint64_t random = number("COLL_RANK");

    report(COLL_OK, 0, "");
    for (uint64_t seq = 0;; seq++) {
        shared_word *words = (shared_word *)post(seq, 64 * KIB, 0);

        for (unsigned i = 0; i < 64; i++) {
            random = hash_mix(random, i);
            /* Not the stamp and the call, or nothing would start. */
            if (i % 8 == 0)
                words[3 + random % (sizeof(struct slot) / sizeof(*words) - 3)] = random >> i;
            ((shared_word *)board)[random % (sizeof(*board) / sizeof(*words))] = random;
        }
        ring();
        usleep(100);
    }
}

static void scribble(void)
{
    join();
    keep_scribbling();
}

static int offer_list(enum request_kind kind, uint64_t offset, uint32_t n)
{
    await(send_request(
        dial(), (struct request){.kind = kind, .handle = handle, .edges = {offset, {n, n}}}));
    return reply.code;
}

/* Offers unsound lists of edges, and then sound ones: to the next rank, and from the one before. */
static void offer_edges(uint32_t n)
{
    uint32_t rank = number("COLL_RANK"), size = number("COLL_SIZE");
    struct edge *edges = (struct edge *)arena_at(&arena, 0, KIB);

    edges[0] = edges[1] = (struct edge){size, 0};
    for (enum request_kind kind = REQUEST_EDGES; kind <= REQUEST_REORDER; kind++) {
        EXPECT(offer_list(kind, 0, 1) != COLL_OK);
        EXPECT(offer_list(kind, arena.size - 1, 1) != COLL_OK);
        EXPECT(offer_list(kind, KIB, UINT32_MAX) == COLL_EINVAL);
    }
    edges[0] = (struct edge){(rank + 1) % size, 0};
    edges[1] = (struct edge){(rank + size - 1) % size, 0};
    EXPECT(offer_list(REQUEST_EDGES, 0, n) == COLL_OK);
    EXPECT(offer_list(REQUEST_EDGES, 0, n) == COLL_EINVAL);
}

static void tangle(void)
{
    join();
    offer_edges(1);
    neighbour_call = (struct call){.kind = CALL_NEIGHBOR_ALLTOALLV};
    keep_scribbling();
}

/* A call of a billion slices, none of which waits for anything. */
static void idle(void)
{
    join();
    offer_edges(0);
    neighbour_call = (struct call){
        .count = CALL_BUFFER_MAX_BYTES, .root = COLL_NEIGHBORS_MAX, .kind = CALL_NEIGHBOR_ALLTOALL};
    post(0, 0, 0);
    ring();
    report(COLL_OK, 0, "");
}

static void flood(void)
{
    join();
    report(COLL_OK, 0, "");
    for (;;) {
        ring();
        close(send_request(dial(), (struct request){.kind = REQUEST_ADMIN, .verb = "status"}));
    }
}

/* Asks for descriptors, and leaves them unread, until the daemon refuses. */
static void hoard(void)
{
    for (unsigned n = 0; n < ATTEMPTS; n++) {
        int connection =
            send_request(dial(), (struct request){.kind = REQUEST_ADMIN, .verb = "status"});

        while (recv(connection, &reply, sizeof(reply), MSG_PEEK) < 0)
            continue;
        shutdown(connection, SHUT_WR);
        if (reply.code) {
            report(reply.code, n, reply.error.text);
            return;
        }
    }
    report(COLL_OK, ATTEMPTS, "");
}

/* Waits as one rank in each of many of the largest jobs. */
static void pretend(void)
{
    open_session();
    for (uint32_t key = 0; key < operand; key++)
        ask_to_join(0, RANKS_MAX, key);
    report(COLL_OK, 0, "");
}

/* Tells its session, which no other user could learn, and then waits for its group's failure. */
static void confide(void)
{
    join();
    report(COLL_OK, session_id, "");
    await_failure();
}

/* Tries every request on every likely group, in the session that the operand names or else its own.
 * Reports how many were granted. */
static void trespass(void)
{
    static const enum request_kind kinds[] = {REQUEST_ARENA,  REQUEST_EVENTS, REQUEST_JOIN,
                                              REQUEST_FAIL,   REQUEST_LEAVE,  REQUEST_EDGES,
                                              REQUEST_REORDER};
    unsigned granted = 0;

    open_session();
    session_id = operand ? operand : session_id;
    for (handle = 1; handle <= 8; handle++)
        for (size_t i = 0; i < ARRAY_LEN(kinds); i++) {
            struct request request = {.kind = kinds[i], .handle = handle};

            request.join.size = 1;
            await(send_request(dial(), request));
            granted += reply.code == COLL_OK;
        }
    report(reply.code, granted, reply.error.text);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } modes[] = {{"sparse", sparse},   {"outside", outside},   {"scribble", scribble},
                 {"flood", flood},     {"hoard", hoard},       {"pretend", pretend},
                 {"confide", confide}, {"trespass", trespass}, {"tangle", tangle},
                 {"idle", idle}};

    EXPECT(argc == 3);
    operand = strtoull(argv[2], nullptr, 10);
    for (size_t i = 0; i < ARRAY_LEN(modes); i++)
        if (strcmp(argv[1], modes[i].name) == 0) {
            modes[i].run();
            pause();
        }
    return 1;
}
