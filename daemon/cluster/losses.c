/* Giving parties up. A daemon does so when it has not reached one for a while, and the other side
 * may see things differently. Two rules bring them back in step:
 *
 * - A daemon that has given a party up, or does not know the group, answers it with CLOSE, and is
 *   then given up in turn.
 * - Whom the leader has given up, so do its followers.
 *
 * Any message is lost only with a change of link state. So after each such change, and at no other
 * time, the leader and its followers call on each other. */
#include <stdlib.h>

#include "daemon/cluster/node.h"

static void fail_for_loss(struct group *group, uint32_t party)
{
    uint32_t vertex = group->parties[party].vertex, rank = 0;
    const char *name = cluster_name(group->cluster, vertex);
    struct failure failure = {.seq = NO_SEQ, .code = COLL_EPEER};

    if (!group_party_is_host(group, party)) {
        /* A router matters only to the calls that go through it. */
        failure.seq = group->flow ? flow_oldest_with(group->flow, vertex) : NO_SEQ;
        error_set(&failure.error,
                  "router %s, which was aggregating the call, died, restarted or cannot be reached",
                  name);
    } else if (group->host) {
        while (rank + 1 < group->charter->size && charter_party_of(group->charter)[rank] != party)
            rank++;
        failure.seq = group_attendance(group).oldest;
        error_set(&failure.error,
                  "rank %u is lost: its node %s died, restarted its daemon or cannot be reached",
                  rank, name);
    }
    group_fail(group, &failure);
}

static void follow_next_leader(struct group *group)
{
    while (group->leader < group->charter->n_hosts && group->parties[group->leader].lost)
        group->leader++;
    if (group->leader >= group->charter->n_hosts)
        group->leader = NO_PARTY;
    group->leader_fails_from = NO_SEQ;
}

void losses_add(struct group *group, uint32_t party)
{
    if (party == group->self || group->parties[party].lost)
        return;
    group->parties[party].lost = true;
    group->roll_call_due = true;
    cluster_dismiss(group->cluster, group->parties[party].vertex, group->id);
    if (party == group->leader)
        follow_next_leader(group);
    if (group->lead)
        leader_on_loss(group, party);
    fail_for_loss(group, party);
}

void losses_tell(struct group *group, uint32_t only)
{
    uint32_t n = 0, *lost = calloc(group->charter->n_parties + 1, sizeof(*lost));

    if (!lost)
        return;
    for (uint32_t party = 0; party < group->charter->n_parties; party++)
        if (group->parties[party].lost)
            lost[n++] = party;
    for (uint32_t party = 0; party < group->charter->n_parties; party++)
        if (only == NO_PARTY ? !group->parties[party].lost : party == only && n)
            group_tell(group, party, MESSAGE_LOSSES, lost, n * sizeof(*lost));
    free(lost);
}

void losses_on_list(struct group *group, const struct message *message)
{
    const uint32_t *lost = message->payload;

    for (size_t i = 0; i < message->bytes / sizeof(*lost); i++)
        if (lost[i] < group->charter->n_parties)
            losses_add(group, lost[i]);
}

static void call_roll(struct group *group)
{
    if (group->lead)
        losses_tell(group, NO_PARTY);
    else
        group_tell_leader(group, MESSAGE_PRESENT, nullptr, 0);
    group->roll_call_due = false;
}

void losses_tick(struct group *group)
{
    for (uint32_t i = 0; i < group->charter->n_parties; i++) {
        const struct standing *party = &group->parties[i];

        if (cluster_has_lost(group->cluster, party->vertex, group->charter->parties[i].incarnation,
                             group->formed_ns))
            losses_add(group, i);
        if (party->lost && !group_party_is_host(group, i))
            fail_for_loss(group, i);
    }
    if (group->leader == group->self && !group->lead)
        leader_start(group, true);
    /* Until the group runs, the charter and its answers are repeated anyway. */
    if (group->running && group->roll_call_due)
        call_roll(group);
}
