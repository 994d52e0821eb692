/* Admin requests that every daemon answers for itself. The client gets
 *
 *     {"answers": [an object from each daemon], "silent": [names], "node": the asked one}
 *
 * and puts the parts together, so that a large answer costs the asked daemon little. */
#ifndef WATCH_SURVEY_H
#define WATCH_SURVEY_H

#include "daemon/serve/clients.h"

/* As it travels between daemons, which trust each other about who asks. */
struct inquiry {
    uint32_t uid, is_admin;
    char verb[64]; /* the topic, and after a space perhaps an operand */
};

static inline bool inquiry_may_see(const struct inquiry *inquiry, uint32_t owner)
{
    return inquiry->is_admin || inquiry->uid == owner;
}

/* What follows the topic, or "". */
const char *inquiry_operand(const struct inquiry *inquiry);

bool survey_knows(const char *verb);

/* Returns COLL_OK, and answers the client later; or a code with a sentence. */
int survey_start(struct client *client, const char *verb, struct error *err);
/* Accepts NULL. */
void survey_free(struct survey *survey);

/* For struct cluster_config. */
void *survey_answer(void *server, const void *question, size_t *bytes);

#endif
