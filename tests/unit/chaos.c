#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/unit/chaos_world.h"

#define FAULTS_MAX 6
#define SETTLING_NS (5100 * MILLISECOND) /* just past the last deadline */

struct world world;

static jmp_buf escape;
static struct error verdict;

static struct {
    const struct fault *fault; /* that waits for its cue */
    unsigned cues_left;
    struct end *end;
} cue;

uint64_t chaos_draw(uint64_t below)
{
    return hash_mix(world.chance++, 0) % below;
}

struct node *draw_node(uint32_t set)
{
    for (uint64_t skip = chaos_draw(__builtin_popcount(set)); skip; skip--)
        set &= set - 1;
    return next_node(set, nullptr);
}

void *allocate(size_t bytes)
{
    void *memory = calloc(1, bytes);

    if (!memory)
        broken("the simulation ran out of memory");
    return memory;
}

void after(uint64_t delay_ns, void (*fire)(void *), void *context)
{
    if (!agenda_reserve(&world.agenda, world.agenda.count + 1))
        broken("the simulation ran out of memory");
    agenda_add(&world.agenda, (double)(world.now_ns + delay_ns), fire, context);
}

void note(const char *format, ...)
{
    va_list args;

    printf("%10.6f ", (double)world.now_ns / SECOND);
    va_start(args, format);
    vprintf(format, args);
    va_end(args);
    putchar('\n');
}

void broken(const char *format, ...)
{
    va_list args;

    va_start(args, format);
    vsnprintf(verdict.text, sizeof(verdict.text), format, args);
    va_end(args);
    error_set(&verdict, "at %.3f s, %s", (double)world.now_ns / SECOND, verdict.text);
    longjmp(escape, 1);
}

/* Runs events for that long, or until 'done', which may be NULL. Returns whether it was. */
static bool run(uint64_t span_ns, bool (*done)(void))
{
    uint64_t until = world.now_ns + span_ns, events = 0;

    while (world.agenda.count && world.agenda.heap[0].time <= (double)until) {
        if (done && done())
            return true;

        struct appointment next = agenda_take(&world.agenda);

        world.now_ns = (uint64_t)next.time;
        next.fire(next.context);
        if (world.links_changed)
            judge_links();
        if (++events > 5000000)
            broken("the daemons never come to rest");
    }
    world.now_ns = until;
    return done && done();
}

/* ---- The story ---- */

bool story_see(struct end *end, const struct frame *frame)
{
    unsigned kind = frame->kind == FRAME_CONTROL ? frame->control.message
                    : frame->kind == FRAME_DATA  ? CUE_DATA
                                                 : CUE_CREDIT;

    if (!cue.fault || cue.end || kind != cue.fault->cue || cue.cues_left--)
        return false;
    cue.end = end;
    return true;
}

static bool cue_has_come(void)
{
    return cue.end;
}

static void inject(const struct fault *fault)
{
    cue.fault = fault;
    cue.cues_left = fault->cues_skipped;
    cue.end = nullptr;
    if (fault->activity == ACTIVITY_NEW_JOB && world.n_jobs < JOBS - 1)
        job_start();
    else if (fault->activity != ACTIVITY_NONE)
        comms_release(fault->activity);
    /* Some messages come only once an earlier fault has been noticed. */
    if (!run(fault->cue < CUE_DATA ? 4500 * MILLISECOND : chaos_draw(SECOND), cue_has_come)) {
        struct node *node = draw_node(world.config->members);

        cue.end = &node->ends[draw_node(world.config->neighbours[node->index])->index];
    }
    fault_strike(fault, chaos_draw(2) ? cue.end : cue.end->far);
    judge_links();
    run(fault->pause_ns, nullptr);
}

static bool is_calm(void)
{
    return world.now_ns - world.disturbed_ns >= SETTLING_NS;
}

static bool ranks_have_ended(void)
{
    return !rank_draw(nullptr);
}

static bool nothing_is_left(void)
{
    return !judge_leftovers();
}

/* For conditions that take too long to ask after every event. */
static bool run_until(uint64_t span_ns, bool (*done)(void))
{
    for (uint64_t until = world.now_ns + span_ns; !done() && world.now_ns < until;)
        run(100 * MILLISECOND, nullptr);
    return done();
}

static void heal(void)
{
    run_until(60 * SECOND, is_calm);
    comms_release(ACTIVITY_CALLS);
    run(chaos_draw(SECOND), nullptr);
    faults_heal();
    judge_links();
    run_until(60 * SECOND, is_calm);
    TRACE("the last calls");
    comms_release(ACTIVITY_CALLS);
    world.ending = true;
    job_start();
    if (!run_until(30 * SECOND, ranks_have_ended)) {
        const struct rank *rank = rank_draw(nullptr);

        broken("a rank on n%u waits for ever, for %s", rank->node->index,
               rank->joining ? "a group" : "a call");
    }
    if (!run_until(15 * SECOND, nothing_is_left))
        broken("all ranks have ended, but %s", judge_leftovers());
}

static void begin(uint64_t seed, bool traced)
{
    static const uint64_t latencies_us[] = {10, 100, 1000};

    agenda_clear(&world.agenda);
    memset(&world, 0, sizeof(world));
    memset(&cue, 0, sizeof(cue));
    faults_forget();
    world.chance = hash_mix(seed, 1);
    world.now_ns = 10 * SECOND;
    world.traced = traced;
    world.latency_ns = latencies_us[chaos_draw(ARRAY_LEN(latencies_us))] * MICROSECOND;
    /* Only chunks that are not urgent take transit credit, and only large ones use it up. */
    world.chunk_bytes = chaos_draw(8) ? 64 : chaos_draw(16) ? 8 * KIB : 128 * KIB;
    world.sends_in_place = chaos_draw(2);
    list_init(&world.comms);
    links_init();
    config_draw(world.config = world.configs);
    world.ranked = node_bit(draw_node(world.config->hosts));
    EACH_NODE (node, world.config->hosts)
        world.ranked |= chaos_draw(4) ? node_bit(node) : 0;
    EACH_NODE (node, world.config->members)
        node_start(node);
    judge_disturbance(false);
    run(chaos_draw(4) ? 300 * MILLISECOND : 0, nullptr);
    job_start();
    run(chaos_draw(4) ? 300 * MILLISECOND : 0, nullptr);
}

static void end(void)
{
    EACH_NODE (node, ALL_NODES)
        node_kill(node, true);
    LIST_EACH (comm, &world.comms, struct comm, in_world)
        free(comm);
    for (struct config *config = world.configs; config <= world.config; config++)
        fabric_free(config->fabric);
    agenda_clear(&world.agenda);
}

static void tell_story(const struct fault *faults, unsigned n_faults)
{
    struct fault drawn[FAULTS_MAX];
    unsigned n = n_faults ? n_faults : 1 + (unsigned)chaos_draw(FAULTS_MAX);

    for (unsigned i = 0; i < n; i++) {
        drawn[i] = n_faults ? faults[i] : fault_draw();
        inject(&drawn[i]);
    }
    cue.fault = nullptr;
    heal();
}

const char *chaos_run(uint64_t seed, const struct fault *faults, unsigned n_faults, bool traced)
{
    /* A run that breaks a promise is left as it is, in the middle of a callback. */
    if (setjmp(escape))
        return verdict.text;
    begin(seed, traced);
    tell_story(faults, n_faults);
    end();
    return nullptr;
}
