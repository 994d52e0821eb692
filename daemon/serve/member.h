/* A process that has a session: its arena, kept for as long as any group refers to it. */
#ifndef SERVE_MEMBER_H
#define SERVE_MEMBER_H

#include "daemon/serve/user.h"
#include "libcoll/core/arena.h"

#define ABORTED_BY_COLLCTL "the job was ended with collctl abort"

struct member {
    struct server *server;
    struct user *user;
    struct list in_user;
    uint64_t id; /* random, so that only those who were told it can name it */
    int pid;
    unsigned references;
    bool aborted; /* by collctl, so it joins no more groups */
    struct arena arena;
    uint64_t resident;                /* bytes of the arena */
    uint64_t measured_at, grew_at;    /* as server.meterings counts */
    struct table pins;                /* by offset */
    uint32_t samples, samples_inside; /* see habits.h */
    struct list occupants;            /* its seats in groups */
};

/* Has one reference. NULL with a sentence on failure. */
struct member *member_create(struct user *user, int pid, struct error *err);
void member_release(struct member *member);

/* Brings 'resident', and the user's bytes, up to date. */
void member_measure(struct member *member);

/* With 0 bytes, unpins. Ranges outside the arena or past a limit are ignored, which costs only
 * speed. */
void member_pin(struct member *member, uint64_t offset, uint64_t bytes);

#endif
