/* What status and doctor find wrong. Nodes with the same fault share one finding, so that a fault
 * of a thousand nodes takes as few lines as that of one. */
#ifndef COLLCTL_FINDINGS_H
#define COLLCTL_FINDINGS_H

#include "admin/collctl/answer.h"
#include "admin/collctl/command.h"

enum level {
    PROBLEM, /* makes the exit status 1 */
    ADVICE,
};

struct fault {
    const char *check; /* one word, for scripts */
    const char *text;  /* follows the nodes' names */
    const char *remedy;
};

/* 'findings' is a JSON object that starts empty. 'node' may be NULL. The format gives the
 * particulars of this case; with NULL there are none. */
void findings_add(json_t *findings, enum level level, const struct fault *fault, const char *node,
                  const char *format, ...) __attribute__((format(printf, 5, 6)));

/* A new array, problems first. docs/collctl.md describes the members. */
json_t *findings_list(json_t *findings);

/* These take such an array. */
size_t findings_count(const json_t *list, enum level level);
void findings_print(const json_t *list);

#endif
