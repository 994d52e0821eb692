/* A plan with the indexes that running it needs. */
#ifndef ENGINE_PROGRAM_H
#define ENGINE_PROGRAM_H

#include "daemon/plan/plan.h"
#include "libcoll/core/list.h"

#define NO_PARTNER UINT32_MAX

struct step {
    uint32_t first_consumer, n_consumers; /* in program.consumers */
    uint32_t home;    /* a RESULT of this value, in whose memory it can be made; or NO_STAGE */
    uint32_t partner; /* of a SEND or RECV */
    uint32_t chunk;   /* of a SEND: which of the plan's SENDs it is */
};

/* A daemon that this one exchanges with. Its streams are in program.streams: first those that come
 * from it, by tag, and then those that go to it, in the plan's order. */
struct partner {
    uint32_t vertex;
    uint32_t first_stream, n_in, n_out;
    struct channel *channel; /* set by the flow */
};

struct program {
    struct plan *plan;
    struct step *steps;
    uint32_t *consumers, *streams;
    struct partner *partners; /* by vertex */
    uint32_t n_partners, n_sends;

    /* The flow's cache. */
    struct list cached;
    struct call key;
    unsigned users;
};

/* Takes over 'plan', also on failure. NULL when out of memory. */
struct program *program_create(struct plan *plan);
void program_free(struct program *program);

uint32_t program_partner(const struct program *program, uint32_t vertex);

/* The RECV stage, or NO_STAGE. */
uint32_t program_stream(const struct program *program, uint32_t partner, uint32_t tag);

#endif
