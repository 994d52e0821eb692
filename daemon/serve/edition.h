/* A record as one node runs it. Safe to make on any thread. */
#ifndef SERVE_EDITION_H
#define SERVE_EDITION_H

#include "daemon/cluster/cluster.h"
#include "daemon/peers/record.h"
#include "daemon/serve/options.h"

struct edition {
    struct list in_configs;
    struct record *record;
    struct epoch epoch;
    /* The record has no place for this node, whose fabric is then itself alone. */
    bool alone;
    struct error origin;
    char *text; /* that the fabric was read from */
};

/* The path of this node's fabric.conf. */
const char *edition_file(const struct options *options);

/* Epoch 0, from that file. If none was named and the default is missing, its config is empty. */
int edition_read_file(const struct options *options, struct record **record, struct error *err);

/* Fails if a file, unlike a pushed config, leaves this node out. */
int edition_create(struct record *record, const struct options *options, struct edition **edition,
                   struct error *err);
/* Accepts NULL. */
void edition_free(struct edition *edition);

#endif
