/* Where a traffic matrix comes from: text in the formats of docs/mapping.md, or a pattern's name.
 * Each call returns 0, or a negative errno with the cause and a remedy. The caller frees the
 * matrix's 'flows', after a failure too. */
#ifndef MAP_TRAFFIC_H
#define MAP_TRAFFIC_H

#include "daemon/map/map.h"

#define TRAFFIC_FLOWS_MAX (1u << 25)
#define TRAFFIC_LINE_MAX 4096 /* but a comment may be longer */
#define PATTERN_BYTES MIB     /* from each rank to each of its partners */

enum traffic_kind {
    TRAFFIC_ALL,
    TRAFFIC_P2P, /* and lines that name no kind */
    TRAFFIC_COLLECTIVE,
};

extern const char *const traffic_kind_names[]; /* ends with NULL */

/* Starts zeroed, but for the first two members. */
struct traffic_reader {
    enum traffic_kind kind; /* what to count */
    double message_bytes;   /* a charge for each message */
    struct traffic_matrix matrix;

    const char *origin;
    size_t line_number, length;
    unsigned headings; /* from a header, until the first row below it */
    bool has_rows, after_return, is_cut;
    char line[TRAFFIC_LINE_MAX + 1];
};

/* Each file adds to the matrix, and comes in pieces of any size. Errors start "ORIGIN:LINE: ". */
void traffic_begin_file(struct traffic_reader *reader, const char *origin);
int traffic_feed(struct traffic_reader *reader, const char *text, size_t size, struct error *err);
int traffic_end_file(struct traffic_reader *reader, struct error *err);

/* Puts the flows in order, so that the order of the lines cannot change a placement. */
void traffic_sort(struct traffic_matrix *matrix);

/* The matrix must have grown through this call alone. A flow that costs nothing is dropped, but its
 * ranks count. */
int traffic_add(struct traffic_matrix *matrix, struct traffic_flow flow, struct error *err);

/* pattern.c: from a name such as "stencil:8x8,periodic" or "cg:64", into an empty matrix. */
int traffic_of_pattern(const char *text, struct traffic_matrix *matrix, struct error *err);

#endif
