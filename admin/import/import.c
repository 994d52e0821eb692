/* Reads a wiring, writes it as a graph, and then as a fat tree if it turns out to be one. Each text
 * goes through the daemon's own parser, so an import never yields a file that a daemon refuses. */
#include "admin/import/import.h"

#include <stdlib.h>

#include "admin/import/write.h"

#define SKIPPED_HOST "skipped hosts that are not in --hosts"
#define MISSING_HOST "these are in --hosts, but not in the file"
#define SKIPPED_SWITCH "skipped switches that are on no way between hosts"
#define RENAMED_SWITCH "renamed switches that have the name of a host"

static int check_hosts(struct wiring *wiring)
{
    const struct import_request *request = wiring->request;

    for (uint32_t i = 0; i < wiring->unwanted.count; i++)
        wiring_note(wiring, SKIPPED_HOST, "%s", wiring->unwanted.items[i]);
    for (uint32_t i = 0; i < request->hosts.count; i++)
        if (names_find(&wiring->hosts, request->hosts.items[i]) == NO_NAME)
            wiring_note(wiring, MISSING_HOST, "%s", request->hosts.items[i]);
    if (wiring->hosts.count && wiring->cables.count)
        return 0;
    return fail(wiring->err, -EINVAL, "%s names no cabled host; %s", request->origin,
                wiring->unwanted.count ? "give --hosts some of the hosts in it"
                : request->format == IMPORT_SLURM
                    ? "it needs lines like SwitchName=s0 Nodes=n[0-15]"
                    : "run rdma-ndd on the nodes, or give ibnetdiscover a --node-name-map");
}

/* Hosts and switches share one set of names in fabric.conf. The old switch stays, uncabled. */
static int rename_switches(struct wiring *wiring)
{
    uint32_t count = wiring->switches.count, *ends = calloc(count + 1, sizeof(*ends));
    int rc = ends ? 0 : out_of_memory(wiring->err);

    for (uint32_t i = 0; rc == 0 && i < count; i++) {
        const char *name = wiring->switches.items[i];
        char stem[256];

        ends[i] = FIRST_SWITCH + i;
        if (names_find(&wiring->hosts, name) == NO_NAME)
            continue;
        wiring_note(wiring, RENAMED_SWITCH, "%s", name);
        snprintf(stem, sizeof(stem), "switch-%.200s", name);
        rc = wiring_new_switch(wiring, stem, &ends[i]);
    }
    for (uint32_t i = 0; rc == 0 && i < wiring->cables.count; i++) {
        struct cable *cable = &wiring->cables.items[i];

        cable->a = cable->a < FIRST_SWITCH ? cable->a : ends[cable->a - FIRST_SWITCH];
        cable->b = cable->b < FIRST_SWITCH ? cable->b : ends[cable->b - FIRST_SWITCH];
    }
    free(ends);
    return rc;
}

static int read_wiring(struct wiring *wiring)
{
    const struct import_request *request = wiring->request;
    struct lines lines;
    int rc = lines_open(&lines, request->file, request->origin, wiring->err);

    if (rc == 0)
        rc = (request->format == IMPORT_SLURM ? slurm_read : ibnetdiscover_read)(&lines, wiring);
    lines_close(&lines);
    if (rc == 0)
        rc = check_hosts(wiring);
    return rc < 0 ? rc : rename_switches(wiring);
}

/* Replaces the result's text and fabric: by the tree that was found in it, or else by the graph. */
static int produce(struct wiring *wiring, const struct fat_tree *tree, double link_rate,
                   struct import_result *result)
{
    size_t length;

    free(result->text);
    result->text = nullptr;

    FILE *out = open_memstream(&result->text, &length);
    if (!out)
        return out_of_memory(wiring->err);

    int rc = tree ? write_fat_tree(out, result->fabric, tree, link_rate)
                  : write_graph(out, wiring, link_rate);
    if (fclose(out) != 0 || rc < 0)
        return out_of_memory(wiring->err);
    fabric_free(result->fabric);
    if (fabric_parse(result->text, length, "the result", &result->fabric, wiring->err) < 0)
        return fail(wiring->err, -EINVAL, "%s makes no valid fabric: %s", wiring->request->origin,
                    wiring->err->text);
    return 0;
}

static int convert(struct wiring *wiring, struct import_result *result)
{
    double usual = wiring_usual_rate(wiring);
    double link_rate = wiring->request->link_rate > 0 ? wiring->request->link_rate : usual;
    struct fat_tree tree;
    int rc = produce(wiring, nullptr, link_rate, result);

    if (rc < 0)
        return rc;

    const struct fabric *graph = result->fabric;
    for (uint32_t i = 0; i < wiring->switches.count; i++)
        if (fabric_find(graph, wiring->switches.items[i]) == NO_VERTEX)
            wiring_note(wiring, SKIPPED_SWITCH, "%s", wiring->switches.items[i]);
    if (fat_tree_find(graph, &tree) < 0)
        return out_of_memory(wiring->err);
    if (tree.n_levels) {
        for (uint32_t i = tree.n_used; i < graph->n_vertices; i++)
            wiring_note(wiring, SKIPPED_SWITCH, "%s", graph->vertices[tree.order[i]].name);
        rc = produce(wiring, &tree, link_rate, result);
    }
    free(tree.order);
    return rc;
}

int import_fabric(const struct import_request *request, struct import_result *result,
                  struct error *err)
{
    *result = (struct import_result){.notes = json_object()};

    struct wiring wiring = {.request = request, .err = err, .notes = result->notes};
    int rc = read_wiring(&wiring);

    if (rc == 0)
        rc = convert(&wiring, result);
    wiring_clear(&wiring);
    return rc;
}

void import_result_clear(struct import_result *result)
{
    free(result->text);
    fabric_free(result->fabric);
    json_decref(result->notes);
}
