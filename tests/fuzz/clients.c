/* The client and admin protocols. One user sends any request, and scribbles on its boards and block
 * tables. Another user's job, under the same key, must still get the right sum afterwards, and the
 * first must never be given anything of it. */
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/fuzz/support/job.h"
#include "tests/fuzz/support/system.h"
#include "tests/fuzz/support/world.h"

#define STEPS_MAX 64
#define OPEN_MAX_CONNECTIONS 4
#define SUMMED 1500

static struct fuzz_job rogue, bystander;
static int connections[OPEN_MAX_CONNECTIONS];
static unsigned n_asked;

static struct rank *draw_rank(struct input *input)
{
    return &rogue.ranks[input_byte(input) % rogue.size];
}

static bool is_bystanders(int fd)
{
    struct stat given, theirs;

    DEMAND(fstat(fd, &given) == 0);
    for (struct rank *rank = bystander.ranks; rank < bystander.ranks + bystander.size; rank++)
        if (fstat(rank->arena.fd, &theirs) == 0 && given.st_ino == theirs.st_ino)
            return true;
    return false;
}

static void read_and_close(int *connection)
{
    struct reply reply;
    int fd = -1;

    if (*connection >= 0 && message_receive(*connection, &reply, sizeof(reply), &fd) > 0) {
        if (reply.code)
            demand_sentence(&reply.error);
        /* Nothing of the daemon's memory follows the sentence. */
        for (size_t i = strnlen(reply.error.text, ERROR_TEXT_MAX); i < ERROR_TEXT_MAX; i++)
            DEMAND(!reply.error.text[i]);
    }
    if (fd >= 0) {
        DEMAND(!is_bystanders(fd));
        close(fd);
    }
    if (*connection >= 0)
        close(*connection);
    *connection = -1;
}

/* Sessions and handles cannot be guessed by mutation, so the input picks among the real ones. */
static void do_request(struct input *input)
{
    const struct rank *rank = draw_rank(input), *victim = &bystander.ranks[rank->node > 0];
    uint8_t form = input_byte(input);
    struct request request = {PROTOCOL_VERSION + (form == UINT8_MAX), input_byte(input),
                              form & 1 ? victim->id : rank->id,
                              .handle = form & 2 ? victim->handle : rank->handle * !(form & 4)};
    size_t size = form & 8 ? input_byte(input) % sizeof(request) : sizeof(request);

    input_read(input, request.verb,
               min_u64(input_byte(input), sizeof(request) - offsetof(struct request, verb)));
    if (form & 16) {
        rank_tell(rank, &request, size);
        return;
    }

    int *connection = &connections[n_asked++ % OPEN_MAX_CONNECTIONS];

    read_and_close(connection);
    *connection = rank_ask(rank, &request, size);
}

static void do_post(struct input *input)
{
    struct call call = job_draw_call(&rogue, input);

    job_post(&rogue, &call);
}

static void do_ring(struct input *input)
{
    job_ring(&rogue);
    world_run(input_byte(input));
}

static void overwrite(void *start, size_t bytes, struct input *input)
{
    size_t width = (size_t)1 << input_byte(input) % 4, at = input_byte(input) * width % bytes;
    uint64_t value = input_number(input);

    memcpy((char *)start + at, &value, width);
}

/* On one rank's latest slot, or alike on all, since a call starts only if they agree. */
static void do_scribble_slot(struct input *input)
{
    unsigned ranks = input_byte(input);
    struct input same = *input;

    for (uint32_t i = 0; i < rogue.size; i++) {
        if (!(ranks >> i & 1) || !rogue.ranks[i].board)
            continue;
        *input = same;
        overwrite(&rogue.ranks[i].seat->slots[(rogue.seq - 1) % BOARD_SLOTS], sizeof(struct slot),
                  input);
    }
}

static void do_scribble_board(struct input *input)
{
    struct rank *rank = draw_rank(input);

    if (rank->board && input_byte(input) % 2)
        overwrite(rank->board, sizeof(struct board), input);
    else if (rank->board)
        overwrite(rank->seat, offsetof(struct seat, slots), input);
}

static void do_scribble_table(struct input *input)
{
    overwrite(arena_at(&draw_rank(input)->arena, JOB_TABLE, 0),
              sizeof(struct block) * JOB_RANKS_MAX * 2, input);
}

static void do_tick(struct input *input)
{
    for (unsigned n = input_byte(input) % 4; n--; world_run(64))
        world_tick();
}

static void do_exit(struct input *input)
{
    rank_exit(draw_rank(input));
}

static void do_join(struct input *input)
{
    job_join(&rogue, input_byte(input) % 4);
}

static int32_t *numbers_at(struct rank *rank, uint64_t offset)
{
    return (int32_t *)arena_at(&rank->arena, offset, SUMMED * sizeof(int32_t));
}

static void demand_bystanders_sum(void)
{
    struct rank *a = &bystander.ranks[0], *b = &bystander.ranks[1];

    for (int32_t i = 0; i < SUMMED; i++) {
        numbers_at(a, JOB_IN)[i] = i;
        numbers_at(b, JOB_IN)[i] = 7 * i;
    }
    job_post(
        &bystander,
        &(struct call){.count = SUMMED, .kind = CALL_ALLREDUCE, .type = COLL_I32, .op = COLL_SUM});
    job_ring(&bystander);
    for (unsigned tries = 0; tries < 1000 && !(a->board->finished && b->board->finished); tries++)
        world_run(8);
    DEMAND(a->board->fails_from == NO_CALL && b->board->fails_from == NO_CALL);
    for (int32_t i = 0; i < SUMMED; i++)
        DEMAND(numbers_at(a, JOB_OUT)[i] == 8 * i && numbers_at(b, JOB_OUT)[i] == 8 * i);
}

static void demand_no_stale_data(struct rank *rank)
{
    off_t at = 0;
    char stale[32];

    memset(stale, STALE_BYTE, sizeof(stale));
    for (off_t start; (start = lseek(rank->arena.fd, at, SEEK_DATA)) >= 0;) {
        at = lseek(rank->arena.fd, start, SEEK_HOLE);

        const char *data = arena_at(&rank->arena, start, at - start);

        DEMAND(!data || !memmem(data, at - start, stale, sizeof(stale)));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const placements[] = {"0102", "000", "01", "0011"};
    /* In the order of seeds.py. */
    static void (*const steps[])(struct input *input) = {
        do_request,        do_post, do_ring, do_scribble_slot, do_scribble_board,
        do_scribble_table, do_tick, do_exit, do_join};
    struct input input = {data, size};

    memset(connections, -1, sizeof(connections));
    n_asked = 0;
    world_open(input_byte(&input));
    job_open(&rogue, 54321, placements[input_byte(&input) % ARRAY_LEN(placements)]);
    job_open(&bystander, 54322, "02");
    job_join(&rogue, 1);
    job_join(&bystander, 1);
    world_settle();
    DEMAND(job_admitted(&rogue) && job_admitted(&bystander));
    for (unsigned n = 0; input.left && n < STEPS_MAX; n++)
        steps[input_byte(&input) % ARRAY_LEN(steps)](&input);
    demand_bystanders_sum();
    for (uint32_t i = 0; i < rogue.size; i++)
        demand_no_stale_data(&rogue.ranks[i]);
    for (unsigned i = 0; i < OPEN_MAX_CONNECTIONS; i++)
        read_and_close(&connections[i]);
    job_close(&rogue);
    job_close(&bystander);
    world_settle();
    world_close();
    return 0;
}
