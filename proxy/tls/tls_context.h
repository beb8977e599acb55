/*
 * Reads certificates and a key into an OpenSSL context for clients. It knows nothing of RPC. Any
 * thread that may wait on a disk; the context's connections never do.
 */
#ifndef PROXY_TLS_TLS_CONTEXT_H
#define PROXY_TLS_TLS_CONTEXT_H

#include <openssl/types.h>

#include "proxy/lib/errmsg.h"

/* All in PEM. Messages call them by their keys in the conf file. */
struct tls_files {
	const char *ca;   /* or NULL for the host's own bundle */
	const char *cert; /* or NULL to show none */
	const char *key;  /* or NULL if it is in `cert` */
};

/*
 * Returns NULL with the reason, or a context for SSL_CTX_free() that verifies the server's chain.
 * The name to expect and the least version are for each connection to set.
 */
SSL_CTX *tls_context_load(const struct tls_files *files, struct errmsg *errmsg);

/* Empties this thread's queue of OpenSSL errors, and returns the words for the first. */
const char *tls_context_take_error(void);

#endif
