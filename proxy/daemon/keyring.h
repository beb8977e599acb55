/*
 * The TLS contexts of all exports in a conf file, and the keys of its [cluster]. They are loaded
 * together before a config is applied, so that one bad file changes nothing. Only one thread at a
 * time may use a keyring.
 */
#ifndef PROXY_DAEMON_KEYRING_H
#define PROXY_DAEMON_KEYRING_H

#include <openssl/types.h>

#include "proxy/config/config.h"
#include "proxy/tls/cluster_keys.h"

struct keyring {
	/* These are in the conf file's order of exports. An export without `tls` has NULL. */
	SSL_CTX *contexts[CONFIG_MAX_EXPORTS];
	struct cluster_keys cluster;
};

/* Blocks on the disk. On failure the keyring is empty, and *errors is as from config_load(). */
bool keyring_load(struct keyring *keyring, const struct config *config, char **errors);

/* Moves the context at `index` to *dest, and frees the context that was there. */
void keyring_move_context(struct keyring *keyring, size_t index, SSL_CTX **dest);

void keyring_clear(struct keyring *keyring);

#endif
