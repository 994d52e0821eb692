/* Reads text line by line, whatever its line ends and with or without a byte-order mark. */
#ifndef IMPORT_LINES_H
#define IMPORT_LINES_H

#include <errno.h>
#include <stdio.h>

#include "libcoll/core/error.h"
#include "libcoll/core/util.h"

#define LINES_FILE_MAX (256 * MIB)
#define LINES_LINE_MAX (4 * MIB)
#define BLANKS " \t"

struct lines {
    FILE *file;
    const char *origin;
    struct error *err;
    char *text;      /* the present line, without its end */
    unsigned number; /* of the last line read */
    size_t bytes;
    size_t returns; /* read ahead; each ends a line */
};

/* Call lines_close() in either case. It leaves the file open. */
int lines_open(struct lines *lines, FILE *file, const char *origin, struct error *err);
void lines_close(struct lines *lines);

/* Reads the next line in place of all but the first 'keep' bytes of the present one. Returns 1, 0
 * at the end of the file, or a negative errno. */
int lines_next(struct lines *lines, size_t keep);

/* Reports a fault at the present line, and yields -EINVAL. The arguments may include err->text. */
#define lines_fail(lines, ...)                                                                     \
    (error_set((lines)->err, __VA_ARGS__),                                                         \
     fail((lines)->err, -EINVAL, "%s:%u: %s", (lines)->origin, (lines)->number,                    \
          (lines)->err->text))

#endif
