/*
 * RPC-with-TLS (RFC 9289) on one non-blocking socket: the STARTTLS exchange, the handshake, and
 * then encrypted calls and replies. libnfs can write only to a socket, so the session encodes calls
 * itself and takes the place of the libnfs adapter. A session belongs to the thread of its
 * connection.
 */
#ifndef PROXY_TLS_TLS_SESSION_H
#define PROXY_TLS_TLS_SESSION_H

#include <stdint.h>
#include <sys/uio.h>

#include "nfs/call.h"
#include "proxy/tls/tls_peer.h"

struct tls_session;

/*
 * After TLS_WANTS_READ or TLS_WANTS_WRITE, repeat the call with the same arguments once the socket
 * is ready. After any of the last four, read tls_session_errmsg() and free the session.
 */
enum tls_result {
	TLS_DONE,
	TLS_WANTS_READ,
	TLS_WANTS_WRITE,
	TLS_CLOSED,  /* the TCP connection or the session ended */
	TLS_DROPPED, /* the same, but between the NAS's consent and the end of the handshake */
	TLS_LOST,    /* TLS broke for another reason */
	TLS_REFUSED, /* one side rejects the other, so a retry would fail too */
};

/* The caller keeps ownership of `fd`, which may still be connecting. `xid` is for STARTTLS. */
struct tls_session *tls_session_new(const struct tls_peer *peer, int fd, uint32_t xid);

/* Sends close_notify first, unless the session has failed or a flush is unfinished. */
void tls_session_free(struct tls_session *session);

/*
 * Continues STARTTLS, the handshake and, for a server without ALPN, the NULL call that shows it to
 * speak RPC. Nothing may be queued, read or flushed until this is TLS_DONE.
 */
enum tls_result tls_session_handshake(struct tls_session *session);

/*
 * Reads plaintext into `space`. A rejection of our client certificate may show only here,
 * because a TLS 1.3 client does not wait for the server to accept it.
 */
enum tls_result tls_session_read(struct tls_session *session, struct iovec space, size_t *size);

/* Returns whether OpenSSL has buffered input, for which the socket gives no read event. */
bool tls_session_has_pending(const struct tls_session *session);

/*
 * Encodes a call for the next tls_session_flush(). Calls may be queued before a flush begins and
 * again once it is done, but not in between. A WRITE must be the last call before a flush, and its
 * data must stay valid until that flush is done. Returns false if the call cannot be encoded.
 */
bool tls_session_queue_call(struct tls_session *session, const struct call *call, uint32_t xid);

/*
 * Encrypts and sends the queued calls. TLS_DONE means that the kernel has every byte. Until then
 * the NAS cannot decrypt the end of the last call, so that call counts as not sent.
 */
enum tls_result tls_session_flush(struct tls_session *session);

/* A refusal's message starts with "TLS:", which `nfsplus doctor` relies on. */
const char *tls_session_errmsg(const struct tls_session *session);

#endif
