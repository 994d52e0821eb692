/* Pictures of a fabric, or of a tree in it: for the terminal, as DOT, or as SVG. */
#ifndef COLLCTL_DRAW_H
#define COLLCTL_DRAW_H

#include "admin/collctl/command.h"
#include "daemon/fabric/units.h"

/* The row that a verb which draws puts among its options. */
#define DRAW_OPTION {"format", "KIND", "draw as text, dot or svg (svg needs Graphviz)"}

enum draw_format {
    DRAW_TEXT,
    DRAW_DOT,
    DRAW_SVG,
};

struct drawing {
    const struct fabric *fabric;
    const char *title; /* NULL describes the fabric */

    /* By arc, in any unit, or NULL. Links are coloured by load over rate, against the busiest. */
    const double *load;
    struct quantity (*format_load)(double load); /* if set, the busiest links are also listed */

    /* If set, the tree is drawn and not the fabric. By daemon: NO_VERTEX for the root, and for
     * those outside the tree. An edge takes the colour of the busiest link on its route. To lay a
     * tree over the fabric instead, give its routes as 'load'. */
    const uint32_t *parent;
    uint32_t root;

    /* If set, another load on the same fabric, drawn next to this one in the same colours. */
    const struct drawing *beside;
};

/* Reads --format, which is text when absent. Complains of a wrong one, or of one beside --json. */
enum status draw_format_of(const struct command *command, enum draw_format *format);

/* Writes to standard output. */
enum status draw(const struct drawing *drawing, enum draw_format format);

/* One line, such as "4x4 torus: 16 hosts, 32 cables of 100 Gbit/s". */
struct error describe_fabric(const struct fabric *fabric);

/* "host", "router" or "switch". */
const char *vertex_role(const struct fabric *fabric, uint32_t vertex);

#endif
