/*
 * Loads the secrets that the [cluster] section names: key_file, password_file and the TLS files.
 * Loading reads from disk, so it must not run on an event loop.
 */
#ifndef PROXY_TLS_CLUSTER_KEYS_H
#define PROXY_TLS_CLUSTER_KEYS_H

#include <openssl/types.h>

#include "proxy/config/config.h"
#include "proxy/lib/errmsg.h"

#define CLUSTER_SECRET_SIZE 32
#define CLUSTER_PASSWORD_SIZE 513

/* The secret in key_file, from which all hosts derive the keys of their data in the shared tier. */
struct cluster_secret {
	unsigned char bytes[CLUSTER_SECRET_SIZE];
};

struct cluster_keys {
	struct cluster_secret secret;
	char password[CLUSTER_PASSWORD_SIZE]; /* empty if there is none */
	SSL_CTX *tls;                         /* NULL without TLS */
};

/* On failure, returns false with `errmsg` set, and `keys` holds nothing to free. */
bool cluster_keys_load(struct cluster_keys *keys, const struct config_cluster *config,
		       struct errmsg *errmsg);

/* Releases the TLS context and wipes the secrets from memory. */
void cluster_keys_clear(struct cluster_keys *keys);

#endif
