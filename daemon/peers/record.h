/* One epoch of the cluster's config, in the form in which daemons store and spread it. Immutable.
 * docs/changes.md gives the format. */
#ifndef PEERS_RECORD_H
#define PEERS_RECORD_H

#include <stdatomic.h>
#include <string.h>

#include "daemon/fabric/settings.h"

#define RECORD_FORMAT 1
/* Two configs, and the names of all nodes. */
#define RECORD_BYTES_MAX (4 * SETTINGS_BYTES_MAX)

/* Epoch 0 is a node's own file, and is neither stored nor spread. */
struct stamp {
    uint64_t epoch;
    uint64_t time; /* seconds since 1970 */
    uint64_t digest;
};

/* Of two pushes that could not see each other, the earlier one stands. */
static inline bool stamp_beats(const struct stamp *a, const struct stamp *b)
{
    if (a->epoch != b->epoch || !a->epoch)
        return a->epoch > b->epoch;
    return a->time != b->time ? a->time < b->time : a->digest > b->digest;
}

/* Not ended by a NUL. */
struct text {
    const char *bytes;
    size_t length;
};

struct record {
    struct stamp stamp;
    char change[16];      /* the verb of collctl that made it */
    char by[320];         /* as in "root on n0" */
    struct text config;   /* a fabric.conf; empty where a node has none */
    struct text previous; /* what a rollback restores; may be empty */
    struct names drained;

    struct text encoded;
    atomic_uint holders;
};

/* Makes a record of the fields above 'encoded', and works out its digest. */
int record_create(const struct record *fields, struct record **record, struct error *err);

/* Takes over 'bytes', from malloc(), also on failure. -EPROTONOSUPPORT for a later format, and
 * -EBADMSG for anything else that is no whole record. The sentence has no subject. */
int record_decode(char *bytes, size_t length, struct record **record, struct error *err);

/* The same, for all that is in a regular file. */
int record_read(int fd, struct record **record, struct error *err);
/* Returns 0 or a negative errno. */
int record_write(const struct record *record, int fd);
/* A file in memory that holds the record, or -1. */
int record_as_file(const struct record *record);

/* These two are safe on any thread. The second accepts NULL. */
struct record *record_hold(struct record *record);
void record_release(struct record *record);

/* As in "epoch 3 (push by root on n0, 2027-01-02 10:30:00 UTC)". */
struct error record_describe(const struct record *record);

static inline bool text_equal(struct text a, struct text b)
{
    return a.length == b.length && (!a.length || memcmp(a.bytes, b.bytes, a.length) == 0);
}

#endif
