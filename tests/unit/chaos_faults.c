#include "tests/unit/chaos_world.h"

/* A fault that has struck. */
static struct damage {
    struct fault fault;
    struct node *node;
    struct rank *rank;
    uint32_t side, other_side; /* the links between these sets are hit */
    bool repaired;
} damages[16];
static unsigned n_damages;

static uint64_t draw_span(void)
{
    static const uint64_t longest_ms[] = {1, 30, 1000, 2000, 5000, 8000};

    return chaos_draw(longest_ms[chaos_draw(ARRAY_LEN(longest_ms))] * MILLISECOND);
}

struct fault fault_draw(void)
{
    static const unsigned cues[] = {MESSAGE_LINK_REPORTS, MESSAGE_WAITING,   MESSAGE_FORM,
                                    MESSAGE_INSTALL,      MESSAGE_INSTALLED, MESSAGE_GO,
                                    MESSAGE_FAIL,         MESSAGE_VERDICT,   MESSAGE_LEFT,
                                    MESSAGE_CLOSE,        MESSAGE_VIEW,      MESSAGE_VIEW_READY,
                                    MESSAGE_TESTIMONY};
    struct fault fault = {.kind = chaos_draw(4) ? chaos_draw(FAULT_KINDS)
                                                : chaos_draw(FAULT_SILENCE + 1)};

    fault.activity = chaos_draw(2) ? ACTIVITY_CALLS : chaos_draw(ACTIVITY_NONE + 1);
    fault.cue = chaos_draw(4) ? CUE_DATA : CUE_CREDIT;
    if (fault.activity != ACTIVITY_CALLS || !chaos_draw(4))
        fault.cue = cues[chaos_draw(ARRAY_LEN(cues))];
    fault.cues_skipped = chaos_draw(1 << chaos_draw(fault.cue == CUE_DATA ? 8 : 4));
    /* Parties are given up after 3 to 4 s, so there some are and some are not. */
    fault.lasts_ns = !chaos_draw(5)  ? UNTIL_HEALED
                     : chaos_draw(4) ? draw_span()
                                     : 2800 * MILLISECOND + chaos_draw(1600 * MILLISECOND);
    if (fault.kind == FAULT_STOP && !chaos_draw(3))
        fault.lasts_ns = 2 * SECOND;
    fault.pause_ns = draw_span();
    return fault;
}

static void change_links(const struct damage *damage, int by)
{
    EACH_NODE (node, damage->side)
        EACH_NODE (peer, damage->other_side) {
            struct end *end = &node->ends[peer->index];

            if (damage->fault.kind != FAULT_CUT) {
                end->far->silences = end->silences += by;
            } else {
                end->far->cuts = end->cuts += by;
                if (by > 0)
                    link_break(end);
            }
        }
    EACH_NODE (node, damage->side | damage->other_side)
        links_resume(node);
    world.links_changed = true;
}

static void repair(void *context)
{
    struct damage *damage = context;

    if (damage->repaired)
        return;
    damage->repaired = true;
    TRACE("REPAIR of fault %td", damage - damages);
    judge_disturbance(false);
    if (damage->side) {
        change_links(damage, -1);
    } else if (damage->rank) {
        damage->rank->delays--;
        node_stir(damage->rank->node);
    } else if (damage->fault.kind == FAULT_NO_MEMORY) {
        damage->node->is_short_of_memory = false;
    } else if (damage->fault.kind == FAULT_STOP) {
        node_continue(damage->node);
    } else {
        node_update(damage->node);
    }
}

static void update(void *node)
{
    judge_disturbance(false);
    node_update(node);
}

static void reconfigure(uint64_t spread_ns)
{
    if (world.config == &world.configs[CONFIGS - 1])
        return;
    if (!chaos_draw(8) && __builtin_popcount(world.ranked) > 1) {
        world.retired |= node_bit(draw_node(world.ranked));
        world.ranked &= ~world.retired;
    }
    config_draw(world.config + 1);
    world.config++;
    EACH_NODE (node, world.config->members | world.config[-1].members)
        after(chaos_draw(spread_ns + 1), update, node);
}

static void spoil_a_call(const struct rank *rank)
{
    struct comm *comm = rank && rank->seat ? rank->seat->host->comm : nullptr;

    if (comm && comm->size > 1 && comm->odd_seq == NO_SEQ) {
        comm->odd_seq = comm->limit;
        comms_release(ACTIVITY_CALLS);
    }
}

/* Returns whether there is something to repair. */
static bool do_damage(struct damage *damage, const struct end *end)
{
    enum fault_kind kind = damage->fault.kind;
    struct rank *rank = rank_draw(end->node);

    if (kind <= FAULT_SPLIT) {
        uint32_t far = node_bit(end->far->node);

        damage->side =
            node_bit(end->node) | (kind == FAULT_SPLIT ? chaos_draw(ALL_NODES) & ~far : 0);
        damage->other_side = kind < FAULT_ISOLATE ? far : ALL_NODES & ~damage->side;
        change_links(damage, 1);
    } else if (kind == FAULT_KILL || kind == FAULT_CRASH) {
        node_kill(end->node, kind == FAULT_CRASH);
    } else if (kind == FAULT_STOP) {
        node_stop(end->node);
    } else if (kind == FAULT_LATE_RANK && rank) {
        (damage->rank = rank)->delays++;
    } else if (kind == FAULT_KILL_RANK && rank && node_runs(rank->node)) {
        rank_exit(rank);
    } else if (kind == FAULT_MISMATCH) {
        spoil_a_call(rank);
    } else if (kind == FAULT_NO_MEMORY) {
        end->node->is_short_of_memory = true;
    } else if (kind == FAULT_RECONFIGURE) {
        reconfigure(min_u64(damage->fault.lasts_ns, 2 * SECOND));
    }
    return kind <= FAULT_STOP || kind == FAULT_NO_MEMORY || damage->rank;
}

void fault_strike(const struct fault *fault, struct end *end)
{
    static const char *const names[FAULT_KINDS] = {
        "cut",  "silence",   "isolate",   "split",    "kill",      "crash",
        "stop", "kill rank", "late rank", "mismatch", "no memory", "reconfigure"};
    struct damage *damage = &damages[n_damages++];

    TRACE("FAULT %td: %s at n%u, toward n%u", damage - damages, names[fault->kind],
          end->node->index, end->far->node->index);
    judge_disturbance(fault->kind == FAULT_KILL_RANK);
    *damage = (struct damage){.fault = *fault, .node = end->node};
    damage->repaired = !do_damage(damage, end);
    if (fault->lasts_ns != UNTIL_HEALED)
        after(fault->lasts_ns, repair, damage);
}

void faults_heal(void)
{
    for (unsigned i = 0; i < n_damages; i++)
        repair(&damages[i]);
}

void faults_forget(void)
{
    n_damages = 0;
}
