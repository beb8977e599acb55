/* The TLS contexts of a conf file's exports, and its [cluster]'s keys. One thread at a time. */
#ifndef PROXY_DAEMON_KEYRING_H
#define PROXY_DAEMON_KEYRING_H

#include <openssl/types.h>

#include "proxy/config/config.h"
#include "proxy/tls/cluster_keys.h"

struct keyring {
	SSL_CTX *contexts[CONFIG_MAX_EXPORTS]; /* in the file's order; NULL without `tls` */
	struct cluster_keys cluster;
};

/*
 * Reads the files, and so may wait on a disk. On failure it holds nothing, and *errors is set as by
 * config_load().
 */
bool keyring_load(struct keyring *keyring, const struct config *config, char **errors);

/* Frees the context in *place, if any, and moves one of the keyring's there. */
void keyring_move_context(struct keyring *keyring, size_t index, SSL_CTX **dest);

void keyring_clear(struct keyring *keyring);

#endif
