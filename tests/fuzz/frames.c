/* The wire protocol behind the handshake. Three daemons run a job's calls, while the input changes,
 * forges, repeats and drops their control messages and engine frames. Whoever can do that can spoil
 * the job, so all that is demanded is that no daemon crashes, leaks or hangs. */
#include <stdlib.h>
#include <string.h>

#include "daemon/cluster/messages.h"
#include "tests/fuzz/support/job.h"
#include "tests/fuzz/support/world.h"

#define STEPS_MAX 64
#define REMEMBERED 64

static struct fuzz_job job;
static struct letter past[REMEMBERED];
static unsigned n_past;

static void resize(struct letter *letter, uint32_t old, uint32_t length)
{
    letter->frame.length = length;

    void *payload = realloc(letter->payload, length + 1);

    DEMAND(payload);
    letter->payload = payload;
    if (length > old)
        memset(letter->payload + old, 0, length - old);
}

/* Overwrites up to three fields, within what the layers below let through. */
static void spoil(struct letter *letter, struct input *input)
{
    for (unsigned n = input_byte(input) % 4; n; n--) {
        uint8_t form = input_byte(input);
        size_t width = (size_t)1 << form % 4, at = input_byte(input) * width;
        uint64_t value = input_number(input);
        uint32_t length = letter->frame.length;

        if (form & 4)
            memcpy((char *)&letter->frame + at % sizeof(letter->frame), &value, width);
        else if (at + width <= length)
            memcpy(letter->payload + at, &value, width);
        if (letter->frame.length != length)
            resize(letter, length, letter->frame.length % (256 * KIB));
    }
    if (letter->frame.kind < FRAME_CONTROL || letter->frame.kind >= FRAME_KINDS)
        letter->frame.kind = FRAME_CONTROL;
}

static void remember(const struct letter *letter)
{
    struct letter *place = &past[n_past++ % REMEMBERED];

    free(place->payload);
    *place = *letter;
}

static void deliver(unsigned frames)
{
    for (struct letter letter; frames-- && world_take(&letter); remember(&letter))
        world_deliver(&letter, true);
}

static void do_deliver(struct input *input)
{
    deliver(input_byte(input));
}

static void do_call(struct input *input)
{
    struct call call = job_draw_call(&job, input);

    job_post(&job, &call);
    job_ring(&job);
}

static void do_spoil(struct input *input)
{
    struct letter letter;

    if (!world_take(&letter))
        return;
    spoil(&letter, input);
    world_deliver(&letter, true);
    remember(&letter);
}

static void do_lose(struct input *input)
{
    struct letter letter;

    if (!world_take(&letter))
        return;
    if (input_byte(input) % 2)
        world_deliver(&letter, false);
    remember(&letter);
}

static struct letter *recall(struct input *input)
{
    return &past[(n_past - 1 - input_byte(input) % min_u64(n_past, REMEMBERED)) % REMEMBERED];
}

static void do_repeat(struct input *input)
{
    struct letter *letter = recall(input);

    spoil(letter, input);
    world_deliver(letter, true);
}

/* Any control message, about the same group and between the same daemons as an earlier frame. */
static void do_forge(struct input *input)
{
    struct letter letter = *recall(input);

    letter.frame.kind = FRAME_CONTROL;
    letter.frame.control.message = input_byte(input) % (MESSAGE_KINDS + 1);
    letter.payload = nullptr;
    resize(&letter, 0, input_byte(input) * 4);
    input_read(input, letter.payload, min_u64(input_byte(input), letter.frame.length));
    world_deliver(&letter, true);
    remember(&letter);
}

static void do_tick(struct input *input)
{
    for (unsigned n = input_byte(input) % 16; n--; deliver(n ? 64 : 0))
        world_tick();
}

static void do_link(struct input *input)
{
    uint8_t choice = input_byte(input);

    world_set_link(choice / 2 % WORLD_NODES, (choice / 2 + 1) % WORLD_NODES, choice % 2);
}

static void do_exit(struct input *input)
{
    rank_exit(&job.ranks[input_byte(input) % job.size]);
}

static void do_join(struct input *input)
{
    job_join(&job, input_byte(input) % 4);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    /* In the order of seeds.py. */
    static void (*const steps[])(struct input *input) = {do_deliver, do_call,  do_spoil, do_lose,
                                                         do_repeat,  do_forge, do_tick,  do_link,
                                                         do_exit,    do_join};
    struct input input = {data, size};

    world_open(input_byte(&input));
    job_open(&job, 1000, "0102");
    job_join(&job, 1);
    deliver(UINT8_MAX);
    DEMAND(job_admitted(&job));
    for (unsigned n = 0; input.left && n < STEPS_MAX; n++)
        steps[input_byte(&input) % ARRAY_LEN(steps)](&input);
    world_settle();
    job_close(&job);
    world_settle();
    world_close();
    for (struct letter *letter = past; letter < past + REMEMBERED; letter++)
        free(letter->payload);
    memset(past, 0, sizeof(past));
    n_past = 0;
    return 0;
}
