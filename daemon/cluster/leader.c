#include <stdlib.h>

#include "daemon/cluster/node.h"

/* Tells the parties that are in 'state'. */
static void tell(struct group *group, enum party_state state, enum message_kind kind,
                 const void *payload, size_t bytes)
{
    for (uint32_t i = 0; i < group->charter->n_parties; i++)
        if (group->lead->states[i] == state)
            cluster_send(group->cluster, group->charter->parties[i].vertex, kind, group->id,
                         payload, bytes);
}

static void tell_all(struct group *group, enum message_kind kind, const void *payload, size_t bytes)
{
    for (enum party_state state = PARTY_INSTALLING; state <= PARTY_LEFT; state++)
        tell(group, state, kind, payload, bytes);
}

static void send_charter(struct group *group)
{
    const struct charter *charter = group->charter;

    tell(group, PARTY_INSTALLING, MESSAGE_INSTALL, charter,
         charter_size(charter->size, charter->n_parties));
}

bool leader_start(struct group *group)
{
    group->lead = calloc(1, sizeof(*group->lead) + group->charter->n_parties);
    if (!group->lead)
        return false;
    group->lead->installing = group->charter->n_parties;
    send_charter(group);
    return true;
}

void leader_pass_verdict(struct group *group)
{
    tell_all(group, MESSAGE_VERDICT, &group->failure, sizeof(group->failure));
}

static void dissolve(struct group *group)
{
    if (!group->lead->dissolved)
        tell_all(group, MESSAGE_CLOSE, NULL, 0);
    group->lead->dissolved = true;
}

/* No rank starts before every party knows the group, so no frame ever comes too early. */
static void on_installed(struct group *group, uint32_t party, const struct message *message)
{
    struct lead *lead = group->lead;
    struct failure failure = failure_read(message);

    if (lead->dissolved)
        return;
    if (!lead->installing) {
        cluster_send(group->cluster, message->from, MESSAGE_GO, group->id, NULL, 0);
    } else if (failure.code) {
        failure.seq = 0;
        if (failure.code != COLL_EPEER)
            group_fail(group, &failure);
        dissolve(group);
    } else if (lead->states[party] == PARTY_INSTALLING) {
        lead->states[party] = PARTY_PRESENT;
        lead->present += group_party_is_host(group, party);
        if (--lead->installing == 0)
            tell_all(group, MESSAGE_GO, NULL, 0);
    }
}

static void on_left(struct group *group, uint32_t party)
{
    struct lead *lead = group->lead;

    if (lead->states[party] != PARTY_PRESENT || !group_party_is_host(group, party))
        return;
    lead->states[party] = PARTY_LEFT;
    if (--lead->present == 0)
        dissolve(group);
}

/* A party that speaks of a failed call has missed the verdict. */
static bool repeat_verdict(struct group *group, uint32_t to, uint64_t seq)
{
    if (seq >= group->failure.seq)
        cluster_send(group->cluster, to, MESSAGE_VERDICT, group->id, &group->failure,
                     sizeof(group->failure));
    return seq >= group->failure.seq;
}

void leader_on_message(struct group *group, const struct message *message)
{
    uint32_t party = group_party(group, message->from);
    const uint64_t *seq = message->payload;

    if (party == NO_VERTEX)
        return;
    if (message->kind == MESSAGE_INSTALLED) {
        on_installed(group, party, message);
    } else if (message->kind == MESSAGE_LEFT) {
        on_left(group, party);
    } else if (message->kind == MESSAGE_TESTIMONY) {
        audit_on_statement(group, party, message);
    } else if (message->kind == MESSAGE_STALLED) {
        if (!repeat_verdict(group, message->from, *seq))
            audit_on_stalled(group, *seq);
    } else {
        struct failure failure = failure_read(message);

        if (!repeat_verdict(group, message->from, failure.seq))
            group_fail(group, &failure);
    }
}

void leader_tick(struct group *group)
{
    struct lead *lead = group->lead;

    for (uint32_t i = 0; i < group->charter->n_parties; i++) {
        if (!cluster_has_lost(group->cluster, &group->charter->parties[i], group->formed_ns))
            continue;
        if (lead->installing)
            dissolve(group);
        else
            on_left(group, i);
    }
    if (lead->installing && !lead->dissolved)
        send_charter(group);
    audit_tick(group);
}
