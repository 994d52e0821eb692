/* collctl route: the path that frames take from one daemon to another. */
#include "daemon/fabric/route.h"

#include <stdlib.h>

#include "admin/collctl/draw.h"
#include "admin/collctl/terminal.h"

static struct error describe_route(const struct fabric *fabric, uint32_t from, uint32_t to)
{
    uint32_t length = route_length(fabric, from, to), relays = 0;
    struct error line;

    for (uint32_t here = from; here != to; relays += here != to)
        here = route_next_daemon(fabric, here, to, 0);
    error_set(&line, "%s to %s: %u link%s, relayed by %u daemon%s", fabric->vertices[from].name,
              fabric->vertices[to].name, length, plural(length), relays, plural(relays));
    return line;
}

static json_t *route_json(const struct fabric *fabric, uint32_t from, uint32_t to)
{
    json_t *path = json_pack("[s]", fabric->vertices[from].name), *links = json_array();

    while (from != to) {
        const struct arc *arc = &fabric->arcs[route_arc(fabric, from, to, 0)];

        json_array_append_new(links, arc_json(fabric, arc));
        json_array_append_new(path, json_string(fabric->vertices[arc->to].name));
        from = arc->to;
    }
    return json_pack("{s:o, s:o}", "path", path, "links", links);
}

static enum status print_route(const struct fabric *fabric, uint32_t from, uint32_t to)
{
    paint(BOLD, "%s\n", describe_route(fabric, from, to).text);
    printf("  %s\n", fabric->vertices[from].name);
    while (from != to) {
        const struct arc *arc = &fabric->arcs[route_arc(fabric, from, to, 0)];

        printf("  -> %-16s", fabric->vertices[arc->to].name);
        paint(FAINT, " %-6s  %s\n", vertex_role(fabric, arc->to), format_rate(arc->rate).text);
        from = arc->to;
    }
    return STATUS_OK;
}

static enum status draw_route(const struct fabric *fabric, uint32_t from, uint32_t to,
                              enum draw_format format)
{
    double *load = allocate(fabric->n_arcs, sizeof(*load));
    struct error title = describe_route(fabric, from, to);

    route_add_load(fabric, load, from, to, 1);

    enum status status =
        draw(&(struct drawing){.fabric = fabric, .title = title.text, .load = load}, format);
    free(load);
    return status;
}

static enum status run_route(const struct command *command, const struct fabric *fabric)
{
    enum draw_format format;
    uint32_t from, to;

    if (draw_format_of(command, &format) != STATUS_OK)
        return STATUS_USAGE;
    if (find_daemon(fabric, command->operands[0], &from) != STATUS_OK ||
        find_daemon(fabric, command->operands[1], &to) != STATUS_OK)
        return STATUS_PROBLEM;
    if (command->json)
        return print_json(route_json(fabric, from, to));
    return command_option(command, "format") ? draw_route(fabric, from, to, format)
                                             : print_route(fabric, from, to);
}

const struct verb verb_route = {
    .name = "route",
    .operands = "A B",
    .summary = "show the path from one node to another",
    .min_operands = 2,
    .max_operands = 2,
    .takes_graph = true,
    .options = {DRAW_OPTION},
    .run_on = run_route,
};
