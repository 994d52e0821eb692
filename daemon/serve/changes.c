#include "daemon/serve/changes.h"

#include <fcntl.h>
#include <ifaddrs.h>
#include <inttypes.h>
#include <libgen.h>
#include <netdb.h>
#include <stdlib.h>
#include <unistd.h>

#include "daemon/link/address.h"
#include "daemon/link/rdma.h"
#include "daemon/serve/host.h"
#include "daemon/serve/watch/answers.h"
#include "libcoll/core/clock.h"

static json_t *hex(uint64_t value)
{
    return json_sprintf("%016" PRIx64, value);
}

static uint64_t token_of(const struct inquiry *inquiry)
{
    return strtoull(inquiry_operand(inquiry), nullptr, 16);
}

/* A view is kept until its last call has ended, and the next is made within a tick. */
static bool is_aggregating(const struct host *host)
{
    return host->group && host->flow && host->n_present && flow_uses_routers(host->flow) &&
           host_oldest_call(host) < group_failure(host->group)->seq;
}

static void add_partner(void *partners, const char *name)
{
    json_object_set_new(partners, name, json_true());
}

json_t *changes_standing(struct server *server, [[maybe_unused]] const struct inquiry *inquiry)
{
    json_t *standing = configs_describe(server->configs, false), *partners = json_object();
    json_int_t groups = 0, aggregating = 0;

    LIST_EACH (host, &server->hosts, struct host, in_server) {
        groups++;
        aggregating += is_aggregating(host);
        if (host->group)
            group_name_partners(host->group, add_partner, partners);
    }
    json_object_del(standing, "summary");
    json_object_update_new(standing,
                           json_pack("{s:o,s:I,s:I,s:I,s:o,s:b}", "record",
                                     hex(server->configs->running->record->stamp.digest), "ranks",
                                     (json_int_t)server->sessions.count, "groups", groups,
                                     "aggregating", aggregating, "partners", partners, "is_drained",
                                     configs_is_drained(server->configs, server->self)));
    return standing;
}

static json_t *own_addresses(void)
{
    json_t *addresses = json_array();
    struct ifaddrs *all;
    char text[NI_MAXHOST];

    if (getifaddrs(&all) < 0)
        return addresses;
    for (const struct ifaddrs *at = all; at; at = at->ifa_next)
        if (at->ifa_addr && getnameinfo(at->ifa_addr, address_length(at->ifa_addr), text,
                                        sizeof(text), nullptr, 0, NI_NUMERICHOST) == 0)
            json_array_append_new(addresses, answer_text(text));
    freeifaddrs(all);
    return addresses;
}

static bool can_store(const struct options *options)
{
    struct options copy = *options;

    return access(options->state_dir, W_OK) == 0 ||
           (errno == ENOENT && access(dirname(copy.state_dir), W_OK) == 0);
}

static json_t *obstacle(const struct server *server)
{
    uint64_t fingerprint;
    struct error err;

    if (!can_store(server->options))
        error_set(&err, "it cannot write to %s: %m; create that for the user that runs colld",
                  server->options->state_dir);
    else if (server->fabric->n_daemons > 1 ||
             peers_load_key(server->peers, &fingerprint, &err) == 0)
        return nullptr;
    return answer_text(err.text);
}

json_t *changes_claim(struct server *server, const struct inquiry *inquiry)
{
    struct configs *configs = server->configs;
    json_t *standing = changes_standing(server, inquiry);
    uint64_t now = clock_ns(), token = token_of(inquiry);

    json_object_update_new(standing,
                           json_pack("{s:b,s:o,s:o*}", "rdma", rdma_has_active_port(), "addresses",
                                     own_addresses(), "in_the_way", obstacle(server)));
    if (!inquiry->is_admin || !token)
        return standing;
    if (now >= configs->claimed_until_ns || configs->claim == token) {
        configs->claim = token;
        configs->claimed_until_ns = now + CLAIM_NS;
    }
    json_object_set_new(standing, "granted", json_boolean(configs->claim == token));
    return standing;
}

json_t *changes_unclaim(struct server *server, const struct inquiry *inquiry)
{
    if (server->configs->claim == token_of(inquiry))
        server->configs->claimed_until_ns = 0;
    return json_object();
}

json_t *changes_keys(struct server *server, const struct inquiry *inquiry)
{
    uint64_t fingerprint;
    struct error err;

    if (peers_load_key(server->peers, &fingerprint, &err) < 0)
        return json_pack("{s:o}", "problem", answer_text(err.text));
    if (*inquiry_operand(inquiry) && token_of(inquiry) == fingerprint)
        peers_retire_key(server->peers);
    return json_pack("{s:o,s:b}", "key", hex(fingerprint), "older",
                     peers_have_older_key(server->peers));
}

json_t *changes_config(struct server *server)
{
    json_t *config = configs_describe(server->configs, true);
    json_int_t neighbours = 0, answered = 0, unlike = 0;
    struct peer_status status;
    const struct link_report *own =
        linkstate_report(cluster_linkstate(server->cluster), server->self);

    for (; neighbours < own->n_links; neighbours++) {
        peers_status(server->peers, own->links[neighbours].peer, &status);
        answered += status.up || status.other_config;
        unlike += status.other_config;
    }
    json_object_update_new(config,
                           json_pack("{s:s,s:o,s:I,s:I,s:I}", "node", server_name(server), "file",
                                     answer_text(edition_file(server->options)), "neighbours",
                                     neighbours, "answered", answered, "unlike", unlike));
    return config;
}

int changes_install(struct server *server, int fd, struct error *err)
{
    struct configs *configs = server->configs;
    struct record *record;

    /* Any other kind of file could keep the daemon waiting. */
    if (fcntl(fd, F_GET_SEALS) < 0)
        return fail(err, COLL_EINVAL, "no config came; use the collctl that came with the daemon");
    if (record_read(fd, &record, err) < 0)
        return fail(err, COLL_EINVAL, "what collctl sent %s; use the one that came with the daemon",
                    err->text);

    bool is_next = record->stamp.epoch == configs->newest->stamp.epoch + 1;

    if (is_next)
        configs_take(configs, record);
    record_release(record);
    return is_next ? COLL_OK
                   : fail(err, COLL_EINVAL, "another change came first: %s",
                          record_describe(configs->newest).text);
}
