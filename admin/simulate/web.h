/* All daemons' plans for one call, cut down to their streams and to what each stream waits for. */
#ifndef SIMULATE_WEB_H
#define SIMULATE_WEB_H

#include "admin/simulate/progress.h"
#include "daemon/plan/choose.h"
#include "daemon/plan/live.h"

#define WEB_STREAMS_MAX 20e6 /* which takes a few GiB */
#define NO_KNOT UINT32_MAX

/* A stream, or a stage between an arriving stream and a leaving one. */
struct knot {
    uint32_t from, to; /* 'to' is NO_VERTEX unless it is a stream */
    uint32_t tag;
    float bytes; /* in a mean slice; 0 for a token */
    uint32_t n_inputs;
    uint32_t first_consumer; /* in web.consumers, up to the next knot's */
    uint8_t ties;
};

struct web {
    const struct fabric *fabric;
    struct live *live;
    uint64_t n_slices;
    uint32_t window; /* slices that a daemon has open at once */
    uint32_t sends_at_once;
    bool forwards; /* whether any data waits for other data */

    uint32_t n_knots;
    struct knot *knots;   /* by daemon, in the order of its stages; and one more */
    uint32_t *first_knot; /* by daemon, and one more */
    uint32_t *consumers;
};

/* The size of a call's simulation, from a sample of the daemons' plans. Counting stops once
 * there are more than WEB_STREAMS_MAX streams. */
struct census {
    double stages, streams;
    double hops, hop_bytes; /* of all streams; a hop goes from one daemon to the next */
    double arcs;            /* on the routes of all streams */
    double slices, open_slices;
    bool forwards;
};

/* These two take a call with equal counts, and return 0 or -ENOMEM. */
int web_census(const struct view *view, const struct call *call, const struct choice *choice,
               struct census *census);
/* Tokens are left out of a call of several slices, where they hold up only the results. */
int web_weave(const struct view *view, const struct call *call, const struct choice *choice,
              struct progress *progress, struct web *web);
void web_clear(struct web *web);

#endif
