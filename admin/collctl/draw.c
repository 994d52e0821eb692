#include <errno.h>
#include <math.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "admin/collctl/option.h"
#include "admin/collctl/sketch.h"
#include "admin/collctl/terminal.h"

enum status draw_format_of(const struct command *command, enum draw_format *format)
{
    static const char *const names[] = {"text", "dot", "svg", nullptr};
    unsigned index = DRAW_TEXT;

    if (command_option(command, "format") && command->json)
        return complain(STATUS_USAGE, "--json and --format each choose the output; keep one");

    enum status status = word_option(command, "format", names, &index);

    *format = index;
    return status;
}

const char *vertex_role(const struct fabric *fabric, uint32_t vertex)
{
    return vertex < fabric->n_hosts ? "host" : vertex < fabric->n_daemons ? "router" : "switch";
}

struct error describe_fabric(const struct fabric *fabric)
{
    const uint32_t *sides = fabric->kind == FABRIC_FAT_TREE ? fabric->down : fabric->dims;
    uint32_t routers = fabric->n_daemons - fabric->n_hosts, cables = fabric->n_arcs / 2;
    uint32_t switches = fabric->n_vertices - fabric->n_daemons;
    struct error line = {""};
    double slowest = INFINITY, fastest = 0;

    for (unsigned i = 0; i < fabric->n_dims; i++)
        error_set(&line, "%s%u%s", line.text, sides[i], i + 1 < fabric->n_dims ? "x" : " ");
    error_set(&line, "%s%s%s: %u host%s", line.text, fabric_kind_names[fabric->kind],
              fabric->overlay ? " over one NIC a node" : "", fabric->n_hosts,
              plural(fabric->n_hosts));
    if (routers)
        error_set(&line, "%s, %u router%s", line.text, routers, plural(routers));
    if (switches)
        error_set(&line, "%s, %u switch%s", line.text, switches, switches == 1 ? "" : "es");
    for (uint32_t a = 0; a < fabric->n_arcs; a++) {
        slowest = fmin(slowest, fabric->arcs[a].rate);
        fastest = fmax(fastest, fabric->arcs[a].rate);
    }
    if (cables)
        error_set(&line, "%s, %u cable%s of %s%s%s%s", line.text, cables, plural(cables),
                  format_rate(slowest).text, fastest > slowest ? " to " : "",
                  fastest > slowest ? format_rate(fastest).text : "",
                  fabric->rate_known ? "" : " (a guess)");
    return line;
}

static enum status run_graphviz(int input)
{
    posix_spawn_file_actions_t actions;
    int result;
    pid_t pid;

    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);

    int rc =
        posix_spawnp(&pid, "dot", &actions, nullptr, (char *[]){"dot", "-Tsvg", nullptr}, environ);
    posix_spawn_file_actions_destroy(&actions);
    if (rc != 0)
        return complain(STATUS_PROBLEM, "cannot run dot: %s; install Graphviz, or use --format dot",
                        strerror(rc));
    if (waitpid(pid, &result, 0) < 0 || result != 0)
        return complain(STATUS_PROBLEM, "Graphviz's dot failed; --format dot shows what it read");
    return STATUS_OK;
}

static enum status draw_svg(const struct canvas *canvas)
{
    FILE *file = tmpfile();

    if (file)
        draw_dot(canvas, file);
    fflush(stdout);

    enum status status =
        file && fseek(file, 0, SEEK_SET) == 0
            ? run_graphviz(fileno(file))
            : complain(STATUS_PROBLEM, "cannot write a temporary file: %s; use --format dot",
                       strerror(errno));
    if (file)
        fclose(file);
    return status;
}

static struct canvas canvas_of(const struct drawing *drawing)
{
    const struct fabric *fabric = drawing->fabric;
    struct canvas canvas = {
        .drawing = drawing,
        .fabric = fabric,
        .title = drawing->title ? printable(drawing->title) : describe_fabric(fabric),
    };

    for (uint32_t a = 0; drawing->load && a < fabric->n_arcs; a++)
        canvas.busiest = fmax(canvas.busiest, drawing->load[a] / fabric->arcs[a].rate);
    return canvas;
}

enum status draw(const struct drawing *drawing, enum draw_format format)
{
    struct canvas canvas = canvas_of(drawing), beside;

    if (drawing->beside) {
        beside = canvas_of(drawing->beside);
        beside.busiest = canvas.busiest = fmax(canvas.busiest, beside.busiest);
        beside.second = true;
        canvas.beside = &beside;
    }
    if (format == DRAW_SVG)
        return draw_svg(&canvas);
    if (format == DRAW_DOT)
        draw_dot(&canvas, stdout);
    else
        draw_text(&canvas);
    return STATUS_OK;
}
