/* What the administrator asks of the planner: the 'trees' and 'rules' of fabric.conf. */
#ifndef FABRIC_POLICY_H
#define FABRIC_POLICY_H

#include "daemon/fabric/fabric.h"
#include "libcoll/core/call.h"

#define POLICY_TREES_MAX 64
#define POLICY_RULES_MAX 256

/* A tree over some or all of the daemons. Each child is fabric_adjacent() to its parent. */
struct policy_tree {
    char *name;
    unsigned line;
    uint32_t root;
    uint32_t *parent; /* by daemon; NO_VERTEX for the root, and for daemons outside the tree */
};

/* At most one of 'algorithm' and 'tree' is set. With neither, the rule only tunes. */
struct policy_rule {
    unsigned line;
    uint32_t kinds;                 /* bit k is set for each enum call_kind k that it names */
    bool every_kind;                /* it names no collective, so all bits of 'kinds' are set */
    uint64_t min_bytes, max_bytes;  /* both included */
    char *algorithm;                /* in lower case, or NULL; the plan layer checks the name */
    const struct policy_tree *tree; /* or NULL */
    uint64_t chunk_bytes;           /* 0 leaves it to the planner */
    uint32_t concurrent_sends;      /* likewise */
};

struct policy {
    char *origin; /* errors about a rule start with "ORIGIN:LINE: " */
    unsigned n_trees, n_rules;
    struct policy_tree *trees;
    struct policy_rule *rules; /* in the file's order: the first that fits wins */
};

static inline bool policy_tree_has(const struct policy_tree *tree, uint32_t daemon)
{
    return daemon == tree->root || tree->parent[daemon] != NO_VERTEX;
}

/* 'bytes' is the size of a rank's largest buffer. */
static inline bool policy_rule_fits(const struct policy_rule *rule, unsigned kind, uint64_t bytes)
{
    return (rule->kinds >> kind & 1) && rule->min_bytes <= bytes && bytes <= rule->max_bytes;
}

/* The tree of that name, in any letter case, or NULL. */
const struct policy_tree *policy_find_tree(const struct policy *policy, const char *name);

#endif
