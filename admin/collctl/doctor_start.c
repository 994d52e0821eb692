/* What a daemon would start from on this machine: its settings, its fabric and its address. */
#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <netdb.h>
#include <unistd.h>

#include "admin/collctl/doctor.h"
#include "daemon/link/rdma.h"
#include "daemon/serve/edition.h"
#include "daemon/serve/store.h"
#include "daemon/serve/watch/answers.h"
#include "daemon/serve/watch/facts.h"
#include "daemon/system/egress.h"

static const struct fault
    bad_config = {"config", "a config file cannot be used",
                  "correct it; 'collctl check FILE' tries a fabric.conf"},
    no_fabric = {"config", "there is no fabric.conf, so this node would stand alone",
                 "write one, or make one with 'collctl import', and push it once colld runs"},
    not_listed = {"config", "the pushed config leaves this node out",
                  "push one that lists it, or set 'node' in colld.conf to its name there"},
    state_unseen = {"config", "the stored config cannot be read, so fabric.conf was checked",
                    "run collctl doctor as root, or as the daemon's user. A daemon sets a damaged "
                    "file aside, and learns the config anew"},
    bad_address = {"address", "the other nodes could not reach this one at its address",
                   "correct its address in fabric.conf, DNS or /etc/hosts, or bring up the "
                   "interface that has it"},
    not_served = {"address", "RDMA does not serve this node's address",
                  "name the RDMA ports' network in 'networks' in fabric.conf"},
    key_unseen = {"key", "this user cannot read the key, so it was not checked",
                  "run collctl doctor as root, or as the daemon's user"};

static bool read_options(const struct command *command, struct options *options, json_t *findings)
{
    static const char *const flags[] = {"--config", "--node", "--key", "--state-dir"};
    const char *words[2 * ARRAY_LEN(flags) + 4] = {"colld", "--fabric", command->fabric_path};
    struct error err;
    int n = command->fabric_path ? 3 : 1;

    for (size_t i = 0; i < ARRAY_LEN(flags); i++)
        if ((words[n + 1] = command_option(command, flags[i] + strlen("--")))) {
            words[n] = flags[i];
            n += 2;
        }
    optind = 0;
    if (options_read(n, (char **)words, options, &err) == OPTIONS_RUN)
        return true;
    findings_add(findings, PROBLEM, &bad_config, nullptr, "%s", err.text);
    return false;
}

/* Unlike store_load(), this changes nothing. NULL if no config is stored. */
static struct record *read_stored(const struct options *options, json_t *findings)
{
    char path[PATH_MAX + sizeof("/" STORE_FILE)];
    struct record *record = nullptr;
    struct error err;

    snprintf(path, sizeof(path), "%s/" STORE_FILE, options->state_dir);

    int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);

    if (fd < 0 && errno != ENOENT)
        findings_add(findings, ADVICE, &state_unseen, nullptr, "%s: %m", path);
    else if (fd >= 0 && record_read(fd, &record, &err) < 0)
        findings_add(findings, ADVICE, &state_unseen, nullptr, "%s %s", path, err.text);
    if (fd >= 0)
        close(fd);
    return record;
}

/* NULL if the daemon would not start. */
static struct edition *read_edition(const struct options *options, json_t *findings)
{
    struct record *record = read_stored(options, findings);
    struct edition *edition = nullptr;
    struct error err;

    if ((!record && edition_read_file(options, &record, &err) < 0) ||
        edition_create(record, options, &edition, &err) < 0)
        findings_add(findings, PROBLEM, &bad_config, nullptr, "%s", err.text);
    else if (edition->alone)
        findings_add(findings, ADVICE, record->stamp.epoch ? &not_listed : &no_fabric, nullptr,
                     nullptr);
    record_release(record);
    return edition;
}

/* Debian gives a machine's own name a loopback address, which says nothing of what others find. */
static void judge_address(const struct fabric *fabric, const struct vertex *self, json_t *findings)
{
    struct addrinfo *found;
    bool mine = false, served = false;
    int rc =
        getaddrinfo(self->address, nullptr, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);

    if (rc != 0) {
        findings_add(findings, PROBLEM, &bad_address, self->name, "cannot look up %s: %s",
                     self->address, gai_strerror(rc));
        return;
    }
    for (const struct addrinfo *at = found; at; at = at->ai_next) {
        union address address = address_from(at->ai_addr);

        mine |= egress_toward(&address).local;
        served |= address_is_loopback(&address) || rdma_serves(&address.any);
    }
    freeaddrinfo(found);
    if (!mine)
        findings_add(findings, PROBLEM, &bad_address, self->name,
                     "%s is no address of this machine", self->address);
    else if (!served && fabric->transport != TRANSPORT_TCP && !fabric->n_networks &&
             rdma_has_active_port())
        findings_add(findings, PROBLEM, &not_served, self->name, "%s is not on an RDMA port",
                     self->address);
}

static json_t *gather_facts(const struct options *options, const char *name, json_t *findings)
{
    json_t *facts = facts_gather(options->key);

    json_object_set_new(facts, "node", answer_text(name));
    if (access(options->key, R_OK) < 0 && errno == EACCES) {
        findings_add(findings, ADVICE, &key_unseen, nullptr, nullptr);
        json_object_del(facts, "key");
    }
    return json_pack("[o*]", facts);
}

json_t *judge_start(const struct command *command, json_t *findings)
{
    static struct options options;
    /* With no fabric, the machine is held to what any cluster would need. */
    static const struct fabric any = {.n_daemons = 2, .transport = TRANSPORT_AUTO};

    if (!read_options(command, &options, findings))
        return json_array();

    struct edition *edition = read_edition(&options, findings);
    const struct fabric *fabric = edition && !edition->alone ? edition->epoch.fabric : &any;
    const struct vertex *self =
        edition ? &edition->epoch.fabric->vertices[edition->epoch.self] : nullptr;
    json_t *nodes = gather_facts(&options, self ? self->name : "localhost", findings);

    if (self && edition->epoch.fabric->n_daemons > 1)
        judge_address(fabric, self, findings);
    judge_machines(nodes, fabric, findings);
    edition_free(edition);
    return nodes;
}
