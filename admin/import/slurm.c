/* Slurm's topology.conf, and what 'scontrol show topology' prints. */
#include <stdlib.h>
#include <string.h>

#include "admin/import/hierarchy.h"
#include "daemon/fabric/hostlist.h"

#define SIZES_MAX 16

#define SKIPPED_INCLUDE "skipped Include lines; join the files with cat, and import the result"
#define SKIPPED_SPEED "skipped LinkSpeed, which has no unit; give the rate with --link-rate"
#define SKIPPED_RING "took each ring for a switch, and skipped its own cables"
#define SKIPPED_AGGREGATE "skipped AggregatedBlock lines; add a BlockSizes line to group the blocks"

enum key {
    SWITCH_NAME,
    BLOCK_NAME,
    RING_NAME,
    NODES,
    SWITCHES,
    LINK_SPEED,
    BLOCK_SIZES,
    /* Only scontrol prints these. */
    LEVEL,
    BLOCK_INDEX,
    BLOCK_SIZE,
    AGGREGATED_BLOCK,
    KEYS
};

static const char *const key_names[KEYS] = {"SwitchName", "BlockName", "RingName",       "Nodes",
                                            "Switches",   "LinkSpeed", "BlockSizes",     "Level",
                                            "BlockIndex", "BlockSize", "AggregatedBlock"};

struct mention {
    unsigned line; /* of its definition, or else where it was first named */
    bool defined, is_block;
};

struct slurm {
    struct lines *lines;
    struct wiring *wiring;
    struct mention *mentions; /* of the switches that the file names */
    uint32_t n_mentions;
    struct cables edges; /* from parents to children */
    uint64_t n_listed;   /* names in all lists so far */
    unsigned n_sizes;
    unsigned long sizes[SIZES_MAX];
};

/* Takes the comment and the escapes off a line. True if the next line continues it. */
static bool strip(char *text)
{
    char *out = text;
    bool continues = false;

    for (const char *at = text; *at && *at != '#'; at++) {
        const char *rest = *at == '\\' ? at + 1 + strspn(at + 1, BLANKS) : "-";

        continues = *rest == '\0' || (*rest == '#' && rest > at + 1);
        if (continues)
            break;
        at += *at == '\\';
        *out++ = *at;
    }
    *out = '\0';
    return continues;
}

/* As lines_next(), for a line and those that continue it. */
static int next_statement(struct lines *lines)
{
    size_t length = 0;
    int rc = lines_next(lines, 0);

    while (rc > 0 && strip(lines->text + length)) {
        length += strlen(lines->text + length);

        int more = lines_next(lines, length);
        if (more <= 0)
            return more < 0 ? more : 1;
    }
    return rc;
}

static int find_key(struct lines *lines, const char *word, enum key *key)
{
    for (*key = 0; *key < KEYS; ++*key)
        if (strcasecmp(word, key_names[*key]) == 0)
            return 0;
    return lines_fail(lines, "unknown key '%.60s'; did you mean '%s'?", word,
                      nearest_name(word, key_names, LEVEL));
}

static int refuse_word(struct lines *lines, const char *word)
{
    if (*word == '-')
        return lines_fail(lines, "this looks like topology.yaml; import what 'scontrol show "
                                 "topology' prints instead");
    return lines_fail(lines,
                      "'%.60s' is not KEY=VALUE; write lines like SwitchName=s0 Nodes=n[0-15], "
                      "with no blanks in a list",
                      word);
}

/* Cuts the line into its values. */
static int split(struct lines *lines, char *at, const char *values[KEYS])
{
    while (*(at += strspn(at, BLANKS))) {
        char *word = at, *end = at + strcspn(at, BLANKS "=");
        enum key key;

        at = end + strspn(end, BLANKS);
        if (*at != '=' || end == word)
            return refuse_word(lines, word);
        *end = '\0';
        if (find_key(lines, word, &key) < 0)
            return -EINVAL;
        if (values[key])
            return lines_fail(lines, "%s is given twice; keep one on a line", key_names[key]);
        at += 1 + strspn(at + 1, BLANKS);

        bool quoted = *at == '"';
        values[key] = at += quoted;
        at += strcspn(at, quoted ? "\"" : BLANKS);
        if (quoted && !*at)
            return lines_fail(lines, "the quotes after %s= do not close; add a \"", key_names[key]);
        if (*at)
            *at++ = '\0';
    }
    return 0;
}

static int mention_switch(struct slurm *slurm, const char *name, uint32_t *end)
{
    int rc = wiring_switch(slurm->wiring, name, end);

    if (rc < 0 || slurm->wiring->switches.count == slurm->n_mentions)
        return rc;

    struct mention *mentions = room_for_one(slurm->mentions, slurm->n_mentions, sizeof(*mentions));
    if (!mentions)
        return out_of_memory(slurm->wiring->err);
    slurm->mentions = mentions;
    mentions[slurm->n_mentions++] = (struct mention){.line = slurm->lines->number};
    return 0;
}

static int add_host(struct slurm *slurm, uint32_t parent, const char *name)
{
    uint32_t host;
    int rc = wiring_host(slurm->wiring, name, &host);

    return rc < 0 || host == NO_VERTEX ? rc : wiring_join(slurm->wiring, parent, host, 0, 1);
}

static int add_edge(struct slurm *slurm, uint32_t parent, uint32_t child)
{
    return cables_add(&slurm->edges, parent, child, 0) < 0 ? out_of_memory(slurm->wiring->err) : 0;
}

static int add_switch(struct slurm *slurm, uint32_t parent, const char *name)
{
    uint32_t child;
    int rc = mention_switch(slurm, name, &child);

    return rc < 0 ? rc : add_edge(slurm, parent, child);
}

static bool is_empty(const char *list)
{
    return !list || !*list || strcasecmp(list, "(null)") == 0;
}

static int add_children(struct slurm *slurm, uint32_t parent, const char *list,
                        int (*add)(struct slurm *, uint32_t, const char *))
{
    struct names names = {};

    if (is_empty(list))
        return 0;

    int rc = hostlist_expand(list, FABRIC_HOSTS_MAX, &names, slurm->wiring->err);
    slurm->n_listed += names.count;
    if (rc == 0 && slurm->n_listed > FABRIC_CABLES_MAX)
        rc = fail(slurm->wiring->err, -E2BIG,
                  "the lists go past the limit of %u names in all; list fewer", FABRIC_CABLES_MAX);
    for (uint32_t i = 0; rc == 0 && i < names.count; i++)
        rc = add(slurm, parent, names.items[i]);
    names_clear(&names);
    return rc;
}

static int define_switch(struct slurm *slurm, const char *name, bool is_block, uint32_t *end)
{
    struct error *err = slurm->wiring->err;
    struct names names = {};
    int rc = hostlist_expand(name, 1, &names, err);

    if (rc == -E2BIG)
        rc = fail(err, -EINVAL, "'%.60s' is several names; give each a line of its own", name);
    if (rc >= 0)
        rc = mention_switch(slurm, names.items[0], end);
    names_clear(&names);
    if (rc < 0)
        return rc;

    struct mention *mention = &slurm->mentions[*end - FIRST_SWITCH];
    if (mention->defined)
        return fail(err, -EINVAL, "'%.100s' is already defined on line %u; rename one", name,
                    mention->line);
    *mention = (struct mention){slurm->lines->number, true, is_block};
    return 0;
}

static int read_sizes(struct slurm *slurm, const char *list)
{
    char *end;

    if (slurm->n_sizes)
        return fail(slurm->wiring->err, -EINVAL, "BlockSizes is given twice; keep one");
    for (const char *at = list;; at = end + 1) {
        unsigned long size = strtoul(at, &end, 10);
        unsigned long last = slurm->n_sizes ? slurm->sizes[slurm->n_sizes - 1] : 1;

        if (size == 0 || size > UINT32_MAX || size % last || (*end && *end != ',') ||
            slurm->n_sizes == SIZES_MAX)
            return fail(slurm->wiring->err, -EINVAL,
                        "BlockSizes is '%.60s'; give up to %d sizes, each a multiple of the one "
                        "before, as in 4,8,32",
                        list, SIZES_MAX);
        slurm->sizes[slurm->n_sizes++] = size;
        if (!*end)
            return 0;
    }
}

static int read_switch(struct slurm *slurm, const char *const values[KEYS])
{
    enum key kind = values[SWITCH_NAME] ? SWITCH_NAME : values[BLOCK_NAME] ? BLOCK_NAME : RING_NAME;
    uint32_t end;

    if (!!values[SWITCH_NAME] + !!values[BLOCK_NAME] + !!values[RING_NAME] != 1)
        return fail(slurm->wiring->err, -EINVAL,
                    "a line needs one SwitchName, BlockName or RingName; end the line before with "
                    "\\ if this one continues it");
    if (values[LINK_SPEED])
        wiring_note(slurm->wiring, SKIPPED_SPEED, "%s", values[kind]);
    if (kind == RING_NAME)
        wiring_note(slurm->wiring, SKIPPED_RING, "%s", values[kind]);

    int rc = define_switch(slurm, values[kind], kind == BLOCK_NAME, &end);
    /* scontrol lists all nodes below a switch, at any depth. */
    if (rc == 0 && (!values[LEVEL] || is_empty(values[SWITCHES])))
        rc = add_children(slurm, end, values[NODES], add_host);
    return rc < 0 ? rc : add_children(slurm, end, values[SWITCHES], add_switch);
}

static int read_statement(struct slurm *slurm)
{
    struct lines *lines = slurm->lines;
    char *text = lines->text + strspn(lines->text, BLANKS);
    const char *values[KEYS] = {};
    int rc = 0, n_values = 0;

    if (strncasecmp(text, "Include", 7) == 0 && strspn(text + 7, BLANKS)) {
        wiring_note(slurm->wiring, SKIPPED_INCLUDE, "line %u", lines->number);
        return 0;
    }
    if (split(lines, text, values) < 0)
        return -EINVAL;
    for (enum key key = 0; key < KEYS; key++)
        n_values += values[key] && key != BLOCK_SIZES;
    if (values[BLOCK_SIZES])
        rc = read_sizes(slurm, values[BLOCK_SIZES]);
    if (values[AGGREGATED_BLOCK])
        wiring_note(slurm->wiring, SKIPPED_AGGREGATE, "line %u", lines->number);
    else if (rc == 0 && n_values)
        rc = read_switch(slurm, values);
    return rc < 0 ? lines_fail(lines, "%s", lines->err->text) : 0;
}

static int check_defined(struct slurm *slurm)
{
    const struct names *switches = &slurm->wiring->switches;

    for (uint32_t i = 0; i < slurm->n_mentions; i++) {
        if (slurm->mentions[i].defined)
            continue;
        slurm->lines->number = slurm->mentions[i].line;
        return lines_fail(slurm->lines,
                          "the switch '%.100s' is not defined; add a SwitchName line for it, or "
                          "list it under Nodes= if it is a node",
                          switches->items[i]);
    }
    return 0;
}

/* Puts a switch above each run of 'width' ends, and leaves those switches in their place. */
static int group(struct slurm *slurm, uint32_t *ends, uint32_t *count, unsigned long width,
                 unsigned long size)
{
    uint32_t parent = 0, n_parents = 0;
    int rc = 0;

    for (uint32_t i = 0; rc == 0 && i < *count; i++) {
        char name[64];

        snprintf(name, sizeof(name), "blocks%lu-%u", size, n_parents);
        if (i % width == 0)
            rc = wiring_new_switch(slurm->wiring, name, &parent);
        if (rc == 0)
            rc = add_edge(slurm, parent, ends[i]);
        if (i % width == 0)
            ends[n_parents++] = parent;
    }
    *count = n_parents;
    return rc;
}

/* Each size after the first is a level of switches above consecutive blocks. */
static int group_blocks(struct slurm *slurm)
{
    uint32_t *ends = calloc(slurm->n_mentions + 1, sizeof(*ends)), count = 0;
    int rc = ends ? 0 : out_of_memory(slurm->wiring->err);

    for (uint32_t i = 0; rc == 0 && i < slurm->n_mentions; i++)
        if (slurm->mentions[i].is_block)
            ends[count++] = FIRST_SWITCH + i;
    for (unsigned i = 1; rc == 0 && i < slurm->n_sizes && count > 1; i++)
        if (slurm->sizes[i] > slurm->sizes[i - 1])
            rc = group(slurm, ends, &count, slurm->sizes[i] / slurm->sizes[i - 1], slurm->sizes[i]);
    free(ends);
    return rc;
}

int slurm_read(struct lines *lines, struct wiring *wiring)
{
    struct slurm slurm = {.lines = lines, .wiring = wiring};
    int rc;

    while ((rc = next_statement(lines)) > 0 && (rc = read_statement(&slurm)) == 0)
        continue;
    if (rc == 0)
        rc = check_defined(&slurm);
    if (rc == 0 && (group_blocks(&slurm) < 0 || hierarchy_connect(wiring, &slurm.edges) < 0))
        rc = fail(wiring->err, -EINVAL, "%s: %s", lines->origin, wiring->err->text);
    free(slurm.mentions);
    free(slurm.edges.items);
    return rc;
}
