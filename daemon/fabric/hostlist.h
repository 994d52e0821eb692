/* Slurm's hostlists: "tux[0-3,12],rack[01-04]-n[1-2]-ib login". */
#ifndef FABRIC_HOSTLIST_H
#define FABRIC_HOSTLIST_H

#include <stdio.h>

#include "daemon/fabric/names.h"
#include "libcoll/core/error.h"

#define HOSTLIST_NAME_MAX 255

/* Appends the names in order, the last bracket running fastest. A name is printable ASCII without
 * spaces, commas or brackets. Fails with -EINVAL on bad syntax, an empty list or a name that
 * 'names' already has; and with -E2BIG, before it expands the pattern at fault, if 'names' would
 * pass 'limit'. */
int hostlist_expand(const char *text, uint32_t limit, struct names *names, struct error *err);

/* Writes a hostlist that expands to these names, in this order. */
void hostlist_write(FILE *out, const char *const *names, size_t count);
/* The same as a string, which the caller frees. NULL without memory. */
char *hostlist_text(const char *const *names, size_t count);

#endif
