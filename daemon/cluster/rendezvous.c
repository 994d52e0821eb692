#include <stdlib.h>
#include <string.h>

#include "daemon/cluster/node.h"

#define SILENCE_NS (3 * SECOND) /* a node that stops repeating its ranks no longer has them */
/* A job that cannot form is refused after this, so that its stragglers hear the reason too. */
#define REFUSAL_DELAY_NS (500 * MILLISECOND)
/* For this long after a job has formed, a process that claims one of its ranks is looked into. */
#define REMEMBER_NS (60 * SECOND)
#define REMEMBERED_MAX 16384 /* jobs; past that, new ones are not remembered */
/* For this long after a rank was turned away, those who wait for it are told why. */
#define ABSENCE_NS (30 * SECOND)
#define MISSING_RANGES_SHOWN 8

struct arrival {
    uint64_t first_ns, heard_ns;
    uint32_t vertex, n_ranks;
    struct waiting *waiting;
};

struct gathering {
    struct list in_cluster;
    struct job job;
    struct table arrivals; /* by vertex */
    uint64_t n_ranks;
    struct notice objection;
    uint64_t objected_ns;
    struct notice absence; /* of the last rank turned away */
    uint64_t absence_ends_ns;
    /* The group last formed under this key. */
    struct charter *formed;
    uint64_t formed_id, formed_ns;
};

struct seating {
    uint32_t rank, vertex;
};

static struct gathering *gathering_for(struct cluster *cluster, const struct job *job)
{
    uint64_t key = cluster_job_key(cluster, job);
    struct gathering *gathering = table_get(&cluster->gathering_by_job, key);

    if (gathering)
        return gathering;
    gathering = calloc(1, sizeof(*gathering));
    if (!gathering || !table_put(&cluster->gathering_by_job, key, gathering)) {
        free(gathering);
        return nullptr;
    }
    gathering->job = *job;
    list_add(cluster->gatherings.next, &gathering->in_cluster);
    return gathering;
}

static void free_arrival(struct arrival *arrival)
{
    free(arrival->waiting);
    free(arrival);
}

static void drop_arrival(struct gathering *gathering, struct arrival *arrival)
{
    gathering->n_ranks -= arrival->n_ranks;
    table_remove(&gathering->arrivals, arrival->vertex);
    free_arrival(arrival);
}

static void dismiss(struct gathering *gathering)
{
    struct arrival *arrival;

    for (size_t at = 0; (arrival = table_next(&gathering->arrivals, &at));)
        free_arrival(arrival);
    table_clear(&gathering->arrivals);
    gathering->n_ranks = 0;
    gathering->objection.code = 0;
}

static void free_gathering(struct cluster *cluster, struct gathering *gathering)
{
    dismiss(gathering);
    table_remove(&cluster->gathering_by_job, cluster_job_key(cluster, &gathering->job));
    list_remove(&gathering->in_cluster);
    free(gathering->formed);
    free(gathering);
}

static void object(struct cluster *cluster, struct gathering *gathering, int code,
                   const struct error *error)
{
    if (gathering->objection.code)
        return;
    gathering->objection = (struct notice){gathering->job, code, *error, 0};
    gathering->objected_ns = cluster->now_ns;
}

static const struct arrival *any_arrival(const struct gathering *gathering)
{
    size_t at = 0;

    return table_next(&gathering->arrivals, &at);
}

static int compare_seatings(const void *left, const void *right)
{
    const struct seating *a = left, *b = right;
    uint64_t x = (uint64_t)a->rank << 32 | a->vertex, y = (uint64_t)b->rank << 32 | b->vertex;

    return (x > y) - (x < y);
}

/* The ranks that are there, ascending, or NULL when out of memory. Objects if they contradict each
 * other. The work must not grow with the size that they claim, which costs a client nothing. */
static struct seating *seat_ranks(struct cluster *cluster, struct gathering *gathering)
{
    const struct waiting *first = any_arrival(gathering)->waiting;
    struct seating *seats = malloc(gathering->n_ranks * sizeof(*seats));
    const struct arrival *arrival;
    struct error error;
    size_t n = 0;

    if (!seats)
        return nullptr;
    for (size_t at = 0; (arrival = table_next(&gathering->arrivals, &at));) {
        const struct waiting *waiting = arrival->waiting;

        for (uint32_t i = 0; i < arrival->n_ranks; i++)
            seats[n++] = (struct seating){waiting->ranks[i], arrival->vertex};
        if (waiting->size == first->size)
            continue;
        error_set(&error, SIZES_DIFFER, waiting->ranks[0], waiting->size, first->ranks[0],
                  first->size);
        object(cluster, gathering, COLL_EINVAL, &error);
    }
    qsort(seats, n, sizeof(*seats), compare_seatings);
    for (size_t i = 1; i < n && !gathering->objection.code; i++) {
        if (seats[i].rank != seats[i - 1].rank)
            continue;
        error_set(&error, CLAIMED_TWICE, seats[i].rank, cluster_name(cluster, seats[i - 1].vertex),
                  cluster_name(cluster, seats[i].vertex));
        object(cluster, gathering, COLL_EINVAL, &error);
    }
    return seats;
}

static void describe_missing(const struct seating *seats, uint64_t present, uint32_t size,
                             struct error *error)
{
    unsigned shown = 0;

    error_set(error, "%u of %u ranks are missing:", (uint32_t)(size - present), size);
    for (uint64_t i = 0; i <= present && shown <= MISSING_RANGES_SHOWN; i++) {
        uint32_t first = i ? seats[i - 1].rank + 1 : 0, end = i < present ? seats[i].rank : size;

        if (first >= end)
            continue;
        if (shown == MISSING_RANGES_SHOWN)
            error_set(error, "%s and more", error->text);
        else if (first + 1 == end)
            error_set(error, "%s%s rank %u", error->text, shown ? "," : "", first);
        else
            error_set(error, "%s%s rank %u%s rank %u", error->text, shown ? "," : "", first,
                      first + 2 == end ? "," : " to", end - 1);
        shown++;
    }
}

/* Looks at who is there, and keeps the sentence about who is not. */
static void take_stock(struct cluster *cluster, struct gathering *gathering, struct error *missing)
{
    struct seating *seats = seat_ranks(cluster, gathering);

    if (seats)
        describe_missing(seats, gathering->n_ranks, any_arrival(gathering)->waiting->size, missing);
    free(seats);
}

/* Plans use all routers or none, so the charter has all or none. */
static void add_parties(struct cluster *cluster, const struct gathering *gathering,
                        struct charter *charter)
{
    const struct arrival *arrival;
    uint32_t n = 0;

    for (size_t at = 0; (arrival = table_next(&gathering->arrivals, &at));) {
        charter->parties[n++] = (struct party){arrival->waiting->incarnation, arrival->vertex, 0};
        charter->value &= arrival->waiting->value;
    }
    qsort(charter->parties, n, sizeof(struct party), party_compare);
    for (uint32_t vertex = cluster_fabric(cluster)->n_hosts; n < charter->n_parties; vertex++)
        charter->parties[n++] =
            (struct party){linkstate_incarnation(cluster->linkstate, vertex), vertex, 0};
}

/* Survivors keep their order, and close the gaps. */
static void add_ranks(struct charter *charter, const struct seating *seats)
{
    for (uint32_t rank = 0; rank < charter->size; rank++) {
        if (charter->survivors)
            charter_origins(charter)[rank] = seats[rank].rank;
        charter_party_of(charter)[rank] =
            (uint32_t)(charter_find(charter, seats[rank].vertex) - charter->parties);
    }
}

static struct charter *draw_charter(struct cluster *cluster, struct gathering *gathering)
{
    const struct fabric *fabric = cluster_fabric(cluster);
    const struct waiting *first = any_arrival(gathering)->waiting;
    uint32_t n_hosts = (uint32_t)gathering->arrivals.count;
    uint32_t routers = n_hosts > 1 && cluster_outlook(cluster)->routers_fit
                           ? fabric->n_daemons - fabric->n_hosts
                           : 0;
    uint32_t size = (uint32_t)gathering->n_ranks;
    struct charter head = {.job = gathering->job,
                           .epoch = cluster->config.epoch.digest,
                           .value = UINT64_MAX,
                           .window_bytes = window_choose(fabric, size, n_hosts),
                           .size = size,
                           .n_parties = n_hosts + routers,
                           .n_hosts = n_hosts,
                           .survivors = first->base != 0};
    struct seating *seats = seat_ranks(cluster, gathering);
    struct charter *charter = nullptr;

    if (seats && !gathering->objection.code && (charter = calloc(1, charter_size(&head)))) {
        *charter = head;
        add_parties(cluster, gathering, charter);
        add_ranks(charter, seats);
    }
    free(seats);
    return charter;
}

/* Survivors are all there when every host of their group has sent its own, left or been lost. */
static bool is_complete(struct cluster *cluster, const struct gathering *gathering)
{
    const struct waiting *first = any_arrival(gathering)->waiting;
    const struct group *base = table_get(&cluster->groups, first->base);
    size_t present = 0;

    if (!first->base)
        return gathering->n_ranks >= first->size;
    /* A successor may run the group before it has heard from all its parties. */
    if (!base || !base->lead || base->lead->installing ||
        gathering->arrivals.count < base->lead->present)
        return false;
    for (uint32_t party = 0; party < base->charter->n_hosts; party++)
        if (base->lead->states[party] == PARTY_PRESENT &&
            table_get(&gathering->arrivals, base->parties[party].vertex))
            present++;
    return present == base->lead->present && present == gathering->arrivals.count;
}

static void form_if_complete(struct cluster *cluster, struct gathering *gathering)
{
    struct charter *charter =
        is_complete(cluster, gathering) ? draw_charter(cluster, gathering) : nullptr;

    if (!charter)
        return;

    uint64_t id =
        hash_mix(hash_mix(cluster->config.incarnation, (uint64_t)cluster_self(cluster) << 40),
                 ++cluster->groups_formed) |
        1;

    cluster_send(cluster, charter->parties[0].vertex, MESSAGE_FORM, id, charter,
                 charter_size(charter));
    free(gathering->formed);
    gathering->formed = charter;
    gathering->formed_id = id;
    gathering->formed_ns = cluster->now_ns;
    if (any_arrival(gathering)->waiting->launched &&
        cluster->gathering_by_job.count <= REMEMBERED_MAX)
        dismiss(gathering);
    else
        free_gathering(cluster, gathering);
}

/* Whether the sender is a host that this daemon leads, in the group whose survivors meet. */
static bool may_survive(struct cluster *cluster, const struct message *message)
{
    const struct waiting *waiting = message->payload;
    struct group *base = table_get(&cluster->groups, waiting->base);
    uint32_t party = cluster_sender(cluster, base, message->from, waiting->base);

    return party != NO_PARTY && base->lead && base->lead->states[party] == PARTY_PRESENT;
}

static struct arrival *read_arrival(struct cluster *cluster, const struct message *message)
{
    const struct waiting *waiting = message->payload;
    uint32_t n = (uint32_t)((message->bytes - sizeof(*waiting)) / sizeof(uint32_t));

    if (n == 0 || waiting->size > RANKS_MAX || message->from >= cluster_fabric(cluster)->n_hosts ||
        (waiting->base && !may_survive(cluster, message)))
        return nullptr;
    for (uint32_t i = 0; i < n; i++)
        if (waiting->ranks[i] >= waiting->size)
            return nullptr;

    struct arrival *arrival = malloc(sizeof(*arrival));
    struct waiting *copy = arrival ? malloc(message->bytes) : nullptr;

    if (!copy) {
        free(arrival);
        return nullptr;
    }
    *arrival = (struct arrival){cluster->now_ns, cluster->now_ns, message->from, n,
                                memcpy(copy, waiting, message->bytes)};
    return arrival;
}

static bool is_worth_keeping(const struct cluster *cluster, const struct gathering *gathering)
{
    return gathering->arrivals.count || cluster->now_ns < gathering->absence_ends_ns ||
           (gathering->formed && cluster->now_ns - gathering->formed_ns <= REMEMBER_NS);
}

void rendezvous_on_waiting(struct cluster *cluster, const struct message *message)
{
    const struct waiting *waiting = message->payload;
    struct gathering *gathering = gathering_for(cluster, &waiting->job);

    if (!gathering)
        return;

    struct arrival *old = table_get(&gathering->arrivals, message->from);
    struct arrival *arrival = read_arrival(cluster, message);

    if (old && arrival)
        arrival->first_ns = old->first_ns;
    if (old)
        drop_arrival(gathering, old);
    if (!arrival || !table_put(&gathering->arrivals, message->from, arrival)) {
        if (arrival)
            free_arrival(arrival);
        /* With nobody left to refuse, an objection must not meet the job's next attempt. */
        if (!gathering->arrivals.count)
            dismiss(gathering);
        if (!is_worth_keeping(cluster, gathering))
            free_gathering(cluster, gathering);
        return;
    }
    for (uint32_t i = 0; i < arrival->n_ranks; i++)
        if (arrival->waiting->ranks[i] + 1 == gathering->absence.absentee)
            gathering->absence_ends_ns = 0;
    gathering->n_ranks += arrival->n_ranks;
    form_if_complete(cluster, gathering);
}

void rendezvous_on_objection(struct cluster *cluster, const struct message *message)
{
    const struct notice *notice = message->payload;
    struct gathering *gathering = gathering_for(cluster, &notice->job);

    if (!gathering)
        return;
    if (!notice->absentee) {
        object(cluster, gathering, notice->code, &notice->error);
    } else if (gathering->arrivals.count || cluster->gathering_by_job.count <= REMEMBERED_MAX) {
        gathering->absence = *notice;
        gathering->absence_ends_ns = cluster->now_ns + ABSENCE_NS;
    }
}

static void tell_all(struct cluster *cluster, const struct gathering *gathering,
                     enum message_kind kind, const struct notice *notice)
{
    const struct arrival *arrival;

    for (size_t at = 0; (arrival = table_next(&gathering->arrivals, &at));)
        cluster_send(cluster, arrival->vertex, kind, 0, notice, sizeof(*notice));
}

/* A process that waits under the key of a running group is either the job's next program, whose
 * predecessor has exited, or a duplicate. */
static void look_for_duplicates(struct cluster *cluster, const struct gathering *gathering)
{
    const struct arrival *arrival;

    for (size_t at = 0; (arrival = table_next(&gathering->arrivals, &at));) {
        struct holds holds = {gathering->job, arrival->waiting->ranks[0], arrival->vertex};

        if (holds.rank < gathering->formed->size &&
            cluster->now_ns - arrival->first_ns >= 2 * REFUSAL_DELAY_NS)
            cluster_send(
                cluster,
                gathering->formed->parties[charter_party_of(gathering->formed)[holds.rank]].vertex,
                MESSAGE_HOLDS, gathering->formed_id, &holds, sizeof(holds));
    }
}

static void drop_silent(const struct cluster *cluster, struct gathering *gathering)
{
    struct arrival *arrival;

    for (size_t at = 0; (arrival = table_next(&gathering->arrivals, &at));)
        if (cluster->now_ns - arrival->heard_ns > SILENCE_NS) {
            drop_arrival(gathering, arrival);
            at = 0;
        }
}

/* Whether a node in each has waited on, for longer than any message takes, since both were there.
 */
static bool are_rivals(const struct gathering *a, const struct gathering *b)
{
    const struct arrival *x = any_arrival(a), *y = any_arrival(b);

    return a != b && x && y && x->waiting->base == y->waiting->base &&
           min_u64(x->heard_ns, y->heard_ns) > max_u64(x->first_ns, y->first_ns) + SILENCE_NS;
}

static bool outweighs(const struct cluster *cluster, const struct gathering *a,
                      const struct gathering *b)
{
    return !table_get(&b->arrivals, cluster_self(cluster)) &&
           (table_get(&a->arrivals, cluster_self(cluster)) || a->n_ranks >= b->n_ranks);
}

/* If a leader is cut off as it lets the survivors go, some may get their group and others never.
 * They then wait for each other in different meetings, and can only go on apart. */
static void part_from_rivals(struct cluster *cluster, struct gathering *gathering)
{
    struct group *base = table_get(&cluster->groups, any_arrival(gathering)->waiting->base);
    const struct arrival *arrival;

    if (!base)
        return;
    LIST_EACH (rival, &cluster->gatherings, struct gathering, in_cluster) {
        if (!are_rivals(gathering, rival) || !outweighs(cluster, gathering, rival))
            continue;
        for (size_t at = 0; (arrival = table_next(&rival->arrivals, &at));)
            losses_add(base, group_party(base, arrival->vertex));
        dismiss(rival);
    }
}

static void tick(struct cluster *cluster, struct gathering *gathering)
{
    struct notice missing = {.job = gathering->job};

    drop_silent(cluster, gathering);
    if (gathering->arrivals.count) {
        part_from_rivals(cluster, gathering);
        take_stock(cluster, gathering, &missing.error);
        /* Not at once, since all may be trying again. */
        if (cluster->now_ns < gathering->absence_ends_ns &&
            cluster->now_ns - any_arrival(gathering)->first_ns >= REFUSAL_DELAY_NS)
            object(cluster, gathering, gathering->absence.code, &gathering->absence.error);
        if (!gathering->objection.code)
            tell_all(cluster, gathering, MESSAGE_MISSING, &missing);
    }
    if (gathering->objection.code && cluster->now_ns - gathering->objected_ns >= REFUSAL_DELAY_NS) {
        tell_all(cluster, gathering, MESSAGE_REFUSAL, &gathering->objection);
        dismiss(gathering);
    }
    if (gathering->formed)
        look_for_duplicates(cluster, gathering);
    if (!is_worth_keeping(cluster, gathering))
        free_gathering(cluster, gathering);
}

void rendezvous_tick(struct cluster *cluster)
{
    LIST_EACH (gathering, &cluster->gatherings, struct gathering, in_cluster)
        tick(cluster, gathering);
}

void rendezvous_clear(struct cluster *cluster)
{
    LIST_EACH (gathering, &cluster->gatherings, struct gathering, in_cluster)
        free_gathering(cluster, gathering);
}
