/* Drawings for the terminal: a small grid as a grid, and everything else as an outline. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "admin/collctl/sketch.h"
#include "admin/collctl/terminal.h"

#define GRID_LINES_MAX 72
#define OUTLINE_LINES_MAX 72
#define OUTLINE_DEPTH_MAX 24
#define BUSIEST_LISTED 5

static enum colour heat_colour(double heat)
{
    if (heat <= 0)
        return heat < 0 ? PLAIN : FAINT;
    return heat > 0.75 ? RED : heat > 0.5 ? YELLOW : heat > 0.25 ? GREEN : BLUE;
}

static double heat_between(const struct canvas *canvas, uint32_t a, uint32_t b)
{
    uint32_t arc = canvas->fabric->vertices[a].first_arc;

    while (canvas->fabric->arcs[arc].to != b)
        arc++;
    return cable_heat(canvas, arc);
}

/* The stroke shows load as well, for when there is no colour. */
static void print_stroke(double heat, bool upright, unsigned length)
{
    static const char *const strokes[][2] = {{"·", "·"}, {"─", "│"}, {"━", "┃"}};

    while (length-- > 0)
        paint(heat_colour(heat), "%s", strokes[heat == 0 ? 0 : heat > 0.5 ? 2 : 1][upright]);
}

/* One plane of a grid. Links that wrap round are stubs on both edges. */
struct plane {
    const struct canvas *canvas;
    uint32_t first, rows, columns;
    unsigned name_width;
    bool torus;
};

static void print_row(const struct plane *plane, uint32_t row)
{
    uint32_t first = plane->first + row * plane->columns, last = first + plane->columns - 1;
    bool wraps = plane->torus && plane->columns > 2;

    fputs(wraps ? "  " : "   ", stdout);
    if (wraps)
        print_stroke(heat_between(plane->canvas, last, first), false, 1);
    for (uint32_t v = first; v <= last; v++) {
        unsigned used = printf(" %s", plane->canvas->fabric->vertices[v].name);

        if (v == last && !wraps)
            break;
        putchar(' ');
        print_stroke(heat_between(plane->canvas, v, v < last ? v + 1 : first), false,
                     plane->name_width + (v < last ? 3 : 2) - used);
    }
    putchar('\n');
}

static void print_uprights(const struct plane *plane, uint32_t row, uint32_t next_row)
{
    for (uint32_t column = 0; column < plane->columns; column++) {
        uint32_t top = plane->first + column;

        printf("%*s", column ? plane->name_width + 3 : 4, "");
        print_stroke(heat_between(plane->canvas, top + row * plane->columns,
                                  top + next_row * plane->columns),
                     true, 1);
    }
    putchar('\n');
}

static void print_plane(const struct plane *plane)
{
    bool wraps = plane->torus && plane->rows > 2;

    if (wraps)
        print_uprights(plane, plane->rows - 1, 0);
    for (uint32_t row = 0; row < plane->rows; row++) {
        print_row(plane, row);
        if (row + 1 < plane->rows || wraps)
            print_uprights(plane, row, (row + 1) % plane->rows);
    }
}

/* A grid too large to draw: the hosts of each slice along its first dimension. */
static void print_slices(const struct fabric *fabric)
{
    const char **names = allocate(fabric->n_hosts, sizeof(*names));
    unsigned dimension = 0;

    while (dimension + 1 < fabric->n_dims && fabric->dims[dimension] == 1)
        dimension++;

    uint32_t side = fabric->dims[dimension], size = fabric->n_hosts / side;
    for (uint32_t v = 0; v < fabric->n_hosts; v++)
        names[v] = fabric->vertices[v].name;
    printf("\nToo large to draw here, but --format svg does. Along dimension %u:\n", dimension);
    for (uint32_t i = 0; i < side && i < ROWS_MAX; i++)
        printf("  %3u  %s\n", i, name_list(names + i * size, size).text);
    print_hidden_rows(side);
    free(names);
}

static void print_grid(const struct canvas *canvas)
{
    const struct fabric *fabric = canvas->fabric;
    struct planes planes = grid_planes(fabric);
    struct plane plane = {canvas, 0, planes.rows, planes.columns, 0, fabric->kind == FABRIC_TORUS};

    for (uint32_t v = 0; v < fabric->n_hosts; v++)
        plane.name_width = max_u64(plane.name_width, strlen(fabric->vertices[v].name));
    if (planes.count * (2 * planes.rows + 3) > GRID_LINES_MAX ||
        planes.columns * (plane.name_width + 4) + 4 > terminal_width()) {
        print_slices(fabric);
        return;
    }
    for (uint32_t i = 0; i < planes.count; i++, plane.first += planes.rows * planes.columns) {
        putchar('\n');
        if (planes.count > 1)
            paint(FAINT, "  plane %u\n", i);
        print_plane(&plane);
    }
}

/* A box's place in a spanning tree of the sketch. */
struct entry {
    const struct bundle *above;
    uint32_t first_child, n_children; /* in 'order' */
    uint32_t n_lines, n_names;        /* of it and all below it */
    uint32_t n_across, across;        /* the bundles that the tree leaves out, and one's far box */
    bool reached;
};

struct outline {
    const struct fabric *fabric;
    struct sketch sketch;
    struct entry *entries;                 /* by box */
    uint32_t *order;                       /* the boxes, breadth first */
    bool continues[OUTLINE_DEPTH_MAX + 1]; /* by depth: whether a later sibling follows */
};

static uint32_t far_box(const struct bundle *bundle, uint32_t box)
{
    return bundle->upper == box ? bundle->lower : bundle->upper;
}

/* Chains the ends of each box's bundles in ascending order: 2 * bundle + 1 for an upper end, and
 * one more for a lower; 0 ends a chain. */
static void chain_ends(const struct sketch *sketch, uint32_t *first, uint32_t *next)
{
    for (uint32_t end = 2 * sketch->n_bundles; end > 0; end--) {
        const struct bundle *bundle = &sketch->bundles[(end - 1) / 2];
        uint32_t box = end % 2 ? bundle->upper : bundle->lower;

        next[end] = first[box];
        first[box] = end;
    }
}

static void span(struct outline *outline)
{
    const struct sketch *sketch = &outline->sketch;
    uint32_t *first = allocate(sketch->n_boxes, sizeof(*first));
    uint32_t *next = allocate(2 * sketch->n_bundles + 1, sizeof(*next));
    uint32_t count = 0;

    chain_ends(sketch, first, next);
    outline->order[count++] = sketch->top;
    outline->entries[sketch->top].reached = true;
    for (uint32_t i = 0; i < count; i++) {
        uint32_t box = outline->order[i];
        struct entry *entry = &outline->entries[box];

        entry->first_child = count;
        for (uint32_t end = first[box]; end; end = next[end]) {
            const struct bundle *bundle = &sketch->bundles[(end - 1) / 2];
            uint32_t far = far_box(bundle, box);

            if (!outline->entries[far].reached) {
                outline->entries[far] = (struct entry){.above = bundle, .reached = true};
                outline->order[count++] = far;
            } else if (bundle != entry->above && far != box && entry->n_across++ == 0) {
                entry->across = far;
            }
        }
        entry->n_children = count - entry->first_child;
    }
    free(first);
    free(next);
}

static void count_subtrees(struct outline *outline)
{
    for (uint32_t i = outline->sketch.n_boxes; i-- > 0;) {
        uint32_t box = outline->order[i];
        struct entry *entry = &outline->entries[box];

        entry->n_lines++;
        entry->n_names += outline->sketch.boxes[box].count;
        if (entry->above) {
            outline->entries[far_box(entry->above, box)].n_lines += entry->n_lines;
            outline->entries[far_box(entry->above, box)].n_names += entry->n_names;
        }
    }
}

static void print_branch(const struct outline *outline, unsigned depth, double heat)
{
    fputs("  ", stdout);
    for (unsigned d = 1; d < depth; d++)
        fputs(outline->continues[d] ? "│  " : "   ", stdout);
    if (depth == 0)
        return;
    fputs(outline->continues[depth] ? "├" : "└", stdout);
    print_stroke(heat, false, 1);
    putchar(' ');
}

static void print_entry(const struct outline *outline, uint32_t index, unsigned depth)
{
    const struct box *box = &outline->sketch.boxes[index];
    const struct entry *entry = &outline->entries[index];
    const struct bundle *above = entry->above;
    bool host = box->vertex < outline->fabric->n_hosts;

    print_branch(outline, depth, above ? above->heat : NO_HEAT);
    paint(host ? PLAIN : BOLD, "%s", name_list(box->names, box->count).text);
    if (!host && box->vertex < outline->fabric->n_daemons)
        printf(" (router%s)", plural(box->count));
    if (above && above->n_cables)
        paint(FAINT, "  %u x %s%s", above->n_cables, format_rate(above->min_rate).text,
              above->max_rate > above->min_rate ? " or faster" : "");
    if (entry->n_across) {
        const struct box *across = &outline->sketch.boxes[entry->across];

        paint(FAINT, "  also joined to %s", name_list(across->names, across->count).text);
    }
    if (entry->n_across > 1)
        paint(FAINT, " and %u more", entry->n_across - 1);
    putchar('\n');
}

/* Prints a box and what fits below it in 'budget' lines, and returns how many that took. */
static uint32_t print_subtree(struct outline *outline, uint32_t box, unsigned depth,
                              uint32_t budget)
{
    const struct entry *entry = &outline->entries[box];
    uint32_t used = 1, lines_left = entry->n_lines - 1;
    uint32_t names_left = entry->n_names - outline->sketch.boxes[box].count;

    print_entry(outline, box, depth);
    for (uint32_t i = 0; i < entry->n_children; i++) {
        uint32_t child = outline->order[entry->first_child + i], room = budget - used;
        uint32_t later = entry->n_children - i - 1, lines = outline->entries[child].n_lines;
        uint32_t least = min_u64(lines, 2);

        if (room < least + (later > 0) || depth + 1 == OUTLINE_DEPTH_MAX) {
            outline->continues[depth + 1] = false;
            print_branch(outline, depth + 1, NO_HEAT);
            paint(FAINT, "... %u more\n", names_left);
            return used + 1;
        }
        outline->continues[depth + 1] = later > 0;
        used += print_subtree(outline, child, depth + 1,
                              lines_left <= room ? lines : max_u64(room / (later + 1), least));
        lines_left -= lines;
        names_left -= outline->entries[child].n_names;
    }
    return used;
}

static void print_outline(const struct canvas *canvas)
{
    struct outline outline = {.fabric = canvas->fabric, .sketch = sketch_create(canvas, true)};

    outline.entries = allocate(outline.sketch.n_boxes, sizeof(*outline.entries));
    outline.order = allocate(outline.sketch.n_boxes, sizeof(*outline.order));
    span(&outline);
    count_subtrees(&outline);
    putchar('\n');
    print_subtree(&outline, outline.sketch.top, 0, OUTLINE_LINES_MAX);
    free(outline.entries);
    free(outline.order);
    sketch_free(&outline.sketch);
}

static int compare_busy(const void *left, const void *right, void *context)
{
    const struct drawing *drawing = context;
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    double x = drawing->load[a] / drawing->fabric->arcs[a].rate;
    double y = drawing->load[b] / drawing->fabric->arcs[b].rate;

    return x != y ? (x < y) - (x > y) : (a > b) - (a < b);
}

static void print_busiest(const struct canvas *canvas)
{
    struct drawing drawing = *canvas->drawing;
    const struct fabric *fabric = canvas->fabric;
    uint32_t *arcs = allocate(fabric->n_arcs, sizeof(*arcs)), count = 0;

    for (uint32_t a = 0; a < fabric->n_arcs; a++)
        if (drawing.load[a] > 0)
            arcs[count++] = a;
    qsort_r(arcs, count, sizeof(*arcs), compare_busy, &drawing);
    printf("\n%u of %u link directions carry load%s\n", count, fabric->n_arcs,
           count ? ". The busiest:" : "");
    for (uint32_t i = 0; i < count && i < BUSIEST_LISTED; i++) {
        const struct arc *arc = &fabric->arcs[arcs[i]];

        paint(heat_colour(cable_heat(canvas, arcs[i])), "  %10s",
              drawing.format_load(drawing.load[arcs[i]]).text);
        printf("  %s -> %s\n", fabric->vertices[arc->from].name, fabric->vertices[arc->to].name);
    }
    free(arcs);
}

void draw_text(const struct canvas *canvas)
{
    paint(BOLD, "%s\n", canvas->title.text);
    if (draws_grid(canvas))
        print_grid(canvas);
    else
        print_outline(canvas);
    if (canvas->drawing->load && canvas->drawing->format_load)
        print_busiest(canvas);
    if (canvas->beside) {
        putchar('\n');
        draw_text(canvas->beside);
    }
}
