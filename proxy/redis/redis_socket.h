/*
 * A non-blocking TCP connection to a Redis node, with or without TLS. It words each failure for the
 * operator. Only one thread may use a socket.
 */
#ifndef PROXY_REDIS_REDIS_SOCKET_H
#define PROXY_REDIS_REDIS_SOCKET_H

#include <openssl/types.h>
#include <sys/uio.h>

#include "proxy/lib/address.h"
#include "proxy/lib/errmsg.h"

struct redis_socket {
	int fd; /* -1 if closed */
	SSL *ssl;
	bool received_data; /* the node has sent application data */
	bool wants_write;   /* repeat the last call once the socket is writable */

	/* These are set once a call has returned -1. */
	struct errmsg errmsg;
	bool cert_rejected; /* one side rejected the other's certificate */
};

/*
 * Starts to connect, and returns 0 or -1. `tls` is NULL for plain TCP. `name` is the name that the
 * node's certificate must have.
 */
int redis_socket_open(struct redis_socket *sock, const union address *address, SSL_CTX *tls,
		      const char *name);
void redis_socket_close(struct redis_socket *sock);

/*
 * These return the number of bytes transferred, 0 if the call would block, or -1 on failure. The
 * first write also performs the TLS handshake.
 */
ssize_t redis_socket_write(struct redis_socket *sock, struct iovec *iov, size_t count);
ssize_t redis_socket_read(struct redis_socket *sock, void *bytes, size_t size);

bool redis_socket_is_connected(const struct redis_socket *sock);

/* Returns whether OpenSSL has buffered input, for which the socket will not become readable. */
bool redis_socket_has_pending(const struct redis_socket *sock);

#endif
