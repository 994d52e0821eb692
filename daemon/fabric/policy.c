#include "daemon/fabric/policy.h"

#include <stdlib.h>
#include <strings.h>

#include "daemon/fabric/build.h"

const struct policy_tree *policy_find_tree(const struct policy *policy, const char *name)
{
    for (unsigned i = 0; i < policy->n_trees; i++)
        if (strcasecmp(policy->trees[i].name, name) == 0)
            return &policy->trees[i];
    return nullptr;
}

static uint64_t digest_rule(uint64_t hash, const struct policy *policy,
                            const struct policy_rule *rule)
{
    const uint64_t words[] = {
        rule->kinds,       rule->min_bytes,        rule->max_bytes,
        rule->chunk_bytes, rule->concurrent_sends, rule->tree ? rule->tree - policy->trees : -1,
    };

    for (size_t i = 0; i < ARRAY_LEN(words); i++)
        hash = hash_mix(hash, words[i]);
    return hash_name(hash, rule->algorithm ? rule->algorithm : "");
}

uint64_t policy_digest(uint64_t hash, const struct policy *policy, uint32_t n_daemons)
{
    for (unsigned i = 0; i < policy->n_trees; i++) {
        hash = hash_name(hash, policy->trees[i].name);
        for (uint32_t daemon = 0; daemon < n_daemons; daemon++)
            hash = hash_mix(hash, policy->trees[i].parent[daemon]);
    }
    for (unsigned i = 0; i < policy->n_rules; i++)
        hash = digest_rule(hash, policy, &policy->rules[i]);
    return hash;
}

void policy_free(struct policy *policy)
{
    if (!policy)
        return;
    for (unsigned i = 0; i < policy->n_trees; i++) {
        free(policy->trees[i].name);
        free(policy->trees[i].parent);
    }
    for (unsigned i = 0; i < policy->n_rules; i++)
        free(policy->rules[i].algorithm);
    free(policy->trees);
    free(policy->rules);
    free(policy->origin);
    free(policy);
}
