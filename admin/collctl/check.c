/* collctl check: reads a fabric.conf as a daemon would, without one. */
#include <inttypes.h>

#include "admin/collctl/draw.h"
#include "admin/collctl/terminal.h"
#include "daemon/fabric/policy.h"
#include "daemon/plan/choose.h"

static enum status report(const struct command *command, const struct fabric *fabric)
{
    const struct policy *policy = fabric->policy;
    struct error err;
    char digest[17];

    if (plan_check_policy(fabric, &err) < 0)
        return complain(STATUS_PROBLEM, "%s", err.text);
    snprintf(digest, sizeof(digest), "%016" PRIx64, fabric->digest);
    if (command->json)
        return print_json(json_pack("{s:s, s:i, s:i, s:i, s:i, s:s}", "kind",
                                    fabric_kind_names[fabric->kind], "hosts", fabric->n_hosts,
                                    "routers", fabric->n_daemons - fabric->n_hosts, "trees",
                                    policy->n_trees, "rules", policy->n_rules, "digest", digest));
    paint(GREEN, "valid");
    printf(": %s\ntransport %s, %u tree%s, %u rule%s, digest %s\n", describe_fabric(fabric).text,
           fabric_transport_names[fabric->transport], policy->n_trees, plural(policy->n_trees),
           policy->n_rules, plural(policy->n_rules), digest);
    return STATUS_OK;
}

static enum status run_check(const struct command *command)
{
    struct command source = *command;
    struct fabric *fabric;

    if ((command->operands[0] != nullptr) == (command->fabric_path || command->shape))
        return complain(STATUS_USAGE, "check reads one fabric; write collctl check FILE");
    if (command->operands[0])
        source.fabric_path = command->operands[0];

    enum status status = command_fabric(&source, &fabric);
    if (status == STATUS_OK)
        status = report(command, fabric);
    fabric_free(fabric);
    return status;
}

const struct verb verb_check = {
    .name = "check",
    .operands = "FILE",
    .summary = "validate a fabric.conf",
    .max_operands = 1,
    .takes_graph = true,
    .run = run_check,
};
