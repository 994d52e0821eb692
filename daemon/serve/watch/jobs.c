#include "daemon/serve/watch/jobs.h"

#include <inttypes.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>

#include "daemon/serve/watch/answers.h"
#include "libcoll/core/clock.h"

#define RANKS_TOLD_MAX 16384 /* in one answer, so that it delays running jobs little */
#define ENDED_GROUPS_KEPT 64
#define ENDED_RANKS_KEPT 2048
#define ID_BYTES 8

struct id {
    char text[2 * ID_BYTES + 1];
};

/* Tells nothing of the bytes, and no user can choose bytes that give another's id. */
static struct id make_id(uint32_t uid, const void *bytes, size_t length)
{
    unsigned char hash[crypto_generichash_BYTES_MIN];
    struct id id;

    crypto_generichash(hash, sizeof(hash), bytes, length, (const unsigned char *)&uid, sizeof(uid));
    sodium_bin2hex(id.text, sizeof(id.text), hash, ID_BYTES);
    return id;
}

static struct id job_id(uint32_t uid, const struct label *label)
{
    const char *note = strstr(label->text, LABEL_ALLOCATION);

    return make_id(uid, label->text, note ? (size_t)(note - label->text) : strlen(label->text));
}

static struct id id_of(const struct host *host)
{
    uint64_t id = group_id(host->group);

    return make_id(host->user->uid, &id, sizeof(id));
}

json_t *jobs_identify(const struct host *host)
{
    return json_pack("{s:s,s:o,s:I}", "id", job_id(host->user->uid, &host->label).text, "label",
                     answer_text(host->label.text), "uid", (json_int_t)host->user->uid);
}

static json_t *seconds_since(uint64_t then_ns)
{
    return json_real((double)(clock_ns() - then_ns) / SECOND);
}

static json_t *describe_group(struct id id, uint32_t uid, const struct label *label, uint32_t size,
                              json_t *ranks)
{
    return json_pack("{s:s,s:s,s:o,s:I,s:I,s:o}", "id", id.text, "job", job_id(uid, label).text,
                     "label", answer_text(label->text), "uid", (json_int_t)uid, "size",
                     (json_int_t)size, "ranks", ranks);
}

/* ---- Groups that run ---- */

/* The board is the ranks' own, so any number may come of it. */
static json_int_t call_number(uint64_t number)
{
    return (json_int_t)min_u64(number, INT64_MAX);
}

static uint64_t calls_made(const struct local *local, uint32_t seat, uint64_t completed)
{
    uint64_t made = completed;

    while (made - completed < BOARD_SLOTS &&
           stamp_is_for(shared_load(&local_slot(local, seat, made)->stamp), made))
        made++;
    return made;
}

static json_t *describe_rank(const struct host *host, uint32_t seat)
{
    const struct local *local = &host->local;
    const struct occupant *occupant = &host->occupants[seat];
    uint64_t completed = shared_load(&local->board->seats[seat].completed);
    uint64_t made = calls_made(local, seat, completed);
    /* The oldest unfinished call is the one that holds the rank up. */
    struct call call = local_slot(local, seat, made > completed ? completed : made - 1)->call;
    char text[128];

    call_describe(&call, text, sizeof(text));
    return json_pack("{s:I,s:i,s:I,s:I,s:s?,s:s?,s:b}", "rank", (json_int_t)local->ranks[seat],
                     "pid", occupant->member->pid, "made", call_number(made), "completed",
                     call_number(completed), "call", made ? text : nullptr, "left", occupant->left,
                     "failed",
                     shared_load(&local->board->seats[seat].saw_failure) ||
                         (occupant->left && made > completed));
}

static json_t *describe_view(const struct view *view)
{
    const struct fabric *fabric = view->fabric;
    json_t *avoided = json_array();

    for (const struct arc *arc = fabric->arcs; view->avoided && arc < fabric->arcs + fabric->n_arcs;
         arc++)
        if (view->avoided[arc - fabric->arcs] && arc->from < arc->to)
            json_array_append_new(avoided, json_pack("[ss]", fabric->vertices[arc->from].name,
                                                     fabric->vertices[arc->to].name));
    return json_pack("{s:I,s:b,s:o}", "number", (json_int_t)view->number, "routers",
                     view->use_routers, "avoided", avoided);
}

static json_t *describe_host(const struct host *host)
{
    const struct failure *failure = group_failure(host->group);
    json_t *ranks = json_array();

    for (uint32_t seat = 0; seat < host->local.n_seats; seat++)
        json_array_append_new(ranks, describe_rank(host, seat));

    json_t *group =
        describe_group(id_of(host), host->user->uid, &host->label, host->local.size, ranks);

    if (failure->seq != NO_SEQ)
        json_object_set_new(group, "failure",
                            json_pack("{s:I,s:i,s:o}", "call", call_number(failure->seq + 1),
                                      "code", failure->code, "text",
                                      answer_text(failure->error.text)));
    return group;
}

/* All nodes have the same view, so one tells it. */
static const struct view *view_to_tell(const struct host *host)
{
    return host->flow && host->local.ranks[0] == 0 ? flow_next_view(host->flow) : nullptr;
}

static json_t *describe_running(const struct host *host)
{
    json_t *group = describe_host(host);
    const struct view *view = view_to_tell(host);

    if (view)
        json_object_set_new(group, "view", describe_view(view));
    if (host->awaited != NO_SEQ)
        json_object_set_new(group, "waiting",
                            json_pack("{s:I,s:f}", "call", call_number(host->awaited + 1),
                                      "seconds", host_waited_seconds(host)));
    return group;
}

/* ---- Ranks that wait for a group ---- */

static json_t *describe_join(const struct client *client)
{
    const struct join *join = &client->join;
    struct id id = join->base ? make_id(join->uid, &join->base, sizeof(join->base))
                              : make_id(join->uid, &join->key, sizeof(join->key));
    json_t *group = describe_group(
        id, join->uid, &client->label, join->size,
        json_pack("[{s:I,s:i}]", "rank", (json_int_t)join->rank, "pid", client->member->pid));

    json_object_set_new(group, join->base ? "recovering" : "forming",
                        seconds_since(client->since_ns));
    return group;
}

/* ---- Groups that have ended ---- */

static bool saw_failure(const struct host *host)
{
    for (uint32_t seat = 0; seat < host->local.n_seats; seat++)
        if (shared_load(&host->local.board->seats[seat].saw_failure))
            return true;
    return false;
}

static bool ended_in_order(const struct host *host)
{
    for (uint32_t seat = 0; seat < host->local.n_seats; seat++)
        if (host->occupants[seat].left != occupant_freed)
            return false;
    return !saw_failure(host);
}

static size_t count_ranks(const json_t *groups)
{
    size_t n = 0;

    for (size_t i = 0; i < json_array_size(groups); i++)
        n += json_array_size(json_object_get(json_array_get(groups, i), "ranks"));
    return n;
}

void jobs_remember(const struct host *host)
{
    struct server *server = host->server;

    server->watch.ended_calls += host->next_seq;
    if (host->n_waiting || ended_in_order(host))
        return;
    server->watch.failed_groups += saw_failure(host);

    json_t *group = describe_host(host);

    if (!server->ended)
        server->ended = json_array();
    json_object_set_new(group, "ended", json_integer((json_int_t)clock_ns()));
    json_array_append_new(server->ended, group);
    while (json_array_size(server->ended) > ENDED_GROUPS_KEPT ||
           count_ranks(server->ended) > ENDED_RANKS_KEPT)
        json_array_remove(server->ended, 0);
}

static json_t *describe_ended(json_t *kept)
{
    json_t *group = json_copy(kept);

    json_object_set_new(
        group, "ended",
        seconds_since((uint64_t)json_integer_value(json_object_get(kept, "ended"))));
    return group;
}

/* ---- The answer ---- */

static bool is_stopped(int pid)
{
    char path[32], line[128] = "";

    snprintf(path, sizeof(path), "/proc/%d/stat", pid);

    FILE *file = fopen(path, "re");

    if (!file)
        return false;

    const char *name_end = fread(line, 1, sizeof(line) - 1, file) ? strrchr(line, ')') : nullptr;

    fclose(file);
    return name_end && name_end[1] && (name_end[2] == 'T' || name_end[2] == 't');
}

static json_t *find_stopped(const struct server *server, const struct inquiry *inquiry)
{
    json_t *pids = json_array();
    const struct member *member;

    for (size_t at = 0; (member = table_next(&server->sessions, &at));)
        if (inquiry_may_see(inquiry, member->user->uid) && is_stopped(member->pid))
            json_array_append_new(pids, json_integer(member->pid));
    return pids;
}

json_t *jobs_describe(struct server *server, const struct inquiry *inquiry)
{
    json_t *groups = json_array(), *kept;
    json_int_t omitted = 0;
    size_t told = 0, i;

    LIST_EACH (client, &server->clients, struct client, in_server) {
        if (client->state == CLIENT_JOINING && inquiry_may_see(inquiry, client->uid))
            json_array_append_new(groups, describe_join(client));
    }
    LIST_EACH (host, &server->hosts, struct host, in_server) {
        if (host->n_waiting || !inquiry_may_see(inquiry, host->user->uid))
            continue;
        if ((told += host->local.n_seats) > RANKS_TOLD_MAX)
            omitted++;
        else
            json_array_append_new(groups, describe_running(host));
    }
    json_array_foreach(server->ended, i, kept)
    {
        if (inquiry_may_see(inquiry, (uint32_t)json_integer_value(json_object_get(kept, "uid"))))
            json_array_append_new(groups, describe_ended(kept));
    }
    return json_pack("{s:o,s:I,s:o}", "groups", groups, "omitted", omitted, "stopped",
                     find_stopped(server, inquiry));
}

/* ---- What a group's plans are made from ---- */

static json_t *describe_placement(const struct view *view)
{
    json_t *runs = json_array();

    for (const uint32_t *first = view->run_first; first < view->run_first + view->n_runs; first++)
        json_array_append_new(
            runs, json_pack("{s:s,s:I}", "node",
                            view->fabric->vertices[view->members[view->member_of[*first]]].name,
                            "ranks", (json_int_t)(first[1] - first[0])));
    return runs;
}

/* Calls that share a plan are told once, by the latest of them. */
static json_t *describe_history(const struct host *host)
{
    json_t *calls = json_array();
    struct call keys[BOARD_SLOTS];

    for (uint64_t age = 1; age <= min_u64(host->next_seq, BOARD_SLOTS); age++) {
        const struct call *call = &host->history[(host->next_seq - age) % BOARD_SLOTS].call;
        size_t n = json_array_size(calls), i = 0;

        keys[n] = engine_plan_key(call);
        while (!call_equal(&keys[i], &keys[n]))
            i++;
        if (i == n)
            json_array_append_new(calls, json_pack("{s:i,s:I,s:I,s:i,s:i,s:i}", "kind", call->kind,
                                                   "count", (json_int_t)call->count, "root",
                                                   (json_int_t)call->root, "type", call->type, "op",
                                                   call->op, "times", 0));

        json_t *times = json_object_get(json_array_get(calls, i), "times");

        json_integer_set(times, json_integer_value(times) + 1);
    }
    return calls;
}

static json_t *describe_planning(const struct host *host, const struct view *view)
{
    json_t *arcs = json_array();

    for (uint32_t arc = 0; view->avoided && arc < view->fabric->n_arcs; arc++)
        if (view->avoided[arc])
            json_array_append_new(arcs, json_integer(arc));
    return json_pack("{s:s,s:I,s:I,s:o,s:b,s:o,s:o,s:o}", "version", COLL_VERSION, "fabric",
                     (json_int_t)view->fabric->digest, "size", (json_int_t)view->n_ranks, "hosts",
                     describe_placement(view), "routers", view->use_routers, "arcs", arcs, "view",
                     describe_view(view), "calls", describe_history(host));
}

json_t *jobs_view(struct server *server, const struct inquiry *inquiry)
{
    LIST_EACH (host, &server->hosts, struct host, in_server)
        if (view_to_tell(host) && inquiry_may_see(inquiry, host->user->uid) &&
            strcmp(id_of(host).text, inquiry_operand(inquiry)) == 0)
            return describe_planning(host, view_to_tell(host));
    return json_object();
}

/* ---- Aborting ---- */

static bool is_meant(const struct inquiry *inquiry, uint32_t uid, const struct label *label)
{
    return inquiry_may_see(inquiry, uid) &&
           strcmp(job_id(uid, label).text, inquiry_operand(inquiry)) == 0;
}

json_t *jobs_abort(struct server *server, const struct inquiry *inquiry)
{
    struct failure failure = {.seq = 0, .code = COLL_EABORTED};
    json_int_t ranks = 0;

    error_set(&failure.error, ABORTED_BY_COLLCTL " (uid %" PRIu32 ")", inquiry->uid);
    LIST_EACH (client, &server->clients, struct client, in_server) {
        if (client->state != CLIENT_JOINING || !is_meant(inquiry, client->uid, &client->label))
            continue;
        client->member->aborted = true;
        ranks++;
        /* One that has a seat already fails with its group. */
        if (!client->join.group) {
            cluster_cancel(server->cluster, &client->join, false);
            client_refuse(client, failure.code, &failure.error);
        }
    }
    LIST_EACH (host, &server->hosts, struct host, in_server) {
        if (!is_meant(inquiry, host->user->uid, &host->label))
            continue;
        for (uint32_t seat = 0; seat < host->local.n_seats; seat++)
            host->occupants[seat].member->aborted |= !host->occupants[seat].left;
        ranks += host->n_present;
        group_fail(host->group, &failure);
    }
    return json_pack("{s:I}", "ranks", ranks);
}
