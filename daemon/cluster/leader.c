#include <stdlib.h>

#include "daemon/cluster/node.h"

static void tell_all(struct group *group, enum message_kind kind, const void *payload, size_t bytes)
{
    for (uint32_t i = 0; i < group->charter->n_parties; i++)
        if (!group->parties[i].lost)
            group_tell(group, i, kind, payload, bytes);
}

static void send_charter(struct group *group)
{
    for (uint32_t i = 0; i < group->charter->n_parties; i++)
        if (group->lead->states[i] == PARTY_INSTALLING)
            group_tell(group, i, MESSAGE_INSTALL, group->charter, charter_size(group->charter));
}

void leader_pass_verdict(struct group *group)
{
    tell_all(group, MESSAGE_VERDICT, &group->failure, sizeof(group->failure));
}

static void dissolve(struct group *group)
{
    for (uint32_t i = 0; i < group->charter->n_parties; i++)
        if (!group->parties[i].lost)
            cluster_dismiss(group->cluster, group->parties[i].vertex, group->id);
    group->lead->dissolved = true;
}

/* All have answered. One refusal calls the group off, unless some party is running it already. */
static void conclude_installation(struct group *group)
{
    if (group->lead->refused && !group->running) {
        dissolve(group);
        return;
    }
    for (uint32_t party = 0; party < group->charter->n_parties; party++)
        if (group->lead->states[party] == PARTY_REFUSED)
            losses_add(group, party);
    tell_all(group, MESSAGE_GO, nullptr, 0);
}

/* No rank starts before every party knows the group, so no frame ever comes too early. */
static void set_state(struct group *group, uint32_t party, enum party_state state)
{
    struct lead *lead = group->lead;
    enum party_state was = lead->states[party];

    if (state <= was || lead->dissolved)
        return;
    lead->states[party] = (uint8_t)state;
    if (group_party_is_host(group, party))
        lead->present += (uint32_t)((state == PARTY_PRESENT) - (was == PARTY_PRESENT));
    if (was == PARTY_INSTALLING && --lead->installing == 0)
        conclude_installation(group);
    if (!lead->installing && !lead->present)
        dissolve(group);
}

bool leader_start(struct group *group, bool successor)
{
    uint32_t n = group->charter->n_parties;

    group->lead = calloc(1, sizeof(*group->lead) + n);
    if (!group->lead)
        return false;
    group->lead->installing = n;
    group->lead->successor = successor;
    /* A group that runs here was installed everywhere. */
    for (uint32_t party = 0; party < n; party++)
        if (group->running || group->parties[party].lost)
            set_state(group, party, group->parties[party].lost ? PARTY_LEFT : PARTY_PRESENT);
    send_charter(group);
    if (group->failure.seq != NO_SEQ)
        leader_pass_verdict(group);
    return true;
}

void leader_free(struct lead *lead)
{
    if (lead) {
        audit_free(lead->audit);
        free(lead->change);
    }
    free(lead);
}

/* The first leader can still call the group off, and let the ranks meet again without the lost.
 * A successor must see it through: on some party, ranks may already be using it. */
void leader_on_loss(struct group *group, uint32_t party)
{
    if (group->lead->installing && !group->lead->successor)
        dissolve(group);
    else
        set_state(group, party, PARTY_LEFT);
}

static void on_installed(struct group *group, uint32_t party, const struct message *message)
{
    struct failure failure = failure_read(message);
    struct lead *lead = group->lead;

    if (lead->dissolved)
        return;
    if (((const struct installation *)message->payload)->running)
        group_start(group);
    if (!failure.code && !lead->installing) {
        group_tell(group, party, MESSAGE_GO, nullptr, 0);
    } else if (!failure.code) {
        set_state(group, party, PARTY_PRESENT);
    } else if (!lead->installing) {
        losses_add(group, party);
    } else if (lead->successor) {
        lead->refused = true;
        set_state(group, party, PARTY_REFUSED);
    } else {
        failure.seq = 0;
        if (failure.code != COLL_EPEER)
            group_fail(group, &failure);
        dissolve(group);
    }
}

/* A party that speaks of a failed call has missed the verdict. */
static bool repeat_verdict(struct group *group, uint32_t party, uint64_t seq)
{
    if (seq >= group->failure.seq)
        group_tell(group, party, MESSAGE_VERDICT, &group->failure, sizeof(group->failure));
    return seq >= group->failure.seq;
}

void leader_on_message(struct group *group, uint32_t party, const struct message *message)
{
    const uint64_t *seq = message->payload;

    if (message->kind == MESSAGE_INSTALLED) {
        on_installed(group, party, message);
    } else if (message->kind == MESSAGE_PRESENT) {
        losses_tell(group, party);
    } else if (message->kind == MESSAGE_LEFT) {
        if (group_party_is_host(group, party))
            set_state(group, party, PARTY_LEFT);
    } else if (message->kind == MESSAGE_TESTIMONY) {
        audit_on_statement(group, party, message);
    } else if (message->kind == MESSAGE_VIEW_READY) {
        views_on_readiness(group, party, message->payload);
    } else if (message->kind == MESSAGE_STALLED) {
        if (!repeat_verdict(group, party, *seq))
            audit_on_stalled(group, *seq);
    } else {
        struct failure failure = failure_read(message);

        if (!repeat_verdict(group, party, failure.seq))
            group_fail(group, &failure);
    }
}

void leader_tick(struct group *group)
{
    if (group->lead->dissolved) {
        dissolve(group);
        return;
    }
    if (group->lead->installing)
        send_charter(group);
    audit_tick(group);
    views_review(group, true);
}
