#include "daemon/cluster/auth.h"

#include <errno.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>

#define MAGIC "COLL"

enum secret {
    PROOF,
    SESSION_KEY,
};

/* Derives a secret of this end or the other from the cluster key and both greetings. */
static void derive(const struct auth *auth, enum secret secret, bool ours,
                   uint8_t out[AUTH_KEY_BYTES])
{
    bool dialled = auth->expected != nullptr;
    const uint8_t label[] = {secret, ours == dialled};
    const struct auth_greeting *first = dialled ? &auth->mine : &auth->theirs;
    const struct auth_greeting *second = dialled ? &auth->theirs : &auth->mine;
    crypto_generichash_state state;

    crypto_generichash_init(&state, auth->key, AUTH_KEY_BYTES, AUTH_KEY_BYTES);
    crypto_generichash_update(&state, label, sizeof(label));
    crypto_generichash_update(&state, (const uint8_t *)first, sizeof(*first));
    crypto_generichash_update(&state, (const uint8_t *)second, sizeof(*second));
    crypto_generichash_final(&state, out, AUTH_KEY_BYTES);
}

static void greet(const struct auth *auth, struct auth_message *message)
{
    message->length = sizeof(auth->mine);
    memcpy(message->bytes, &auth->mine, sizeof(auth->mine));
}

static void prove(const struct auth *auth, struct auth_message *message)
{
    derive(auth, PROOF, true, message->bytes + message->length);
    message->length += AUTH_KEY_BYTES;
}

/* Finds the key behind one of the other end's proofs. */
static bool find_key(struct auth *auth, const uint8_t *proofs, size_t length)
{
    uint8_t proof[AUTH_KEY_BYTES];

    for (unsigned i = 0; i < auth->self->n_keys; i++) {
        memcpy(auth->key, auth->self->keys[i], AUTH_KEY_BYTES);
        derive(auth, PROOF, false, proof);
        for (size_t at = 0; at < length; at += AUTH_KEY_BYTES)
            if (crypto_verify_32(proof, proofs + at) == 0)
                return true;
    }
    return false;
}

void auth_start(struct auth *auth, const struct auth_identity *self, const char *expected,
                struct auth_message *first)
{
    *auth = (struct auth){
        .self = self,
        .expected = expected,
        .mine = {.magic = MAGIC,
                 .version = WIRE_VERSION,
                 .release = COLL_VERSION,
                 .incarnation = self->incarnation,
                 .digest = self->digest},
    };
    snprintf(auth->mine.name, sizeof(auth->mine.name), "%s", self->name);
    randombytes_buf(auth->mine.nonce, sizeof(auth->mine.nonce));
    first->length = 0;
    if (expected)
        greet(auth, first);
}

static int not_a_handshake(struct error *err)
{
    return fail(err, -EPROTO,
                "the other end does not speak colld's handshake; check its address and port");
}

/* Until its first push, a daemon may know itself only by its full host name. */
static bool is_expected(const struct auth *auth)
{
    size_t length = strlen(auth->expected);
    const char *name = auth->theirs.name;

    return strncasecmp(name, auth->expected, length) == 0 &&
           (!name[length] || (name[length] == '.' && auth->theirs.digest != auth->mine.digest));
}

static int take_greeting(struct auth *auth, const void *message, size_t length,
                         struct auth_message *reply, struct error *err)
{
    struct auth_greeting *theirs = &auth->theirs;

    if (length < offsetof(struct auth_greeting, incarnation) ||
        memcmp(message, MAGIC, sizeof(theirs->magic)) != 0)
        return not_a_handshake(err);
    memcpy(theirs, message, min_u64(length, sizeof(*theirs)));
    if (!auth->expected)
        greet(auth, reply);
    if (theirs->version != WIRE_VERSION)
        return fail(err, -EPROTONOSUPPORT,
                    "%.64s runs colld %.16s with wire version %u, and %s runs " COLL_VERSION
                    " with version %u; upgrade the older one",
                    theirs->name, theirs->release, theirs->version, auth->mine.name, WIRE_VERSION);
    if (length != sizeof(*theirs) || !memchr(theirs->name, 0, sizeof(theirs->name)))
        return not_a_handshake(err);
    if (!auth->expected)
        return 0;
    if (!is_expected(auth))
        return fail(err, -ENXIO,
                    "the daemon at that address is %s, not %s; correct the address in "
                    "fabric.conf, or that daemon's --node",
                    theirs->name, auth->expected);
    for (unsigned i = 0; i < auth->self->n_keys; i++) {
        memcpy(auth->key, auth->self->keys[i], AUTH_KEY_BYTES);
        prove(auth, reply);
    }
    return 0;
}

static int take_proof(struct auth *auth, const void *message, size_t length,
                      struct auth_message *reply, struct error *err)
{
    if (length != AUTH_KEY_BYTES && length != sizeof(auth->self->keys))
        return not_a_handshake(err);
    if (!find_key(auth, message, length)) {
        /* A stranger gets nothing that depends on the key. */
        if (!auth->expected)
            *reply = (struct auth_message){.length = AUTH_KEY_BYTES};
        return fail(err, -EACCES,
                    "%s does not hold this daemon's cluster key; copy the same key file to every "
                    "node",
                    auth->theirs.name);
    }
    if (!auth->expected)
        prove(auth, reply);
    derive(auth, SESSION_KEY, true, auth->out.key);
    derive(auth, SESSION_KEY, false, auth->in.key);
    return 0;
}

int auth_step(struct auth *auth, const void *message, size_t length, struct auth_message *reply,
              struct error *err)
{
    int status;

    reply->length = 0;
    if (auth->stage == AUTH_GREETING)
        status = take_greeting(auth, message, length, reply, err);
    else if (auth->stage == AUTH_PROVING)
        status = take_proof(auth, message, length, reply, err);
    else
        status = not_a_handshake(err);
    auth->stage = status < 0 ? AUTH_REFUSED : auth->stage + 1;
    return status;
}

static void next_mac(struct auth_direction *direction, const struct frame *frame,
                     const void *payload, uint8_t mac[crypto_verify_16_BYTES])
{
    uint64_t count = frame->length <= FRAME_URGENT_BYTES ? direction->urgent++ : direction->bulk++;
    struct frame header;
    crypto_generichash_state state;

    memcpy(&header, frame, sizeof(header));
    memset(header.control.mac, 0, sizeof(header.control.mac));
    crypto_generichash_init(&state, direction->key, AUTH_KEY_BYTES, crypto_verify_16_BYTES);
    crypto_generichash_update(&state, (const uint8_t *)&count, sizeof(count));
    crypto_generichash_update(&state, (const uint8_t *)&header, sizeof(header));
    crypto_generichash_update(&state, payload, frame->length);
    crypto_generichash_final(&state, mac, crypto_verify_16_BYTES);
}

void auth_seal(struct auth *auth, struct frame *frame, const void *payload)
{
    next_mac(&auth->out, frame, payload, frame->control.mac);
}

bool auth_check(struct auth *auth, const struct frame *frame, const void *payload)
{
    uint8_t mac[crypto_verify_16_BYTES];

    next_mac(&auth->in, frame, payload, mac);
    return auth->stage == AUTH_DONE && crypto_verify_16(mac, frame->control.mac) == 0;
}
