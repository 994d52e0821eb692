/* The cluster key's file: one line of hexadecimal digits that only its owner may read. */
#ifndef PEERS_KEY_H
#define PEERS_KEY_H

#include "daemon/cluster/auth.h"

/* Writes a new random key. -EEXIST if anything is at 'path' already. */
int key_generate(const char *path, struct error *err);

/* -EPERM if other users have access to the file, -EINVAL if it holds no key. Initialises
 * libsodium. */
int key_load(const char *path, uint8_t key[AUTH_KEY_BYTES], struct error *err);

#endif
