/* Three whole daemons in one process. Frames between them wait in queues, where a target can
 * change them. Only peers_send() is replaced, so the daemons take each other for authenticated. */
#ifndef FUZZ_WORLD_H
#define FUZZ_WORLD_H

#include "daemon/serve/server.h"

#define WORLD_NODES 3

extern struct server world[WORLD_NODES];

/* A frame as it arrives. */
struct letter {
    uint32_t from, to; /* the two ends of the link */
    struct frame frame;
    char *payload; /* the holder frees it */
};

/* 'shape' picks a topology. At least the first two nodes are hosts. */
void world_open(unsigned shape);
void world_close(void);

/* Lets the daemons work, and takes the next frame off some link. False if there is none. */
bool world_take(struct letter *letter);
void world_deliver(const struct letter *letter, bool whole);

/* Delivers up to that many frames, or very many. */
void world_run(unsigned frames);
void world_settle(void);

void world_tick(void);
void world_set_link(uint32_t a, uint32_t b, bool up);

#endif
