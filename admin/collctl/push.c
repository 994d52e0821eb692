/* collctl push and rollback: another fabric.conf for the whole cluster. */
#include <stdlib.h>

#include "admin/collctl/answer.h"
#include "admin/collctl/change.h"
#include "admin/collctl/difference.h"
#include "daemon/fabric/hostlist.h"
#include "daemon/link/address.h"
#include "daemon/plan/choose.h"

/* How long running calls get to leave a router that is to be removed. */
#define ROUTER_PATIENCE_SECONDS 30

struct push {
    struct change change;
    struct text text;
    struct fabric *fabric;
    struct names routers; /* that leave, and are not drained yet */
};

static bool is_among(const json_t *addresses, const union address *wanted)
{
    union address address;

    for (size_t i = 0; i < json_array_size(addresses); i++)
        if (address_parse(json_string_value(json_array_get(addresses, i)), &address) &&
            (address_same_host(&address.any, &wanted->any) ||
             (address_is_loopback(&address) && address_is_loopback(wanted))))
            return true;
    return !json_array_size(addresses);
}

/* A config under which a node cannot listen might never be rolled back there. */
static enum status check_node(const struct push *push, const json_t *answer)
{
    const struct fabric *now = push->change.fabric, *next = push->fabric;
    struct error name = text_of(answer, "node");
    uint32_t v = fabric_find(now, name.text);
    union address address;

    if (v >= now->n_daemons || daemon_leaves(now, v, next))
        return STATUS_OK;
    if (next->transport == TRANSPORT_RDMA && now->transport != TRANSPORT_RDMA &&
        !flag_of(answer, "rdma"))
        return complain(
            STATUS_PROBLEM,
            "%s has no active RDMA port, and would be cut off; use transport = \"auto\"",
            name.text);

    const char *wanted = next->vertices[fabric_find(next, name.text)].address;

    if (daemon_moves(now, v, next) && address_parse(wanted, &address) &&
        !is_among(json_object_get(answer, "addresses"), &address))
        return complain(
            STATUS_PROBLEM,
            "%s does not have the address %s; correct the file, or add the address first",
            name.text, wanted);
    return STATUS_OK;
}

/* 'answer' is NULL if the node is silent. */
static enum status check_removal(const struct push *push, const char *node, const json_t *answer)
{
    const struct fabric *now = push->change.fabric;
    uint32_t v = fabric_find(now, node);

    if (v >= now->n_daemons || !daemon_leaves(now, v, push->fabric))
        return STATUS_OK;

    struct error work = change_work_of(&push->change, node, answer);

    if (!*work.text)
        return STATUS_OK;
    return complain(STATUS_PROBLEM,
                    "%s would be removed, but still %s; run 'collctl drain %s' first", node,
                    work.text, node);
}

static enum status claim_and_check(struct push *push, bool look_only)
{
    enum status status = change_claim(&push->change, look_only);

    EACH_OF (answer, push->change.survey, "answers")
        if (status == STATUS_OK && (status = check_node(push, answer)) == STATUS_OK)
            status = check_removal(push, string_of(answer, "node"), answer);
    EACH_OF (silent, push->change.survey, "silent")
        if (status == STATUS_OK)
            status = check_removal(push, json_string_value(silent), nullptr);
    return status;
}

static void find_leaving_routers(struct push *push, struct names *all)
{
    const struct fabric *now = push->change.fabric;

    for (uint32_t v = now->n_hosts; v < now->n_daemons; v++) {
        if (!daemon_leaves(now, v, push->fabric))
            continue;
        names_add(all, now->vertices[v].name);
        if (names_find(&push->change.record->drained, now->vertices[v].name) == NO_NAME)
            names_add(&push->routers, now->vertices[v].name);
    }
}

static enum status commit(struct push *push)
{
    struct change *change = &push->change;
    struct record fields = {.config = push->text, .previous = change->record->config};

    for (uint32_t i = 0; i < change->record->drained.count; i++) {
        const char *name = change->record->drained.items[i];

        if (fabric_find(push->fabric, name) < push->fabric->n_daemons &&
            names_find(&push->routers, name) == NO_NAME)
            names_add(&fields.drained, name);
    }

    enum status status = change_commit(change, change->command->verb->name, &fields);

    names_clear(&fields.drained);
    return status;
}

/* Another change may have made an epoch since they were drained, and even removed this node. */
static void resume_routers(struct push *push)
{
    struct change *change = &push->change;

    change_unclaim(change);
    if (change_learn(change) == STATUS_OK && !flag_of(change->config, "alone") &&
        change_drain(change, &push->routers, false) == STATUS_OK)
        return;

    char *names = hostlist_text((const char *const *)push->routers.items, push->routers.count);

    print_complaint("%s may still be drained; see collctl status, and use collctl resume", names);
    free(names);
}

/* Calls that a router is aggregating would be lost with it, and a job may start at any moment. So
 * those that leave are drained first, in an epoch of its own. */
static enum status drain_and_commit(struct push *push)
{
    struct change *change = &push->change;
    struct names leaving = {};
    enum status status;

    find_leaving_routers(push, &leaving);
    if (!leaving.count) {
        status = commit(push);
    } else if ((status = change_drain(change, &leaving, true)) == STATUS_OK) {
        if ((status = change_await_idle(change, &leaving, ROUTER_PATIENCE_SECONDS)) == STATUS_OK &&
            (status = claim_and_check(push, false)) == STATUS_OK)
            status = commit(push);
        if (status != STATUS_OK && push->routers.count)
            resume_routers(push);
    }
    names_clear(&leaving);
    return status;
}

/* New nodes learn the config from one that stays. */
static bool any_stays(const struct push *push)
{
    const struct fabric *now = push->change.fabric;
    struct error name = text_of(push->change.config, "node");

    for (uint32_t v = 0; v < now->n_daemons; v++)
        if (fabric_find(push->fabric, now->vertices[v].name) < push->fabric->n_daemons)
            return true;
    name.text[strcspn(name.text, ".")] = '\0';
    return fabric_find(push->fabric, name.text) < push->fabric->n_daemons;
}

static void print_changes(const json_t *changes, bool is_in_force)
{
    EACH_ITEM (line, changes)
        puts(json_string_value(line));
    if (!json_array_size(changes))
        puts(is_in_force ? "nothing changes" : "the fabric stays the same");
    fflush(stdout);
}

static enum status apply(struct push *push, json_t *changes)
{
    struct change *change = &push->change;
    const struct command *command = change->command;
    bool dry_run = command_option(command, "dry-run") != nullptr;
    bool is_in_force =
        change->record->stamp.epoch && text_equal(push->text, change->record->config);

    if (!command->json)
        print_changes(changes, is_in_force);

    enum status status = claim_and_check(push, dry_run);

    if (status == STATUS_OK && !dry_run && !is_in_force)
        status = drain_and_commit(push);
    if (status != STATUS_OK)
        return status;
    if (dry_run && !command->json) {
        warn_of_silence(change->survey);
        puts("this was a dry run");
        return STATUS_OK;
    }
    return change_report(change, json_pack("{s:O,s:b}", "changes", changes, "dry_run", dry_run));
}

/* The text must last until the end. */
static enum status push_text(struct push *push, const char *origin)
{
    struct error err;

    if (plan_parse_fabric(push->text.bytes, push->text.length, origin, &push->fabric, &err) < 0)
        return complain(STATUS_PROBLEM, "%s", err.text);
    /* Its epoch would beat the cluster's, whose nodes it can neither claim nor check. */
    if (push->change.record->stamp.epoch && flag_of(push->change.config, "alone") &&
        !command_option(push->change.command, "force"))
        return complain(STATUS_PROBLEM,
                        "this node was removed from its cluster; run this on a node that is part "
                        "of it, or use --force if those are gone for good");
    if (!any_stays(push))
        return complain(STATUS_PROBLEM,
                        "%s has no node \"%s\", nor any other that it is linked to, so nobody "
                        "could pass it on; add it to 'nodes', or push on a node that is listed",
                        origin, text_of(push->change.config, "node").text);

    json_t *changes = fabric_difference(push->change.fabric, push->fabric);
    enum status status = apply(push, changes);

    json_decref(changes);
    return status;
}

static void push_close(struct push *push)
{
    change_close(&push->change);
    fabric_free(push->fabric);
    names_clear(&push->routers);
}

static enum status run_push(const struct command *command)
{
    const char *path = command->operands[0];
    struct push push = {};
    struct error err;
    char *text;

    if (settings_read_file(path, &text, &push.text.length, &err) < 0)
        return complain(STATUS_PROBLEM, "%s", err.text);
    push.text.bytes = text;

    enum status status = change_open(command, &push.change);

    if (status == STATUS_OK)
        status = push_text(&push, path);
    push_close(&push);
    free(text);
    return status;
}

static enum status run_rollback(const struct command *command)
{
    struct push push = {};
    enum status status = change_open(command, &push.change);

    if (status == STATUS_OK && !push.change.record->previous.length)
        status =
            complain(STATUS_PROBLEM, "no push has replaced a config, so there is none to restore");
    if (status == STATUS_OK) {
        struct record *record = record_hold(push.change.record);

        push.text = record->previous;
        status = push_text(&push, "the previous config");
        record_release(record);
    }
    push_close(&push);
    return status;
}

#define DRY_RUN_OPTION {"dry-run", nullptr, "show what would change, and stop there"}

const struct verb verb_push = {
    .name = "push",
    .operands = "FILE",
    .summary = "put a fabric.conf in force on every node, under running jobs",
    .min_operands = 1,
    .max_operands = 1,
    .options = {DRY_RUN_OPTION, FORCE_OPTION},
    .run = run_push,
};

const struct verb verb_rollback = {
    .name = "rollback",
    .summary = "restore the config that the last push or rollback replaced",
    .options = {DRY_RUN_OPTION, FORCE_OPTION},
    .run = run_rollback,
};
