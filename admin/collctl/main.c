/* collctl: finds the verb, reads its options and runs it. */
#include <errno.h>
#include <getopt.h>
#include <stdlib.h>
#include <string.h>

#include "admin/collctl/command.h"
#include "daemon/fabric/names.h"
#include "libcoll/core/protocol.h"

#define HELP_COLUMN 24
#define FIRST_CODE 256 /* getopt's code for an option is this plus its index */

static const struct verb *const verbs[] = {
    &verb_status,   &verb_links,  &verb_jobs,  &verb_abort,   &verb_top,      &verb_doctor,
    &verb_topology, &verb_route,  &verb_tree,  &verb_explain, &verb_simulate, &verb_map,
    &verb_place,    &verb_check,  &verb_push,  &verb_config,  &verb_rollback, &verb_drain,
    &verb_resume,   &verb_keygen, &verb_rekey, &verb_import,
};

enum {
    SOCKET,
    JSON,
    FABRIC,
    TOPOLOGY,
    HELP,
    VERSION,
    COMMON_OPTIONS
};

static const struct verb_option common_options[COMMON_OPTIONS] = {
    [SOCKET] = {"socket", "PATH", "the daemon's socket; else $COLL_SOCKET, else " DEFAULT_SOCKET},
    [JSON] = {"json", nullptr, "print the result as JSON"},
    [FABRIC] = {"fabric", "FILE", "take the graph from a fabric.conf, and not from the daemon"},
    [TOPOLOGY] = {"topology", "SHAPE",
                  "or from a shape: switched:8, mesh:4x4, torus:4x4x4, fat-tree:4x4"},
    [HELP] = {"help", nullptr, "explain collctl, or one verb"},
    [VERSION] = {"version", nullptr, "print the version"},
};

static void print_row(const char *dashes, const char *name, const char *value, const char *help)
{
    int used = printf("  %s%s %s", dashes, name, value ? value : "");

    if (used >= HELP_COLUMN) {
        putchar('\n');
        used = 0;
    }
    printf("%*s%s\n", HELP_COLUMN - used, "", help);
}

static void print_options(const struct verb_option *options, unsigned count)
{
    for (unsigned i = 0; i < count && options[i].name; i++)
        print_row("--", options[i].name, options[i].value, options[i].help);
}

static enum status print_help(const struct verb *verb)
{
    if (verb) {
        printf("Usage: collctl %s [OPTION...] %s\n  %s\n\nOptions:\n", verb->name,
               verb->operands ? verb->operands : "", verb->summary);
        print_options(verb->options, VERB_OPTIONS_MAX);
        print_options(common_options, verb->takes_graph ? HELP : FABRIC);
        return STATUS_OK;
    }
    puts("Usage: collctl [OPTION...] VERB ...\n\nVerbs:");
    for (size_t i = 0; i < ARRAY_LEN(verbs); i++)
        print_row("", verbs[i]->name, verbs[i]->operands, verbs[i]->summary);
    puts("\nOptions, before or after the verb:");
    print_options(common_options, COMMON_OPTIONS);
    puts("\nExit status: 0 for healthy or done, 1 for a problem, 2 for wrong usage.");
    return STATUS_OK;
}

static enum status find_verb(const char *name, const struct verb **verb)
{
    const char *names[ARRAY_LEN(verbs)];

    for (size_t i = 0; i < ARRAY_LEN(verbs); i++) {
        names[i] = verbs[i]->name;
        if (strcmp(name, names[i]) == 0) {
            *verb = verbs[i];
            return STATUS_OK;
        }
    }
    return complain(STATUS_USAGE, "unknown verb '%s'; did you mean '%s'? See collctl --help", name,
                    nearest_name(name, names, ARRAY_LEN(names)));
}

/* Reads the options up to the verb; or, once that is known, all the rest. */
static enum status read_options(int argc, char **argv, struct command *command, const char **common)
{
    struct option options[COMMON_OPTIONS + VERB_OPTIONS_MAX + 1] = {};
    int count = command->verb ? COMMON_OPTIONS + VERB_OPTIONS_MAX : COMMON_OPTIONS, code;

    for (int i = 0; i < count; i++) {
        const struct verb_option *option =
            i < COMMON_OPTIONS ? &common_options[i] : &command->verb->options[i - COMMON_OPTIONS];

        options[i] =
            (struct option){option->name, option->value != nullptr, nullptr, FIRST_CODE + i};
    }
    argv[0] = "collctl"; /* getopt starts its own complaints with this */
    optind = 0;
    while ((code = getopt_long(argc, argv, command->verb ? "h" : "+h", options, nullptr)) != -1) {
        int index = code == 'h' ? HELP : code - FIRST_CODE;

        if (index < 0)
            return complain(STATUS_USAGE, "see collctl %s --help",
                            command->verb ? command->verb->name : "[VERB]");
        *(index < COMMON_OPTIONS ? &common[index] : &command->values[index - COMMON_OPTIONS]) =
            optarg ? optarg : "";
        if (index < COMMON_OPTIONS || !command->verb->options[index - COMMON_OPTIONS].repeats)
            continue;
        if (command->n_repeated == REPEATS_MAX)
            return complain(STATUS_USAGE, "--%s is given too often; the limit is %d",
                            options[index].name, REPEATS_MAX);
        command->repeated[command->n_repeated++] = optarg;
    }
    return STATUS_OK;
}

static enum status check_usage(const struct command *command, unsigned n_operands)
{
    const struct verb *verb = command->verb;

    if (n_operands < verb->min_operands || n_operands > verb->max_operands)
        return complain(STATUS_USAGE, "too %s operands; write collctl %s %s",
                        n_operands < verb->min_operands ? "few" : "many", verb->name,
                        verb->operands ? verb->operands : "alone");
    if (command->fabric_path && command->shape)
        return complain(STATUS_USAGE, "--fabric and --topology each give a graph; keep one");
    if ((command->fabric_path || command->shape) && !verb->takes_graph)
        return complain(STATUS_USAGE, "%s takes no graph; leave out --fabric and --topology",
                        verb->name);
    return STATUS_OK;
}

static enum status run_verb(const struct command *command)
{
    struct fabric *fabric;

    if (command->verb->run)
        return command->verb->run(command);

    enum status status = command_fabric(command, &fabric);
    if (status == STATUS_OK)
        status = command->verb->run_on(command, fabric);
    fabric_free(fabric);
    return status;
}

static const char *default_socket(void)
{
    const char *path = getenv("COLL_SOCKET");

    return path && *path ? path : DEFAULT_SOCKET;
}

static enum status run(int argc, char **argv)
{
    const char *common[COMMON_OPTIONS] = {[SOCKET] = default_socket()};
    struct command command = {};

    if (read_options(argc, argv, &command, common) != STATUS_OK)
        return STATUS_USAGE;
    if (optind < argc && strcmp(argv[optind], "help") == 0)
        common[HELP] = argv[optind++];
    argc -= optind;
    argv += optind;
    if (argc > 0 && (find_verb(argv[0], &command.verb) != STATUS_OK ||
                     read_options(argc, argv, &command, common) != STATUS_OK))
        return STATUS_USAGE;
    if (common[HELP])
        return print_help(command.verb);
    if (common[VERSION])
        return puts("collctl " COLL_VERSION) < 0 ? STATUS_PROBLEM : STATUS_OK;
    if (!command.verb)
        return complain(STATUS_USAGE, "no verb was given; see collctl --help");
    command.operands = argv + optind;
    command.socket = common[SOCKET];
    command.json = common[JSON] != nullptr;
    command.fabric_path = common[FABRIC];
    command.shape = common[TOPOLOGY];
    return check_usage(&command, argc - optind) == STATUS_OK ? run_verb(&command) : STATUS_USAGE;
}

int main(int argc, char **argv)
{
    enum status status = run(argc, argv);

    if (fflush(stdout) != 0 || ferror(stdout))
        return complain(STATUS_PROBLEM, "cannot write the output: %s", strerror(errno));
    return status;
}
