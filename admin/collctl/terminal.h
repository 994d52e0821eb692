/* Text for people, on standard output. */
#ifndef COLLCTL_TERMINAL_H
#define COLLCTL_TERMINAL_H

#include "libcoll/core/error.h"
#include "libcoll/core/util.h"

#define ROWS_MAX 24 /* of any one list, so that a large cluster still fits a screen or two */

/* The values are the terminal's own. */
enum colour {
    PLAIN = 0,
    BOLD = 1,
    FAINT = 2,
    RED = 31,
    GREEN = 32,
    YELLOW = 33,
    BLUE = 34,
};

/* printf(), in colour only on a terminal and without NO_COLOR. Returns the bytes of text. */
int paint(enum colour colour, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Columns of the terminal, or 100 without one. */
unsigned terminal_width(void);
/* Its lines, or 60. */
unsigned terminal_height(void);

/* Whether standard output is a terminal that can be drawn over. Only then does clearing do
 * anything. */
bool terminal_is_live(void);
void terminal_clear(void);

void pause_for(double seconds);

/* Text from elsewhere, without its control characters. NULL gives "". */
struct error printable(const char *text);

/* "s" unless 'count' is 1. */
const char *plural(uint64_t count);

/* Names as a hostlist, cut short with "..." where it is too long for a line. */
struct name_list {
    char text[64];
};

struct name_list name_list(const char *const *names, size_t count);

/* Ends a list of 'total' rows, if only 'shown' of them fitted; or ROWS_MAX. */
void print_more(size_t total, size_t shown);
void print_hidden_rows(size_t total);

#endif
