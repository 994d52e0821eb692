#include "admin/collctl/scenario.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "admin/collctl/option.h"
#include "admin/collctl/terminal.h"
#include "admin/collctl/without.h"
#include "daemon/fabric/hostlist.h"
#include "daemon/fabric/units.h"

#define ELEMENT_TYPE COLL_U32
#define OPS                                                                                        \
    "barrier, bcast, reduce, allreduce, scan, exscan, gather, scatter, allgather, "                \
    "alltoall or reduce_scatter"

static enum status read_links(const struct command *command, struct fabric *fabric)
{
    if (rate_option(command, "link-rate", &fabric->link_rate) ||
        time_option(command, "latency", &fabric->hop_seconds) ||
        time_option(command, "overhead", &fabric->chunk_seconds))
        return STATUS_USAGE;
    if (fabric->hop_seconds == 0 || fabric->chunk_seconds == 0)
        return complain(STATUS_USAGE, "--%s is 0; give more than that",
                        fabric->hop_seconds == 0 ? "latency" : "overhead");
    if (command_option(command, "link-rate")) {
        fabric->rate_known = true;
        for (uint32_t a = 0; a < fabric->n_arcs; a++)
            fabric->arcs[a].rate = fabric->link_rate;
    }
    return STATUS_OK;
}

/* 'hosts' has room for all of the fabric's. */
static enum status read_hosts(const struct scenario *s, uint32_t *hosts, uint32_t *n)
{
    const char *text = command_option(s->command, "hosts");
    struct names names = {};
    struct error err;
    enum status status = STATUS_OK;

    if (text && hostlist_expand(text, s->fabric->n_hosts, &names, &err) < 0)
        status = complain(STATUS_USAGE, "--hosts: %s", err.text);
    *n = names.count;
    for (uint32_t host = 0; !text && host < s->fabric->n_hosts; host++)
        if (!without_names(s->command, s->fabric, host))
            hosts[(*n)++] = host;
    for (uint32_t i = 0; status == STATUS_OK && i < names.count; i++)
        status = find_host(s->fabric, names.items[i], &hosts[i]);
    names_clear(&names);
    if (status == STATUS_OK && *n < 2)
        return complain(STATUS_PROBLEM, "ranks on one host use no link; give two hosts or more");
    return status;
}

static void shuffle(uint32_t *items, uint32_t n, uint64_t seed)
{
    for (uint32_t i = n; i > 1; i--) {
        uint32_t other = (uint32_t)(hash_mix(hash_mix(seed, 0), i) % i), item = items[other];

        items[other] = items[i - 1];
        items[i - 1] = item;
    }
}

static enum status deal_ranks(struct scenario *s, const uint32_t *hosts, uint32_t n_hosts)
{
    uint32_t each = 1, seed = 0;

    if (number_option(s->command, "ranks-per-host", 1, RANKS_MAX / n_hosts, &each) ||
        number_option(s->command, "shuffle", 0, UINT32_MAX, &seed))
        return STATUS_USAGE;

    uint32_t n_ranks = n_hosts * each, *host_of = allocate(n_ranks, sizeof(*host_of));

    for (uint32_t rank = 0; rank < n_ranks; rank++)
        host_of[rank] = hosts[rank / each];
    if (command_option(s->command, "shuffle"))
        shuffle(host_of, n_ranks, seed);
    s->view = view_create(s->fabric, host_of, n_ranks, true);
    free(host_of);
    return s->view ? STATUS_OK : complain(STATUS_PROBLEM, "out of memory");
}

static enum status read_view(struct scenario *s)
{
    uint32_t *hosts = allocate(s->fabric->n_hosts, sizeof(*hosts)), n;
    enum status status = read_hosts(s, hosts, &n);

    if (status == STATUS_OK)
        status = deal_ranks(s, hosts, n);
    free(hosts);
    return status == STATUS_OK ? without_apply(s->command, s->view) : status;
}

/* The size is rounded to the nearest whole element in each block, and one at least. */
static enum status read_size(struct scenario *s)
{
    const struct call_traits *traits = &call_traits[s->call.kind];
    uint64_t step = type_size(ELEMENT_TYPE) * call_blocks(&s->call, s->view->n_ranks);
    uint64_t bytes = step;

    if (size_option(s->command, "bytes", &bytes))
        return STATUS_USAGE;
    if (s->call.kind == CALL_BARRIER)
        return STATUS_OK;
    if (!bytes)
        return complain(STATUS_USAGE, "a call of no bytes runs as a barrier; give --op barrier");
    s->call.type = ELEMENT_TYPE;
    s->call.op = traits->reduces ? COLL_SUM : 0;
    s->call.count = max_u64(bytes / step + (bytes % step > step / 2), 1);
    s->bytes = s->call.count * step;
    if (!call_fits(&s->call, s->view->n_ranks))
        return complain(STATUS_USAGE, "--bytes is past the limit of %s for a buffer; give less",
                        format_size(CALL_BUFFER_MAX_BYTES).text);
    return STATUS_OK;
}

static enum status read_call(struct scenario *s)
{
    const char *op = command_option(s->command, "op");
    int kind = op ? call_kind_by_name(op) : CALL_ALLREDUCE;

    if (kind < 0 || call_traits[kind].counts != COUNTS_EQUAL)
        return complain(STATUS_USAGE, "--op is '%s'; give " OPS, op);
    s->call.kind = (uint8_t)kind;
    if (command_option(s->command, "root") && !call_traits[kind].rooted)
        return complain(STATUS_USAGE, "%s has no root; leave out --root, or give another --op",
                        call_traits[kind].name);
    if (number_option(s->command, "root", 0, s->view->n_ranks - 1, &s->call.root))
        return STATUS_USAGE;
    return read_size(s);
}

static enum status refuse_algorithm(const struct scenario *s, bool unknown)
{
    struct choice choices[CHOICES_MAX];
    struct error names = {""};
    int n = choice_list(s->view, &s->call, choices);

    for (int i = 0; i < n; i++)
        error_set(&names, "%s%s%s", names.text, i ? ", " : "", choices[i].algorithm);
    return complain(unknown ? STATUS_USAGE : STATUS_PROBLEM, "'%.80s' %s; this %s can use %s",
                    command_option(s->command, "algorithm"),
                    unknown ? "is no algorithm" : "does not fit this call or these hosts",
                    call_traits[s->call.kind].name, names.text);
}

static enum status choose(struct scenario *s)
{
    const char *name = command_option(s->command, "algorithm");
    struct wish *wish = &s->wish;

    if (size_option(s->command, "chunk", &wish->chunk_bytes) ||
        number_option(s->command, "concurrent-sends", 1, RANKS_MAX, &wish->sends_at_once))
        return STATUS_USAGE;
    if (command_option(s->command, "chunk") && wish->chunk_bytes < type_size(ELEMENT_TYPE))
        return complain(STATUS_USAGE, "--chunk is too small for one element; give 4 or more");
    wish->tree = name ? policy_find_tree(s->fabric->policy, name) : nullptr;
    wish->algorithm = wish->tree ? nullptr : name;
    s->wished = name || wish->chunk_bytes || wish->sends_at_once;

    int rc = choice_make(s->view, &s->call, s->wished ? wish : nullptr, &s->choice);

    if (rc < 0 && rc != -ENOMEM && name)
        return refuse_algorithm(s, rc == -ENOENT);
    return rc < 0 ? complain(STATUS_PROBLEM, "cannot plan the call: %s", strerror(-rc)) : STATUS_OK;
}

enum status scenario_run(const struct command *command,
                         enum status (*use)(const struct scenario *scenario))
{
    struct scenario s = {.command = command};
    enum status status = command_fabric(command, &s.fabric);

    if (status == STATUS_OK)
        status = read_links(command, s.fabric);
    if (status == STATUS_OK)
        status = read_view(&s);
    if (status == STATUS_OK)
        status = read_call(&s);
    if (status == STATUS_OK)
        status = choose(&s);
    if (status == STATUS_OK)
        status = use(&s);
    view_free(s.view);
    fabric_free(s.fabric);
    return status;
}

struct error describe_call(const struct scenario *s)
{
    struct error line;

    error_set(&line, "%s", call_traits[s->call.kind].name);
    if (s->bytes)
        error_set(&line, "%s of %s", line.text, format_size(s->bytes).text);
    error_set(&line, "%s among %u ranks on %u hosts", line.text, s->view->n_ranks,
              s->view->n_members);
    if (call_traits[s->call.kind].rooted)
        error_set(&line, "%s, root %s", line.text,
                  s->fabric->vertices[s->view->members[s->view->member_of[s->call.root]]].name);
    return line;
}

struct error describe_choice(const struct choice *choice)
{
    struct error details = {""}, line;

    if (choice->n_trees > 1)
        error_set(&details, ", %u trees", choice->n_trees);
    if (choice->sends_at_once)
        error_set(&details, "%s, %u send%s at once", details.text, choice->sends_at_once,
                  plural(choice->sends_at_once));
    if (choice->chunk_bytes)
        error_set(&details, "%s, chunks up to %s", details.text,
                  format_size(choice->chunk_bytes).text);
    error_set(&line, "%s%s", choice->tree ? choice->tree->name : choice->algorithm, details.text);
    return line;
}

json_t *choice_json(const struct choice *choice)
{
    return json_pack("{s:s, s:I, s:I, s:f}", "algorithm", choice->algorithm, "chunk_bytes",
                     (json_int_t)choice->chunk_bytes, "concurrent_sends",
                     (json_int_t)choice->sends_at_once, "predicted_seconds", choice->seconds);
}

json_t *scenario_json(const struct scenario *s)
{
    json_t *object = json_pack("{s:s, s:I, s:i, s:i}", "op", call_traits[s->call.kind].name,
                               "bytes", (json_int_t)s->bytes, "ranks", (int)s->view->n_ranks,
                               "members", (int)s->view->n_members);

    json_object_update_new(object, choice_json(&s->choice));
    json_object_set_new(object, "bound_seconds", json_real(plan_bound_seconds(s->view, &s->call)));
    return object;
}

double *scenario_loads(const struct scenario *s)
{
    double *loads = allocate(s->fabric->n_arcs, sizeof(*loads));

    if (choice_loads(s->view, &s->call, &s->choice, loads) < 0)
        exit(complain(STATUS_PROBLEM, "out of memory"));
    return loads;
}

struct quantity format_load(double bytes)
{
    return format_size(bytes < 0x1p64 ? (uint64_t)(bytes + 0.5) : UINT64_MAX);
}
