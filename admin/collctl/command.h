/* What every verb of collctl gets and shares. A new verb is one 'struct verb', declared at the end
 * of this file and listed in main.c. */
#ifndef COLLCTL_COMMAND_H
#define COLLCTL_COMMAND_H

#include <jansson.h>

#include "daemon/fabric/fabric.h"

#define VERB_OPTIONS_MAX 20
#define REPEATS_MAX 256

enum status {
    STATUS_OK,
    STATUS_PROBLEM,
    STATUS_USAGE,
};

struct verb_option {
    const char *name;  /* without its dashes */
    const char *value; /* how help names the value; NULL for a flag */
    const char *help;
    bool repeats; /* at most one option of a verb */
};

struct command {
    const struct verb *verb;
    char **operands; /* ends with NULL */
    const char *socket;
    const char *fabric_path, *shape; /* at most one, and only for a verb that takes a graph */
    bool json;
    const char *values[VERB_OPTIONS_MAX]; /* by the verb's option */
    unsigned n_repeated;
    const char *repeated[REPEATS_MAX]; /* all values of the option that repeats */
};

struct verb {
    const char *name;
    const char *operands; /* for help, as in "A B"; may be NULL */
    const char *summary;
    unsigned min_operands, max_operands;
    bool takes_graph; /* accepts --fabric and --topology */
    struct verb_option options[VERB_OPTIONS_MAX];
    /* Prints its result, or complains. Exactly one is set: the second is handed the graph. */
    enum status (*run)(const struct command *command);
    enum status (*run_on)(const struct command *command, const struct fabric *fabric);
};

/* The value of one of the verb's options: "" for a flag, and NULL if it was not given. */
const char *command_option(const struct command *command, const char *name);

/* The graph of --fabric or --topology, or else the daemon's. The caller frees it. These two
 * complain themselves when they fail. */
enum status command_fabric(const struct command *command, struct fabric **fabric);
/* The daemon's answer, which the caller owns; or NULL. */
json_t *command_ask(const struct command *command, const char *request);

/* Finds the host or router that the user named, or complains. */
enum status find_daemon(const struct fabric *fabric, const char *name, uint32_t *daemon);
enum status find_host(const struct fabric *fabric, const char *name, uint32_t *host);

/* Prints one line to standard error, and yields 'status'. */
#define complain(status, ...) (print_complaint(__VA_ARGS__), (status))
void print_complaint(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Prints the value and releases it. */
enum status print_json(json_t *value);

json_t *arc_json(const struct fabric *fabric, const struct arc *arc);
/* A tree as its "root", and the "parents" of the other daemons in it. */
json_t *parents_json(const struct fabric *fabric, const uint32_t *parent, uint32_t root);

/* calloc() for a short-lived program: exits when out of memory. */
void *allocate(size_t count, size_t size) __attribute__((returns_nonnull));
/* Returns its argument, or exits if that is NULL. */
void *allocated(void *memory);

extern const struct verb verb_abort, verb_doctor, verb_jobs, verb_top;
extern const struct verb verb_import;
extern const struct verb verb_config, verb_drain, verb_push, verb_rekey, verb_resume, verb_rollback;
extern const struct verb verb_map, verb_place;
extern const struct verb verb_check, verb_explain, verb_keygen, verb_links, verb_route,
    verb_simulate, verb_status, verb_topology, verb_tree;

#endif
