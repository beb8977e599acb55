/* What the files that [cluster] names hold. Any thread that may wait on a disk. */
#ifndef PROXY_TLS_CLUSTER_KEYS_H
#define PROXY_TLS_CLUSTER_KEYS_H

#include <openssl/types.h>

#include "proxy/cluster/aead.h"
#include "proxy/config/config.h"
#include "proxy/lib/errmsg.h"

#define CLUSTER_PASSWORD_SIZE 513

struct cluster_keys {
	struct cluster_secret secret;
	char password[CLUSTER_PASSWORD_SIZE]; /* empty for none */
	SSL_CTX *tls;                         /* NULL for none */
};

/* On failure it holds nothing. */
bool cluster_keys_load(struct cluster_keys *keys, const struct config_cluster *config,
		       struct errmsg *errmsg);
void cluster_keys_clear(struct cluster_keys *keys);

#endif
