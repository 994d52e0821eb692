/* Drawings in Graphviz's language. Grids are laid out here, and everything else by Graphviz. */
#include <math.h>
#include <string.h>

#include "admin/collctl/sketch.h"
#include "admin/collctl/terminal.h"

#define UNFOLDED_HOSTS_MAX 32
#define WIDE_BOXES_MAX 24     /* with more on one tier, the drawing runs from left to right */
#define LAYERED_LOOPS_MAX 600 /* past this, the layered layout takes minutes */
#define STACKED_PLANES_MAX 4

struct point {
    double x, y;
};

/* A few planes are stacked at a slant, with the cables between them. More lie side by side. */
struct grid_layout {
    struct planes planes;
    bool stacked;
    uint32_t planes_across;
    struct point pitch, slant;
    double left;
};

/* Inside quotes, Graphviz reads backslash escapes and HTML entities. */
static void put_text(FILE *out, const char *text)
{
    for (; *text; text++) {
        if (*text == '"' || *text == '\\')
            fputc('\\', out);
        if (*text == '&')
            fputs("&amp;", out);
        else
            fputc(*text, out);
    }
}

static void put_node(FILE *out, const char *before, const struct canvas *canvas, uint32_t vertex)
{
    fprintf(out, "%s\"%s", before, canvas->second ? "second " : "");
    put_text(out, canvas->fabric->vertices[vertex].name);
    fputc('"', out);
}

/* From blue for a light load, through green and yellow, to red for the heaviest. */
static void put_heat(FILE *out, const char *attribute, double heat, double saturation)
{
    fprintf(out, " %s=\"%.3f %.2f %.2f\"", attribute, 0.6 * (1 - heat), heat > 0 ? saturation : 0,
            saturation < 0.5 ? 1 : 0.8);
}

static void open_edge(FILE *out, const struct canvas *canvas, uint32_t a, uint32_t b, double heat)
{
    put_node(out, "  ", canvas, a);
    put_node(out, " -- ", canvas, b);
    fputs(" [", out);
    if (heat >= 0) {
        put_heat(out, "color", heat, 0.9);
        fprintf(out, " penwidth=%.1f", 1 + 2.5 * heat);
    }
}

static void open_node(FILE *out, const struct canvas *canvas, uint32_t vertex, const char *label)
{
    put_node(out, "  ", canvas, vertex);
    fputs(" [label=\"", out);
    put_text(out, label);
    fputc('"', out);
    if (vertex >= canvas->fabric->n_daemons)
        fputs(" style=filled fillcolor=\"#e4e4e4\"", out);
    else if (vertex >= canvas->fabric->n_hosts)
        fputs(" fillcolor=\"#ffe2b0\"", out);
}

static struct grid_layout lay_out_grid(const struct fabric *fabric)
{
    struct grid_layout layout = {.planes = grid_planes(fabric)};
    size_t longest = 0;

    for (uint32_t v = 0; v < fabric->n_hosts; v++)
        longest = max_u64(longest, strlen(fabric->vertices[v].name));

    double width = 7.0 * (double)longest + 16;
    layout.stacked = layout.planes.count <= STACKED_PLANES_MAX;
    layout.planes_across = (uint32_t)ceil(sqrt(layout.planes.count));
    layout.slant = (struct point){width + 4, 36};
    layout.pitch = (struct point){width + 32, 56};
    if (layout.stacked) {
        layout.pitch.x += layout.slant.x * (layout.planes.count - 1);
        layout.pitch.y += layout.slant.y * (layout.planes.count - 1);
    }
    return layout;
}

static struct point grid_point(const struct grid_layout *layout, uint32_t vertex)
{
    struct planes planes = layout->planes;
    uint32_t column = vertex % planes.columns, row = vertex / planes.columns % planes.rows;
    uint32_t plane = vertex / planes.columns / planes.rows, depth = layout->stacked ? plane : 0;

    if (!layout->stacked) {
        column += plane % layout->planes_across * (planes.columns + 1);
        row += plane / layout->planes_across * (planes.rows + 1);
    }
    return (struct point){layout->left + column * layout->pitch.x + depth * layout->slant.x,
                          -(row * layout->pitch.y + depth * layout->slant.y)};
}

/* A cable that passes other nodes bows out to one side of them. */
static void put_bow(FILE *out, struct point a, struct point b, double depth)
{
    double length = hypot(b.x - a.x, b.y - a.y);
    struct point along = {(b.x - a.x) / length * depth, (b.y - a.y) / length * depth};

    fprintf(out, " style=dashed pos=\"%.0f,%.0f %.0f,%.0f %.0f,%.0f %.0f,%.0f\"", a.x, a.y,
            a.x - along.y, a.y + along.x, b.x - along.y, b.y + along.x, b.x, b.y);
}

static void put_grid_cable(const struct canvas *canvas, const struct grid_layout *layout,
                           uint32_t index, FILE *out)
{
    const struct arc *arc = &canvas->fabric->arcs[index];
    uint32_t columns = layout->planes.columns, plane = columns * layout->planes.rows;
    uint32_t step = arc->to - arc->from;

    open_edge(out, canvas, arc->from, arc->to, cable_heat(canvas, index));
    if (step >= plane && !layout->stacked)
        fputs(" style=invis", out);
    else if (step != 1 && step != columns && step != plane)
        put_bow(out, grid_point(layout, arc->from), grid_point(layout, arc->to),
                step < columns ? 32 : layout->slant.x);
    fputs("]\n", out);
}

static void put_grid(const struct canvas *canvas, const struct grid_layout *layout, FILE *out)
{
    const struct fabric *fabric = canvas->fabric;

    fputs("  layout=nop2\n", out);
    for (uint32_t v = 0; v < fabric->n_hosts; v++) {
        const struct vertex *vertex = &fabric->vertices[v];
        struct point at = grid_point(layout, v);
        double heat = NO_HEAT;

        for (uint32_t i = 0; i < vertex->n_arcs; i++)
            heat = fmax(heat, cable_heat(canvas, vertex->first_arc + i));
        open_node(out, canvas, v, vertex->name);
        if (heat >= 0 && !layout->stacked)
            put_heat(out, "fillcolor", heat, 0.4);
        fprintf(out, " pos=\"%.0f,%.0f\"]\n", at.x, at.y);
    }
    for (uint32_t a = 0; a < fabric->n_arcs; a++)
        if (fabric->arcs[a].from < fabric->arcs[a].to)
            put_grid_cable(canvas, layout, a, out);
}

static void put_sketch_layout(const struct canvas *canvas, const struct sketch *sketch, FILE *out)
{
    bool flat = !canvas->drawing->parent && sketch->boxes[sketch->top].tier == 0;
    uint32_t lowest = 0;

    for (uint32_t b = 0; b < sketch->n_boxes; b++)
        lowest += sketch->boxes[b].tier == 0;
    if (flat || sketch->n_bundles > sketch->n_boxes + LAYERED_LOOPS_MAX)
        fputs("  layout=sfdp overlap=scale\n", out);
    else
        fprintf(out, "  rankdir=%s ordering=out splines=line nodesep=0.1 ranksep=%.1f\n",
                lowest > WIDE_BOXES_MAX ? "LR" : "TB", canvas->drawing->parent ? 0.4 : 1.0);
}

static void put_sketch(const struct canvas *canvas, FILE *out)
{
    const struct fabric *fabric = canvas->fabric;
    struct sketch sketch = sketch_create(canvas, fabric->n_hosts > UNFOLDED_HOSTS_MAX);
    bool framed = canvas->beside || canvas->second;

    put_sketch_layout(canvas, &sketch, out);
    if (framed) {
        fprintf(out, "  subgraph cluster%d {\n  color=\"#c0c8d0\" label=\"", canvas->second);
        put_text(out, canvas->title.text);
        fputs("\"\n", out);
    }
    for (const struct box *box = sketch.boxes; box < sketch.boxes + sketch.n_boxes; box++) {
        open_node(out, canvas, box->vertex,
                  box->count == 1 ? box->names[0] : name_list(box->names, box->count).text);
        fputs(box->count > 1 ? " peripheries=2]\n" : "]\n", out);
    }
    for (uint32_t i = 0; i < sketch.n_bundles; i++) {
        const struct bundle *bundle = &sketch.bundles[i];
        const struct box *upper = &sketch.boxes[bundle->upper];
        const struct box *lower = &sketch.boxes[bundle->lower];

        open_edge(out, canvas, upper->vertex, lower->vertex, bundle->heat);
        if (bundle->n_cables > 1)
            fprintf(out, " label=\" x%u\"", bundle->n_cables);
        if (bundle->n_cables && upper->tier == lower->tier)
            fputs(" constraint=false", out);
        fputs("]\n", out);
    }
    fputs(framed ? "  }\n" : "", out);
    sketch_free(&sketch);
}

static void put_caption(const struct canvas *canvas, bool hides_cables, FILE *out)
{
    const struct drawing *drawing = canvas->drawing;

    fputs("  label=\"", out);
    put_text(out, canvas->beside ? describe_fabric(canvas->fabric).text : canvas->title.text);
    if (hides_cables)
        fputs("\\nCables between planes are not drawn.", out);
    if (drawing->load && drawing->format_load)
        fputs("\\nLoad runs from grey (none) through blue and green to red (the most).", out);
    fputs("\"\n", out);
}

static void put_titled_grid(const struct canvas *canvas, const struct grid_layout *layout,
                            double middle, FILE *out)
{
    fprintf(out, "  \"title %d\" [shape=plaintext style=\"\" fontsize=13 pos=\"%.0f,50\" label=\"",
            canvas->second, layout->left + middle);
    put_text(out, canvas->title.text);
    fputs("\"]\n", out);
    put_grid(canvas, layout, out);
}

static void put_two_grids(const struct canvas *canvas, struct grid_layout layout, FILE *out)
{
    double width = 0;

    for (uint32_t v = 0; v < canvas->fabric->n_hosts; v++)
        width = fmax(width, grid_point(&layout, v).x);
    put_titled_grid(canvas, &layout, width / 2, out);
    layout.left = fmax(width + 2 * layout.pitch.x, 7.0 * (double)strlen(canvas->title.text));
    put_titled_grid(canvas->beside, &layout, width / 2, out);
}

void draw_dot(const struct canvas *canvas, FILE *out)
{
    fputs("graph fabric {\n"
          "  fontname=Helvetica labelloc=t outputorder=edgesfirst pad=0.2\n"
          "  node [shape=box style=\"rounded,filled\" fillcolor=\"#dcebfa\" color=\"#556070\"\n"
          "        fontname=Helvetica fontsize=11 width=0.3 height=0.28 margin=\"0.06,0.02\"]\n"
          "  edge [color=\"#8090a0\" fontname=Helvetica fontsize=9]\n",
          out);
    if (draws_grid(canvas)) {
        struct grid_layout layout = lay_out_grid(canvas->fabric);

        put_caption(canvas, !layout.stacked, out);
        if (canvas->beside)
            put_two_grids(canvas, layout, out);
        else
            put_grid(canvas, &layout, out);
    } else {
        put_caption(canvas, false, out);
        for (; canvas; canvas = canvas->beside)
            put_sketch(canvas, out);
    }
    fputs("}\n", out);
}
