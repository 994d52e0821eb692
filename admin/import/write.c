#include "admin/import/write.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/fabric/hostlist.h"

#define LIST_COLUMNS 80

/* Writes a quoted hostlist. If 'indent' is not NULL, a long one becomes a list with several lines.
 */
static int write_names(FILE *out, const char *const *names, size_t count, const char *indent)
{
    char *text = hostlist_text(names, count);
    size_t column = 0;
    bool in_bracket = false;

    if (!text)
        return -ENOMEM;

    bool wraps = indent && strlen(text) > LIST_COLUMNS;
    if (wraps)
        fprintf(out, "(\n%s    ", indent);
    fputc('"', out);
    for (const char *at = text; *at; at++) {
        in_bracket = *at == '[' || (in_bracket && *at != ']');
        if (++column > LIST_COLUMNS * 3 / 4 && wraps && *at == ',' && !in_bracket) {
            fprintf(out, "\",\n%s    \"", indent);
            column = 0;
        } else if (strchr("\"\\@", *at)) {
            fprintf(out, "\\x%02x", *at);
        } else {
            fputc(*at, out);
        }
    }
    fputc('"', out);
    if (wraps)
        fprintf(out, "\n%s)", indent);
    free(text);
    return 0;
}

static void write_rate(FILE *out, const char *key, double rate)
{
    fprintf(out, "%s = \"%.15gGbit\";", key, rate * 8 / 1e9);
}

static void begin_topology(FILE *out, enum fabric_kind kind, double link_rate)
{
    fputs(";\n\n# If the names resolve to a management network, name the fast one:\n"
          "# networks = [\"192.0.2.0/24\"];\n\n",
          out);
    fprintf(out, "topology = {\n    kind = \"%s\";\n", fabric_kind_names[kind]);
    if (link_rate > 0) {
        write_rate(out, "    link_rate", link_rate);
        fputc('\n', out);
    }
}

/* The cables that one entry of 'links' can hold come together. */
static int compare_entries(const struct cable *x, const struct cable *y)
{
    if (x->a != y->a)
        return x->a < y->a ? -1 : 1;
    if (x->rate != y->rate)
        return x->rate > y->rate ? -1 : 1;
    if ((x->b < FIRST_SWITCH) != (y->b < FIRST_SWITCH))
        return x->b < FIRST_SWITCH ? -1 : 1;
    return (x->copy > y->copy) - (x->copy < y->copy);
}

static int compare_cables(const void *left, const void *right)
{
    const struct cable *x = left, *y = right;
    int order = compare_entries(x, y);

    return order ? order : (x->b > y->b) - (x->b < y->b);
}

/* Keeps one of each set of parallel cables, with their number in 'copy'. */
static void bundle(struct cables *cables, double link_rate)
{
    struct cable *items = cables->items;
    uint32_t count = 0;

    for (uint32_t i = 0; i < cables->count; i++)
        items[i] = (struct cable){max_u64(items[i].a, items[i].b), min_u64(items[i].a, items[i].b),
                                  items[i].rate > 0 ? items[i].rate : link_rate, 1};
    qsort(items, cables->count, sizeof(*items), compare_cables);
    for (uint32_t i = 0; i < cables->count; i++) {
        struct cable *last = &items[count ? count - 1 : 0];

        if (count && last->a == items[i].a && last->b == items[i].b && last->rate == items[i].rate)
            last->copy++;
        else
            items[count++] = items[i];
    }
    cables->count = count;
    qsort(items, count, sizeof(*items), compare_cables);
}

static int write_links(FILE *out, const struct wiring *wiring, double link_rate, const char **names)
{
    const struct cable *items = wiring->cables.items;
    int rc = 0;

    fputs("    links = (", out);
    for (uint32_t i = 0, n; rc == 0 && i < wiring->cables.count; i += n) {
        const char *from = wiring_name(wiring, items[i].a);

        for (n = 0; i + n < wiring->cables.count && compare_entries(&items[i], &items[i + n]) == 0;
             n++)
            names[n] = wiring_name(wiring, items[i + n].b);
        fprintf(out, "%s\n        { from = ", i ? "," : "");
        rc = write_names(out, &from, 1, nullptr);
        fputc(';', out);
        if (items[i].copy > 1)
            fprintf(out, " cables = %u;", items[i].copy);
        if (items[i].rate != link_rate)
            write_rate(out, " rate", items[i].rate);
        fputs(" to = ", out);
        if (rc == 0)
            rc = write_names(out, names, n, "        ");
        fputs("; }", out);
    }
    fputs("\n    );\n", out);
    return rc;
}

static int write_switches(FILE *out, const struct wiring *wiring, const char **names)
{
    uint32_t count = 0;

    for (uint32_t i = 0; i < wiring->cables.count; i++) {
        uint32_t ends[] = {wiring->cables.items[i].a, wiring->cables.items[i].b};

        for (size_t side = 0; side < ARRAY_LEN(ends); side++)
            if (ends[side] >= FIRST_SWITCH)
                names[ends[side] - FIRST_SWITCH] = wiring_name(wiring, ends[side]);
    }
    for (uint32_t i = 0; i < wiring->switches.count; i++)
        if (names[i])
            names[count++] = names[i];
    if (count == 0)
        return 0;
    fputs("    switches = ", out);

    int rc = write_names(out, names, count, "    ");
    fputs(";\n", out);
    return rc;
}

int write_graph(FILE *out, struct wiring *wiring, double link_rate)
{
    const char **names = calloc(wiring->hosts.count + wiring->switches.count, sizeof(*names));
    int rc = names ? 0 : -ENOMEM;

    bundle(&wiring->cables, link_rate);
    fputs("nodes = ", out);
    if (rc == 0)
        rc = write_names(out, (const char *const *)wiring->hosts.items, wiring->hosts.count, "");
    begin_topology(out, FABRIC_GRAPH, link_rate);
    if (rc == 0)
        rc = write_switches(out, wiring, names);
    if (rc == 0)
        rc = write_links(out, wiring, link_rate, names);
    fputs("};\n", out);
    free(names);
    return rc;
}

static void write_levels(FILE *out, const char *key, const uint32_t *values, unsigned count)
{
    fprintf(out, "    %s = [", key);
    for (unsigned l = 0; l < count; l++)
        fprintf(out, "%u%s", values[l], l + 1 < count ? ", " : "];\n");
}

/* A line for each leaf. A fat tree's switches have no names, so a comment keeps the leaf's. */
static int write_leaves(FILE *out, const struct fabric *graph, const struct fat_tree *tree)
{
    uint32_t width = tree->down[0];
    const char **names = calloc(width, sizeof(*names));
    int rc = names ? 0 : -ENOMEM;

    fputs("nodes = (\n", out);
    for (uint32_t first = 0; rc == 0 && first < graph->n_hosts; first += width) {
        const struct vertex *host = &graph->vertices[tree->order[first]];

        for (uint32_t i = 0; i < width; i++)
            names[i] = graph->vertices[tree->order[first + i]].name;
        fputs("    ", out);
        rc = write_names(out, names, width, nullptr);
        fputs(first + width < graph->n_hosts ? ", # on " : " # on ", out);
        for (uint32_t i = 0; rc == 0 && i < tree->up[0]; i++) {
            const char *leaf = graph->vertices[graph->arcs[host->first_arc + i].to].name;

            rc = write_names(out, &leaf, 1, nullptr);
            fputc(i + 1 < tree->up[0] ? ' ' : '\n', out);
        }
    }
    fputc(')', out);
    free(names);
    return rc;
}

int write_fat_tree(FILE *out, const struct fabric *graph, const struct fat_tree *tree,
                   double link_rate)
{
    bool one_switch = tree->n_levels == 1 && tree->up[0] == 1 && tree->cables[0] == 1;
    int rc = write_leaves(out, graph, tree);

    begin_topology(out, one_switch ? FABRIC_SWITCHED : FABRIC_FAT_TREE, link_rate);
    if (!one_switch) {
        write_levels(out, "down", tree->down, tree->n_levels);
        write_levels(out, "up", tree->up, tree->n_levels);
        write_levels(out, "cables", tree->cables, tree->n_levels);
    }
    fputs("};\n", out);
    return rc;
}
