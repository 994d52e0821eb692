/* A whole cluster in one process, on virtual time, with faults at random points. The cluster layer,
 * the engine and the planner are the real ones; links and ranks are models. A seed decides all. */
#ifndef TESTS_CHAOS_H
#define TESTS_CHAOS_H

#include "daemon/cluster/messages.h"

enum fault_kind {
    FAULT_CUT,     /* a link's connection breaks, and dials are refused */
    FAULT_SILENCE, /* nothing crosses a link */
    FAULT_ISOLATE, /* nor any link of one daemon */
    FAULT_SPLIT,   /* nor any between two sets of daemons */
    FAULT_KILL,    /* a daemon and its ranks, whose peers hear of it at once */
    FAULT_CRASH,   /* the same, and they hear nothing */
    FAULT_STOP,    /* a daemon and its ranks do not run */
    FAULT_KILL_RANK,
    FAULT_LATE_RANK,
    FAULT_MISMATCH,
    FAULT_NO_MEMORY, /* for new groups */
    FAULT_RECONFIGURE,
    FAULT_KINDS,
};

/* What the ranks are set to do while a fault waits for its cue. */
enum activity {
    ACTIVITY_CALLS,
    ACTIVITY_AGREE,
    ACTIVITY_NEW_JOB,
    ACTIVITY_NONE,
};

/* A cue is a kind of frame: an enum message_kind, or one of these. */
enum {
    CUE_DATA = MESSAGE_KINDS,
    CUE_CREDIT
};

#define UNTIL_HEALED UINT64_MAX

/* It strikes one end of a frame that is half-way, or anywhere if no such frame comes. */
struct fault {
    enum fault_kind kind;
    enum activity activity;
    unsigned cue, cues_skipped;
    uint64_t lasts_ns;
    uint64_t pause_ns; /* before the next fault's activity */
};

/* Draws fabric and jobs from the seed, and the faults too if there are none. Injects them, heals
 * all, and lets the jobs end. Returns NULL, or the promise that was broken. */
const char *chaos_run(uint64_t seed, const struct fault *faults, unsigned n_faults, bool traced);

#endif
