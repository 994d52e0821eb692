/* The engine's own structures, shared by its files:
 *
 *     engine.c    flows, and which run a frame belongs to
 *     eras.c      a flow's views, and its channels
 *     plans.c     the plans that are cached for a view, and those on order
 *     run.c       a call's window of slices, from admission to retirement
 *     streams.c   chunks and credit between a run and its partners
 *     values.c    sizes and places of values, and the stages that compute them */
#ifndef ENGINE_RUN_H
#define ENGINE_RUN_H

#include "daemon/engine/channel.h"
#include "daemon/engine/engine.h"
#include "daemon/engine/program.h"

#define ALL_SLICES UINT32_MAX
#define PARKING_BAYS 32
#define OUT_OF_MEMORY "it ran out of memory"

struct engine {
    struct transit *transit;
    struct pool *pool;
    struct crew *crew; /* may be NULL */
    struct table flows;
    struct list due; /* runs with something for engine_poll() to do */
    planner_fn *planner;
    void *planner_context;
    delegate_fn *delegate; /* may be NULL */
    void *delegate_context;
    struct list orders;
};

/* The stretch of calls that one view serves. */
struct era {
    struct list in_flow;
    struct view *view;
    uint32_t self;        /* this daemon, in the view's fabric */
    uint64_t first;       /* call; UINT64_MAX while it is only proposed */
    struct list programs; /* most recently used first */
    size_t n_programs, n_runs;
    struct order *order; /* or NULL */
};

struct flow {
    struct engine *engine;
    uint64_t group;
    struct list eras;           /* oldest first */
    const struct flow_ops *ops; /* NULL once closed */
    void *context;
    struct channel *channels;
    struct table channel_by_peer;
    struct list runs; /* unfinished, oldest first */
    size_t n_runs;    /* with the ended ones that links still hold */
    uint64_t next_seq, fails_from, steps;
    uint64_t admitted_bytes;
    struct packet_queue parked[PARKING_BAYS]; /* frames that came before their call, by call */
    uint64_t *finished; /* a router's recent calls, plus one; NULL on a host */
};

enum cell_state {
    CELL_WAITING,
    CELL_ARRIVING, /* RECV: a link is filling it */
    CELL_HELD,     /* SEND: needs credit or its turn. RESULT: needs the gate. */
    CELL_SENT,     /* SEND: may have to go again */
    CELL_DONE,
};

/* One stage in one slice. */
struct cell {
    union {
        char *at;
        uint64_t proof;
    };
    void *owned; /* a buffer of the pool, or a parcel that came under standing credit */
    uint32_t bytes;
    uint32_t missing; /* inputs */
    uint8_t state;
    bool owns_parcel;
};

struct chunk {
    struct packet packet;
    struct slice *slice;
    bool on_link;
};

/* What one slice has open with one partner. */
struct tally {
    uint32_t missing; /* chunks from it */
    bool unacknowledged;
};

struct slice {
    struct run *run;
    uint32_t number;
    uint32_t unfired;
    uint32_t holds;   /* chunks not sent, chunks on links, and partners yet to acknowledge */
    uint64_t charged; /* to flow.admitted_bytes */
    struct cell *cells;
    struct tally *tallies;
    struct chunk chunks[];
};

/* What a run has open with one partner. All counts are of leading slices. */
struct exchange {
    bool standing;                  /* we may use standing credit */
    bool asked;                     /* we send under its grants */
    bool granting;                  /* it sends under ours */
    bool owed;                      /* it has asked, and gets a CREDIT whatever has changed */
    uint32_t granted, acknowledged; /* by it */
    uint32_t incoming;              /* slices in which it sends to us */
    uint32_t received, told_granted, told_received;
};

struct run {
    struct list in_flow, due;
    struct flow *flow;
    struct era *era;
    struct program *program;
    const struct plan *plan;
    struct site *site; /* NULL on a router */
    const struct kernel *kernel;
    uint64_t seq;
    struct call call;
    uint32_t signature;
    bool varying;
    bool agreed;        /* the gate has opened, or there is none */
    bool ended;         /* failed or finished; freed once the links let go */
    const char *broken; /* why it cannot go on */
    uint64_t imbalance; /* the proof of a gate that stays shut */
    uint64_t length, ready;
    uint32_t n_slices, window, admitted, delivered, retired;
    uint32_t on_links;  /* packets and landings */
    uint32_t sends_out; /* for plan.sends_at_once, as are the next two */
    uint32_t turn_slice, turn_stage;
    struct slice *slices[SLICES_IN_FLIGHT_MAX];
    struct exchange exchanges[];
};

static inline struct slice *run_slice(const struct run *run, uint32_t number)
{
    return run->slices[number % SLICES_IN_FLIGHT_MAX];
}

static inline bool stage_is_token(const struct stage *stage)
{
    return stage->n_spans == 0;
}

/* Whether a SEND or RECV moves a frame in this slice. */
static inline bool cell_travels(const struct slice *slice, uint32_t stage)
{
    return slice->cells[stage].bytes ||
           (slice->number == 0 && stage_is_token(&slice->run->plan->stages[stage]));
}

static inline void run_make_due(struct run *run)
{
    if (list_empty(&run->due))
        list_add(&run->flow->engine->due, &run->due);
}

/* ---- engine.c ---- */

/* Offers the run the frames that came early. */
void flow_unpark(struct run *run);
/* A router has got a view or a plan, whose frames may have come first. */
void flow_unpark_all(struct flow *flow);
/* Frames that name the run's call from now on are late ones. */
void flow_note_end(struct run *run);
/* The run's memory is about to go. */
void flow_forget_run(struct run *run);

/* ---- eras.c ---- */

struct era *era_add(struct flow *flow, struct view *view, uint64_t first);
void era_free(struct era *era);
/* NULL if there is none. */
struct era *era_numbered(const struct flow *flow, uint32_t number);
struct era *era_of_next_call(const struct flow *flow);

/* These two return NULL when out of memory. The second takes a vertex of the era's fabric. */
struct channel *flow_channel(struct flow *flow, uint32_t peer);
struct channel *era_channel(struct flow *flow, const struct era *era, uint32_t vertex);

/* A daemon's index among the run's partners, or NO_PARTNER. */
uint32_t run_partner(const struct run *run, uint32_t peer);

/* ---- plans.c ---- */

/* Derives the plan unless it is cached. NULL when out of memory. */
struct program *era_program(struct flow *flow, struct era *era, const struct call *call,
                            struct site *site);
/* Whether call 'seq' must wait for the delegate, from whom this orders its plan if need be. */
bool era_awaits_plan(struct flow *flow, struct era *era, uint64_t seq, const struct call *call);
void order_free(struct order *order);

/* ---- run.c ---- */

struct run *run_create(struct flow *flow, struct era *era, struct program *program, uint64_t seq,
                       const struct call *call, uint32_t signature, struct site *site);
void run_poll(struct run *run);
void run_end(struct run *run);
void run_break(struct run *run, const char *why);

/* The stage's value exists: fires the stages that waited only for it. */
void slice_fired(struct slice *slice, uint32_t stage);

/* ---- streams.c ---- */

void streams_open(struct run *run);
void streams_send(struct slice *slice, uint32_t stage);
/* Sends the chunks whose turn has come, and the credit that is due. */
void streams_poll(struct run *run);
void streams_resend(struct run *run);
/* Standing credit has come back, for which calls were waiting. */
void streams_use_returns(struct flow *flow, const struct channel *channel);

/* Each returns false if the frame contradicts the run. */
bool streams_place(struct run *run, const struct frame *frame, struct landing *landing);
bool streams_take_standing(struct run *run, struct parcel *parcel); /* takes it over if true */
bool streams_take_credit(struct run *run, const struct frame *frame);
void streams_landed(struct slice *slice, const struct frame *frame, bool whole);

/* Tells the sender of 'frame' that its call is over here, and all it sent has arrived. */
void streams_acknowledge_all(struct channel *channel, const struct frame *frame);

/* ---- values.c ---- */

uint64_t value_bytes(const struct run *run, uint32_t number, uint32_t stage);
/* How many leading slices may hold some of the stage's value. */
uint32_t value_slices(const struct run *run, uint32_t stage);

/* Finds memory for a value, and sets cell.at. False after breaking the run. */
bool value_make_room(struct slice *slice, uint32_t stage);

/* Runs any stage but a SEND, once its inputs exist. False after breaking the run. */
bool value_compute(struct slice *slice, uint32_t stage);

#endif
