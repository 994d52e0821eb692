/* What a daemon would start from on this machine: its settings, its fabric and its address. */
#include <errno.h>
#include <getopt.h>
#include <netdb.h>
#include <unistd.h>

#include "admin/collctl/doctor.h"
#include "daemon/link/rdma.h"
#include "daemon/serve/answers.h"
#include "daemon/serve/egress.h"
#include "daemon/serve/facts.h"

static const struct fault
    bad_config = {"config", "a config file cannot be used",
                  "correct it; 'collctl check FILE' tries a fabric.conf"},
    no_fabric = {"config", "there is no fabric.conf, so this node would stand alone",
                 "write one, or make one with 'collctl import', and push it once colld runs"},
    not_listed =
        {"config", "this node is not in the fabric",
         "add it to 'nodes' in fabric.conf, or set 'node' in colld.conf to its name there"},
    bad_address = {"address", "the other nodes could not reach this one at its address",
                   "correct its address in fabric.conf, DNS or /etc/hosts, or bring up the "
                   "interface that has it"},
    not_served = {"address", "RDMA does not serve this node's address",
                  "name the RDMA ports' network in 'networks' in fabric.conf"},
    key_unseen = {"key", "this user cannot read the key, so it was not checked",
                  "run collctl doctor as root, or as the daemon's user"};

static bool read_options(const struct command *command, struct options *options, json_t *findings)
{
    static const char *const flags[] = {"--config", "--node", "--key"};
    const char *words[2 * ARRAY_LEN(flags) + 2] = {"colld"};
    struct error err;
    int n = 1;

    for (size_t i = 0; i < ARRAY_LEN(flags); i++)
        if ((words[n + 1] = command_option(command, flags[i] + strlen("--")))) {
            words[n] = flags[i];
            n += 2;
        }
    optind = 0;
    if (options_read(n, (char **)words, options, &err) == OPTIONS_RUN)
        return true;
    findings_add(findings, PROBLEM, &bad_config, NULL, "%s", err.text);
    return false;
}

static struct fabric *read_fabric(const struct command *command, const struct options *options,
                                  json_t *findings)
{
    const char *given = command->fabric_path ? command->fabric_path : options->fabric;
    struct fabric *fabric;
    struct error err;
    int rc = command->shape ? fabric_from_shape(command->shape, &fabric, &err)
                            : fabric_load(*given ? given : DEFAULT_FABRIC, &fabric, &err);

    if (rc == -ENOENT && !*given)
        findings_add(findings, ADVICE, &no_fabric, NULL, NULL);
    else if (rc < 0)
        findings_add(findings, PROBLEM, &bad_config, NULL, "%s", err.text);
    return rc < 0 ? NULL : fabric;
}

/* Debian gives a machine's own name a loopback address, which says nothing of what others find. */
static void judge_address(const struct fabric *fabric, const struct vertex *self, json_t *findings)
{
    struct addrinfo *found;
    bool mine = false, served = false;
    int rc =
        getaddrinfo(self->address, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);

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
        findings_add(findings, ADVICE, &key_unseen, NULL, NULL);
        json_object_del(facts, "key");
    }
    return json_pack("[o*]", facts);
}

json_t *judge_start(const struct command *command, json_t *findings)
{
    static struct options options;
    /* With no fabric, the machine is held to what any cluster would need. */
    static const struct fabric any = {.n_daemons = 2, .transport = TRANSPORT_AUTO};
    char name[PATH_MAX];

    if (!read_options(command, &options, findings))
        return json_array();

    struct fabric *fabric = read_fabric(command, &options, findings);
    snprintf(name, sizeof(name), "%s", options.node);
    if (!*name)
        gethostname(name, sizeof(name) - 1);

    uint32_t self = fabric ? fabric_find(fabric, name) : NO_VERTEX;

    if (fabric && self >= fabric->n_daemons)
        findings_add(findings, PROBLEM, &not_listed, NULL, "its name is %s", name);
    else if (fabric && fabric->n_daemons > 1)
        judge_address(fabric, &fabric->vertices[self], findings);

    json_t *nodes = gather_facts(&options, name, findings);

    judge_machines(nodes, fabric ? fabric : &any, findings);
    fabric_free(fabric);
    return nodes;
}
