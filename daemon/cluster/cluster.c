#include <sodium.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/cluster/node.h"

#define TRIM_TICKS 8

/* ---- Messages ---- */

static struct packet *wrap(struct cluster *cluster, uint32_t to, enum message_kind kind,
                           uint64_t group, const void *payload, size_t bytes)
{
    struct frame frame = {.kind = FRAME_CONTROL,
                          .length = (uint32_t)bytes,
                          .from = cluster_self(cluster),
                          .to = to,
                          .group = group,
                          .control.message = kind};

    if (bytes > FRAME_PAYLOAD_MAX || to == NO_VERTEX)
        return nullptr;

    struct parcel *parcel = parcel_new(&cluster->pool, &frame);

    cluster->transit.lost_frames |= !parcel;
    if (parcel && bytes)
        memcpy(parcel->payload, payload, bytes);
    return parcel ? &parcel->packet : nullptr;
}

void cluster_send(struct cluster *cluster, uint32_t to, enum message_kind kind, uint64_t group,
                  const void *payload, size_t bytes)
{
    struct packet *packet = wrap(cluster, to, kind, group, payload, bytes);

    if (packet && to == cluster_self(cluster))
        packet_push(&cluster->loopback, packet);
    else if (packet)
        transit_send(&cluster->transit, packet);
}

/* Reports go straight to the neighbour: routes are made from them. */
static void send_reports(void *context, uint32_t peer, const void *batch, size_t bytes)
{
    struct cluster *cluster = context;
    struct packet *packet = wrap(cluster, peer, MESSAGE_LINK_REPORTS, 0, batch, bytes);

    if (packet)
        cluster->config.send(cluster->config.context, peer, packet);
}

static const size_t shortest[MESSAGE_KINDS] = {
    [MESSAGE_WAITING] = sizeof(struct waiting),
    [MESSAGE_OBJECTION] = sizeof(struct notice),
    [MESSAGE_MISSING] = sizeof(struct notice),
    [MESSAGE_REFUSAL] = sizeof(struct notice),
    [MESSAGE_HOLDS] = sizeof(struct holds),
    [MESSAGE_FORM] = sizeof(struct charter),
    [MESSAGE_INSTALL] = sizeof(struct charter),
    [MESSAGE_INSTALLED] = sizeof(struct installation),
    [MESSAGE_FAIL] = sizeof(struct failure),
    [MESSAGE_VERDICT] = sizeof(struct failure),
    [MESSAGE_VIEW] = sizeof(struct proposal),
    [MESSAGE_VIEW_READY] = sizeof(struct readiness),
    [MESSAGE_STALLED] = sizeof(uint64_t),
    [MESSAGE_QUESTION] = sizeof(struct question),
    [MESSAGE_TESTIMONY] = sizeof(struct statement),
    [MESSAGE_CLOSE] = sizeof(uint64_t),
};

void cluster_dismiss(struct cluster *cluster, uint32_t to, uint64_t group)
{
    uint64_t incarnation = cluster_incarnation(cluster);

    cluster_send(cluster, to, MESSAGE_CLOSE, group, &incarnation, sizeof(incarnation));
}

static uint32_t live_party(const struct group *group, uint32_t vertex)
{
    uint32_t party = group ? group_party(group, vertex) : NO_PARTY;

    return party == NO_PARTY || group->parties[party].lost ? NO_PARTY : party;
}

uint32_t cluster_sender(struct cluster *cluster, struct group *group, uint32_t from, uint64_t id)
{
    uint32_t party = live_party(group, from);

    if (party == NO_PARTY)
        cluster_dismiss(cluster, from, id);
    return party;
}

/* Parties notice a leader's death at different times, so its successor may not lead yet. */
static void to_leader(struct cluster *cluster, struct group *group, const struct message *message)
{
    uint32_t party = cluster_sender(cluster, group, message->from, message->group);

    if (party != NO_PARTY && group->lead)
        leader_on_message(group, party, message);
}

static void to_party(struct cluster *cluster, struct group *group, const struct message *message)
{
    uint32_t party = message->kind == MESSAGE_LOSSES || message->kind == MESSAGE_INSTALL
                         ? cluster_sender(cluster, group, message->from, message->group)
                         : live_party(group, message->from);

    if (party != NO_PARTY)
        group_on_message(group, party, message);
}

static void dispatch(struct cluster *cluster, const struct message *message)
{
    struct group *group = table_get(&cluster->groups, message->group);

    switch (message->kind) {
    case MESSAGE_LINK_REPORTS:
        linkstate_receive(cluster->linkstate, message->from, message->payload, message->bytes);
        break;
    case MESSAGE_QUERY:
        query_on_question(cluster, message);
        break;
    case MESSAGE_ANSWER:
        query_on_answer(cluster, message);
        break;
    case MESSAGE_WAITING:
        rendezvous_on_waiting(cluster, message);
        break;
    case MESSAGE_OBJECTION:
        rendezvous_on_objection(cluster, message);
        break;
    case MESSAGE_MISSING:
    case MESSAGE_REFUSAL:
        meeting_on_notice(cluster, message);
        break;
    case MESSAGE_FORM:
    case MESSAGE_INSTALL:
        if (group)
            to_party(cluster, group, message);
        else
            group_on_charter(cluster, message);
        break;
    case MESSAGE_HOLDS:
        if (group)
            group_on_holds(group, message->payload);
        break;
    case MESSAGE_PRESENT:
    case MESSAGE_INSTALLED:
    case MESSAGE_FAIL:
    case MESSAGE_LEFT:
    case MESSAGE_VIEW_READY:
    case MESSAGE_STALLED:
    case MESSAGE_TESTIMONY:
        to_leader(cluster, group, message);
        break;
    default:
        to_party(cluster, group, message);
    }
}

static void handle(struct cluster *cluster, struct parcel *parcel)
{
    const struct frame *frame = &parcel->packet.frame;
    struct message message = {frame->control.message, frame->from, frame->group, parcel->payload,
                              frame->length};

    if (message.kind < MESSAGE_KINDS && message.bytes >= shortest[message.kind])
        dispatch(cluster, &message);
    parcel_free(parcel);
}

static struct landing place(void *context, [[maybe_unused]] uint32_t peer,
                            const struct frame *frame)
{
    return parcel_landing(&((struct cluster *)context)->pool, frame);
}

static void landed(void *context, [[maybe_unused]] uint32_t peer,
                   [[maybe_unused]] const struct frame *frame, struct landing landing, bool whole)
{
    ((struct cluster *)context)->transit.lost_frames |= !landing.owner;
    if (landing.owner && whole)
        handle(context, landing.owner);
    else
        parcel_free(landing.owner);
}

uint64_t cluster_job_key(const struct cluster *cluster, const struct job *job)
{
    uint64_t key;

    crypto_shorthash((uint8_t *)&key, (const uint8_t *)job, sizeof(*job), cluster->secret);
    return key;
}

/* ---- Paths and liveness ---- */

static void send_on_link(void *context, uint32_t peer, struct packet *packet)
{
    const struct cluster *cluster = context;

    cluster->config.send(cluster->config.context, peer, packet);
}

static bool is_usable(void *context, uint32_t peer)
{
    struct cluster *cluster = context;
    const struct link_entry *link = linkstate_link(cluster->linkstate, cluster_self(cluster), peer);

    /* A detour still goes straight to a drained neighbour if that is where the frame ends. */
    if (link)
        return (link->flags & LINK_UP) && !cluster_is_drained(cluster, peer);
    return !cluster->shunned[peer] && linkstate_reaches(cluster->linkstate, peer);
}

static uint32_t detour(void *context, uint32_t to)
{
    return linkstate_next_hop(((struct cluster *)context)->linkstate, to);
}

void cluster_link_changed(struct cluster *cluster, uint32_t peer, uint32_t flags)
{
    bool up = flags & LINK_UP;

    if (!linkstate_set(cluster->linkstate, peer, flags))
        cluster->shunned[peer] = !up;
    if (up)
        return;
    transit_reset(&cluster->transit, peer);
    /* Even if the link was known to be down, frames went with it. Their senders must hear of it. */
    linkstate_touch(cluster->linkstate);
}

bool cluster_has_lost(const struct cluster *cluster, uint32_t vertex, uint64_t incarnation,
                      uint64_t since_ns)
{
    if (vertex == NO_VERTEX || linkstate_incarnation(cluster->linkstate, vertex) > incarnation)
        return true;

    uint64_t unreachable = cluster->unreachable_ns[vertex];

    return unreachable &&
           cluster->now_ns - max_u64(unreachable, since_ns) >= cluster->config.grace_ns;
}

static void note_unreachable(struct cluster *cluster)
{
    for (uint32_t vertex = 0; vertex < cluster_fabric(cluster)->n_daemons; vertex++)
        if (linkstate_reaches(cluster->linkstate, vertex))
            cluster->unreachable_ns[vertex] = 0;
        else if (!cluster->unreachable_ns[vertex])
            cluster->unreachable_ns[vertex] = cluster->now_ns;
}

/* Until a group has a view without a dead router, each call that it starts is lost with it. */
static void watch_routers(struct cluster *cluster)
{
    const struct fabric *fabric = cluster_fabric(cluster);
    bool fitted = cluster->outlook.routers_fit;

    cluster->outlook.stale = true;
    if (fabric->n_daemons > fabric->n_hosts && !list_empty(&cluster->all_groups) && fitted &&
        !cluster_outlook(cluster)->routers_fit)
        LIST_EACH (group, &cluster->all_groups, struct group, in_cluster)
            views_review(group, false);
}

/* ---- Time ---- */

bool cluster_poll(struct cluster *cluster)
{
    bool busy = transit_poll(&cluster->transit);

    if (linkstate_flush(cluster->linkstate, send_reports, cluster)) {
        meetings_renew(cluster);
        watch_routers(cluster);

        /* Once now, and once more when the other daemons have the same picture. */
        if (!cluster->resend_ticks)
            engine_resend(cluster->engine);
        cluster->resend_ticks = 2;
        busy = true;
    }
    if (cluster->meetings_changed) {
        meetings_flush(cluster);
        busy = true;
    }
    for (struct packet *packet; (packet = packet_pop(&cluster->loopback)); busy = true)
        handle(cluster, parcel_of(packet));
    return engine_poll(cluster->engine) || busy;
}

void cluster_tick(struct cluster *cluster, uint64_t now_ns)
{
    /* Time in which this daemon did not run says nothing about the others. */
    if (now_ns - cluster->now_ns > 4 * CLUSTER_TICK_NS)
        memset(cluster->unreachable_ns, 0, cluster_fabric(cluster)->n_daemons * sizeof(uint64_t));
    cluster->now_ns = now_ns;
    cluster->ticks++;
    note_unreachable(cluster);
    if (cluster->resend_ticks) {
        cluster->resend_ticks--;
        engine_resend(cluster->engine);
        LIST_EACH (group, &cluster->all_groups, struct group, in_cluster)
            group->roll_call_due = true;
    }
    /* The senders may have settled on a picture of the links that this daemon got only later. */
    if (cluster->transit.lost_frames)
        linkstate_touch(cluster->linkstate);
    cluster->transit.lost_frames = false;
    meetings_tick(cluster);
    rendezvous_tick(cluster);
    queries_tick(cluster);
    LIST_EACH (group, &cluster->all_groups, struct group, in_cluster)
        group_tick(group);
    if (!list_empty(&cluster->all_groups))
        cluster->busy_tick = cluster->ticks;
    else if (cluster->ticks - cluster->busy_tick >= TRIM_TICKS)
        pool_trim(&cluster->pool);
}

/* ---- Life ---- */

static void forget_epoch(struct cluster *cluster)
{
    linkstate_free(cluster->linkstate);
    free(cluster->unreachable_ns);
    free(cluster->shunned);
}

static bool enter_epoch(struct cluster *cluster, const struct epoch *epoch)
{
    static const struct transit_ops ops = {send_on_link, is_usable, detour};
    uint32_t n = epoch->fabric->n_daemons;
    uint64_t incarnation =
        cluster->linkstate ? cluster_incarnation(cluster) : cluster->config.incarnation;
    struct linkstate *linkstate =
        linkstate_create(epoch->fabric, epoch->self, incarnation, epoch->drained);
    uint64_t *times = calloc(n, sizeof(*times));
    bool *shunned = calloc(n, sizeof(*shunned));

    if (!linkstate || !times || !shunned) {
        linkstate_free(linkstate);
        free(times);
        free(shunned);
        return false;
    }
    transit_clear(&cluster->transit);
    forget_epoch(cluster);
    cluster->config.epoch = *epoch;
    cluster->linkstate = linkstate;
    cluster->unreachable_ns = times;
    cluster->shunned = shunned;
    cluster->outlook.stale = true;
    cluster->transit.fabric = epoch->fabric;
    cluster->transit.self = epoch->self;
    cluster->transit.ops = &ops;
    return true;
}

struct cluster *cluster_create(const struct cluster_config *config, uint64_t now_ns)
{
    struct cluster *cluster = calloc(1, sizeof(*cluster));

    if (!cluster)
        return nullptr;
    cluster->config = *config;
    cluster->now_ns = now_ns;
    cluster->pool = (struct pool){.pin = config->pin, .context = config->context};
    cluster->transit = (struct transit){
        .pool = &cluster->pool, .context = cluster, .control = {place, landed, cluster}};
    randombytes_buf(cluster->secret, sizeof(cluster->secret));
    list_init(&cluster->meetings);
    list_init(&cluster->gatherings);
    list_init(&cluster->all_groups);
    list_init(&cluster->queries);
    cluster->engine = engine_create(&cluster->transit);
    if (!cluster->engine || !enter_epoch(cluster, &config->epoch)) {
        cluster_free(cluster);
        return nullptr;
    }
    engine_set_crew(cluster->engine, config->crew);
    engine_set_delegate(cluster->engine, config->delegate, config->context);
    return cluster;
}

static void renumber(struct cluster *cluster, const uint32_t *renumbered)
{
    engine_renumber(cluster->engine, renumbered);
    rendezvous_clear(cluster);
    meetings_forget_places(cluster);
    /* Like the messages on the links, these are about the last epoch, and will be repeated. */
    packets_finish(&cluster->loopback);
    LIST_EACH (group, &cluster->all_groups, struct group, in_cluster)
        group_renumber(group, renumbered);
}

bool cluster_reconfigure(struct cluster *cluster, const struct epoch *epoch)
{
    const struct fabric *last = cluster_fabric(cluster);
    uint32_t *renumbered = calloc(last->n_daemons, sizeof(*renumbered));

    if (!renumbered)
        return false;
    for (uint32_t vertex = 0; vertex < last->n_daemons; vertex++) {
        uint32_t found = fabric_find(epoch->fabric, last->vertices[vertex].name);

        renumbered[vertex] = found < epoch->fabric->n_daemons ? found : NO_VERTEX;
    }
    renumbered[cluster_self(cluster)] = epoch->self;
    queries_end(cluster);

    bool entered = enter_epoch(cluster, epoch);

    if (entered)
        renumber(cluster, renumbered);
    free(renumbered);
    return entered;
}

bool cluster_uses(const struct cluster *cluster, const struct fabric *fabric)
{
    return fabric == cluster_fabric(cluster) || engine_uses(cluster->engine, fabric);
}

void cluster_free(struct cluster *cluster)
{
    if (!cluster)
        return;
    transit_clear(&cluster->transit);
    LIST_EACH (group, &cluster->all_groups, struct group, in_cluster)
        group_close(group);
    meetings_flush(cluster);
    rendezvous_clear(cluster);
    transit_poll(&cluster->transit);
    engine_free(cluster->engine);
    packets_finish(&cluster->loopback);
    pool_trim(&cluster->pool);
    forget_epoch(cluster);
    table_clear(&cluster->groups);
    table_clear(&cluster->meeting_by_job);
    table_clear(&cluster->gathering_by_job);
    free(cluster);
}

struct pool *cluster_pool(struct cluster *cluster)
{
    return &cluster->pool;
}

struct receiver cluster_receiver(struct cluster *cluster)
{
    return transit_receiver(&cluster->transit);
}

struct linkstate *cluster_linkstate(struct cluster *cluster)
{
    return cluster->linkstate;
}
