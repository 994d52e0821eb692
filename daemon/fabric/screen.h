/* libconfig misreads some texts without a word, and its versions differ on others. This pass goes
 * over the text first. For settings.c. */
#ifndef FABRIC_SCREEN_H
#define FABRIC_SCREEN_H

#include "libcoll/core/error.h"

/* Refuses what libconfig would misread or take too long over, and blanks what is harmless but would
 * trip it. 'text' is a string that ends with a newline. Returns 0, or -EINVAL with *line set. */
int screen_text(char *text, unsigned *line, struct error *err);

#endif
