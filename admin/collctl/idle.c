/* Draining nodes, and telling when no job needs them any more. */
#include <unistd.h>

#include "admin/collctl/answer.h"
#include "admin/collctl/change.h"
#include "libcoll/core/clock.h"

#define POLL_US 250000
/* How long a node that had ranks may be out of reach before the wait for it ends. */
#define AWAY_NS (10 * SECOND)

enum status change_drain(struct change *change, const struct names *nodes, bool drained)
{
    const struct record *now = change->record;
    struct record fields = {.config = now->config, .previous = now->previous};
    enum status status;

    for (uint32_t i = 0; i < now->drained.count; i++)
        if (drained || names_find(nodes, now->drained.items[i]) == NO_NAME)
            names_add(&fields.drained, now->drained.items[i]);
    for (uint32_t i = 0; drained && i < nodes->count; i++)
        names_add(&fields.drained, nodes->items[i]);
    if (fields.drained.count == now->drained.count)
        status = change_survey(change, "standing");
    else if ((status = change_claim(change, false)) == STATUS_OK)
        status = change_commit(change, drained ? "drain" : "resume", &fields);
    names_clear(&fields.drained);
    return status;
}

static bool is_partner(const struct change *change, const char *node)
{
    EACH_OF (answer, change->survey, "answers")
        if (json_object_get(json_object_get(answer, "partners"), node))
            return true;
    return false;
}

struct error change_work_of(const struct change *change, const char *node, const json_t *answer)
{
    long long ranks = number_of(answer, "ranks");
    struct error work = {""};

    if (ranks)
        error_set(&work, "has %lld rank%s", ranks, plural(ranks));
    else if (number_of(answer, "groups"))
        error_set(&work, "has a part in a communicator that other nodes hold");
    else if (!answer && is_partner(change, node))
        error_set(&work, "has ranks of a running job, though it is out of reach");
    return work;
}

struct vigil {
    const struct names *nodes;
    json_t *busy; /* by node: whether it had work when it last answered */

    /* By the latest survey; each is empty if there is none. */
    struct error work;
    struct error away, resumed; /* a node's name; the first is one of the busy */
};

static void note_work(struct vigil *vigil, const char *node, struct error work)
{
    if (*work.text)
        error_set(&vigil->work, "%s%s%s %s", vigil->work.text, *vigil->work.text ? ", " : "", node,
                  work.text);
}

static void take_stock(const struct change *change, struct vigil *vigil)
{
    long long aggregating = 0;
    bool routers = false;

    vigil->work = vigil->away = (struct error){""};
    EACH_OF (answer, change->survey, "answers") {
        const char *node = string_of(answer, "node");
        struct error work = change_work_of(change, node, answer);

        aggregating += number_of(answer, "aggregating");
        if (flag_of(answer, "alone") ||
            (names_find(vigil->nodes, node) != NO_NAME && !flag_of(answer, "is_drained")))
            vigil->resumed = text_of(answer, "node");
        if (names_find(vigil->nodes, node) == NO_NAME)
            continue;
        note_work(vigil, node, work);
        json_object_set_new(vigil->busy, node, json_boolean(*work.text));
    }
    EACH_OF (silent, change->survey, "silent") {
        const char *node = json_string_value(silent);

        if (names_find(vigil->nodes, node) != NO_NAME)
            note_work(vigil, node, change_work_of(change, node, nullptr));
        if (flag_of(vigil->busy, node))
            vigil->away = printable(node);
    }
    for (uint32_t i = 0; i < vigil->nodes->count; i++)
        routers |= fabric_find(change->fabric, vigil->nodes->items[i]) >= change->fabric->n_hosts;
    if (routers && aggregating && !*vigil->work.text)
        error_set(&vigil->work, "calls are still using the routers");
}

static enum status keep_vigil(struct change *change, struct vigil *vigil, double seconds)
{
    struct error shown = {""};

    for (uint64_t start = clock_ns(), quiet_since = 0;; usleep(POLL_US)) {
        if (change_survey(change, "standing") != STATUS_OK)
            return STATUS_PROBLEM;
        take_stock(change, vigil);

        uint64_t now = clock_ns();
        bool working = *vigil->work.text, late = (double)(now - start) > seconds * SECOND;

        if (working || !quiet_since)
            quiet_since = now;
        if (*vigil->resumed.text)
            return complain(STATUS_PROBLEM,
                            "another change has resumed or removed %s; see collctl config",
                            vigil->resumed.text);
        if (working && late)
            return complain(STATUS_PROBLEM, "gave up after %g s: %s; see collctl jobs", seconds,
                            vigil->work.text);
        if (*vigil->away.text && (late || now - quiet_since > AWAY_NS))
            return complain(STATUS_PROBLEM,
                            "%s went out of reach while it had ranks; see collctl status",
                            vigil->away.text);
        /* While another change renews the links, a busy node may only seem to be away. */
        if (!working && !*vigil->away.text &&
            (!count_of(change->survey, "silent") || now - quiet_since > SETTLE_NS))
            return STATUS_OK;
        if (working && now - start > SETTLE_NS && strcmp(vigil->work.text, shown.text) != 0) {
            shown = vigil->work;
            print_complaint("waiting: %s; see collctl jobs", shown.text);
        }
    }
}

enum status change_await_idle(struct change *change, const struct names *nodes, double seconds)
{
    struct vigil vigil = {.nodes = nodes, .busy = json_object()};
    enum status status = keep_vigil(change, &vigil, seconds);

    json_decref(vigil.busy);
    return status;
}
