/* A daemon accepts the key that it started with, and the one in its key file now. So the file can
 * be replaced on one node after another, and the older key retired when all have the new one. */
#include <sodium.h>

#include "daemon/peers/key.h"
#include "daemon/peers/parts.h"
#include "daemon/system/log.h"
#include "libcoll/core/clock.h"

/* Strangers must not keep the daemon reading the file. */
#define RELOAD_NS (100 * MILLISECOND)
/* Long enough for the answer to leave before the connections end. */
#define RETIRE_TICKS 2

static uint64_t fingerprint_of(const uint8_t key[AUTH_KEY_BYTES])
{
    uint64_t hash[crypto_generichash_BYTES_MIN / sizeof(uint64_t)];

    crypto_generichash((uint8_t *)hash, sizeof(hash), nullptr, 0, key, AUTH_KEY_BYTES);
    return hash[0];
}

int peers_load_key(struct peers *peers, uint64_t *fingerprint, struct error *err)
{
    struct auth_identity *self = &peers->identity;
    uint8_t key[AUTH_KEY_BYTES];
    int status = key_load(peers->config.key_path, key, err);

    peers->key_loaded_ns = clock_ns();
    if (status == 0) {
        /* The file's key goes first, and the one from the start stays last. */
        bool differs =
            self->n_keys && sodium_memcmp(key, self->keys[self->n_keys - 1], sizeof(key)) != 0;

        if (differs && self->n_keys == 1)
            memcpy(self->keys[1], self->keys[0], sizeof(key));
        memcpy(self->keys[0], key, sizeof(key));
        self->n_keys = 1 + differs;
        *fingerprint = fingerprint_of(key);
    }
    sodium_memzero(key, sizeof(key));
    return status;
}

void keys_refresh(struct peers *peers)
{
    uint64_t fingerprint;
    struct error half_written;

    if (clock_ns() - peers->key_loaded_ns > RELOAD_NS)
        peers_load_key(peers, &fingerprint, &half_written);
}

bool peers_have_older_key(const struct peers *peers)
{
    return peers->identity.n_keys > 1;
}

void peers_retire_key(struct peers *peers)
{
    if (peers_have_older_key(peers) && !peers->retire_ticks)
        peers->retire_ticks = RETIRE_TICKS;
}

static void end_older(struct peers *peers, struct list *connections)
{
    LIST_EACH (connection, connections, struct connection, node)
        if (sodium_memcmp(connection->auth.key, peers->identity.keys[0], AUTH_KEY_BYTES) != 0)
            connection_doom(connection, "its key is retired");
}

void keys_tick(struct peers *peers)
{
    if (!peers->retire_ticks || --peers->retire_ticks)
        return;
    peers->identity.n_keys = 1;
    sodium_memzero(peers->identity.keys[1], AUTH_KEY_BYTES);
    log_line("only the key in %s is accepted from now on", peers->config.key_path);
    end_older(peers, &peers->connections);
    end_older(peers, &peers->strangers);
}
