/* Two daemons prove to each other that they hold the cluster key, and agree on keys for the rest of
 * the connection. The dialler greets, the other end greets, the dialler proves, and only then does
 * the other end prove. Each proof covers both greetings. See docs/links.md. */
#ifndef CLUSTER_AUTH_H
#define CLUSTER_AUTH_H

#include "daemon/wire/frame.h"
#include "libcoll/core/error.h"

#define AUTH_KEY_BYTES 32
#define AUTH_NAME_BYTES 256

struct auth_identity {
    uint8_t keys[2][AUTH_KEY_BYTES]; /* either is accepted, and the first preferred */
    unsigned n_keys;
    const char *name;
    uint64_t incarnation;
    uint64_t digest; /* of the config */
};

struct auth_greeting {
    /* These four stay first in every version, so that releases which cannot talk name each other.
     */
    [[gnu::nonstring]] char magic[4];
    uint32_t version;
    char release[16], name[AUTH_NAME_BYTES];
    uint64_t incarnation, digest;
    uint8_t nonce[32];
};
static_assert(sizeof(struct auth_greeting) == 328, "struct auth_greeting is the wire format");

/* The payload of a FRAME_HANDSHAKE to send; nothing if 'length' is 0. */
struct auth_message {
    uint32_t length;
    uint8_t bytes[sizeof(struct auth_greeting)];
};

enum auth_stage {
    AUTH_GREETING,
    AUTH_PROVING,
    AUTH_DONE,
    AUTH_REFUSED,
};

/* Urgent frames may overtake the others, so each class has its own count. */
struct auth_direction {
    uint8_t key[AUTH_KEY_BYTES];
    uint64_t urgent, bulk;
};

struct auth {
    const struct auth_identity *self;
    const char *expected; /* the name that was dialled; NULL at the accepting end */
    enum auth_stage stage;
    struct auth_greeting mine, theirs; /* 'theirs' is only a claim before AUTH_DONE */
    uint8_t key[AUTH_KEY_BYTES];       /* the cluster key that both hold */
    struct auth_direction out, in;
};

/* 'self' and 'expected' must outlive the handshake, and sodium_init() must have been called. A
 * daemon that runs another config may go by a longer form of the expected name. */
void auth_start(struct auth *auth, const struct auth_identity *self, const char *expected,
                struct auth_message *first);

/* Takes the other end's next message. Send the reply even after an error: it lets the other end
 * name the cause too. Errors are final:
 *   -EPROTO           not a handshake
 *   -EPROTONOSUPPORT  another wire version
 *   -ENXIO            not the daemon that was meant
 *   -EACCES           another key, or a replay */
int auth_step(struct auth *auth, const void *message, size_t length, struct auth_message *reply,
              struct error *err);

/* After AUTH_DONE, these fill in and check frame->control.mac. Within each class, frames must be
 * checked in the order in which they were sealed. */
void auth_seal(struct auth *auth, struct frame *frame, const void *payload);
bool auth_check(struct auth *auth, const struct frame *frame, const void *payload);

#endif
