/*
 * Loads certificates and a private key into an OpenSSL client context, for connections to the NAS
 * or to Redis. Loading blocks on the disk, so no running event loop may do it. Connections that use
 * the context never read a file.
 */
#ifndef PROXY_TLS_TLS_CONTEXT_H
#define PROXY_TLS_TLS_CONTEXT_H

#include <openssl/types.h>

#include "proxy/lib/errmsg.h"

/* These are paths of PEM files. Error messages call them tls_ca, tls_cert and tls_key. */
struct tls_files {
	const char *ca;   /* or NULL for the system's CA bundle */
	const char *cert; /* or NULL for no client certificate */
	const char *key;  /* or NULL if the key is in `cert` */
};

/*
 * Returns a context that verifies the server's chain, or NULL with `errmsg` set. Free it with
 * SSL_CTX_free(). Each connection must set the expected name and the minimum TLS version itself.
 */
SSL_CTX *tls_context_load(const struct tls_files *files, struct errmsg *errmsg);

/* Clears this thread's OpenSSL error queue and errno, which SSL_get_error() relies on. */
void tls_context_clear_errors(void);

/* Clears this thread's OpenSSL error queue, and returns the text of its first error. */
const char *tls_context_take_error(void);

#endif
