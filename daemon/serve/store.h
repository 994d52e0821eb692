/* The pushed config in the state directory. The file there is always a whole record, whenever the
 * power fails. Both functions block. */
#ifndef SERVE_STORE_H
#define SERVE_STORE_H

#include "daemon/peers/record.h"

#define STORE_FILE "config"

/* *record is NULL if nothing is stored. A damaged file is set aside, which gives -EBADMSG. */
int store_load(const char *directory, struct record **record, struct error *err);

/* Creates the directory if need be. */
int store_save(const char *directory, const struct record *record, struct error *err);

#endif
