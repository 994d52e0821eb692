/* A process that has a session: its arena, kept for as long as any group refers to it. */
#ifndef SERVE_MEMBER_H
#define SERVE_MEMBER_H

#include "daemon/serve/server.h"
#include "libcoll/core/arena.h"

#define ABORTED_BY_COLLCTL "the job was ended with collctl abort"

struct member {
    struct server *server;
    uint64_t id; /* random, so that only those who were told it can name it */
    uint32_t uid;
    int pid;
    unsigned references;
    bool aborted; /* by collctl, so it joins no more groups */
    struct arena arena;
    struct table pins;     /* addresses, by offset */
    struct list occupants; /* its seats in groups */
};

/* Has one reference. NULL with a sentence on failure. */
struct member *member_create(struct server *server, uint32_t uid, int pid, struct error *err);
void member_release(struct member *member);

/* With 0 bytes, unpins. Ranges outside the arena are ignored. */
void member_pin(struct member *member, uint64_t offset, uint64_t bytes);

#endif
