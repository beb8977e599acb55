#include "proxy/redis/redis_socket.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <string.h>
#include <unistd.h>

#include "proxy/lib/log.h"
#include "proxy/lib/memory.h"
#include "proxy/tls/tls_context.h"
#include "proxy/tls/tls_peer.h"

/*
 * Records a failure and returns -1. `error` is an errno, or 0 for end of file. The first message is
 * kept, because a socket reports its real error only once.
 */
static int
fail_io(struct redis_socket *sock, int error)
{
	const char *advice =
		sock->received_data ? "" : " before any reply; check \"tls\" in [cluster]";

	if (sock->errmsg.text[0] != '\0')
		return -1;
	if (error == 0 || error == ECONNRESET || error == EPIPE)
		errmsg_set(&sock->errmsg, "it closed the connection%s", advice);
	else
		errmsg_set(&sock->errmsg, "%s: %s",
			   sock->received_data ? "connection lost" : "cannot connect",
			   ERROR_TEXT(error));
	return -1;
}

int
redis_socket_open(struct redis_socket *sock, const union address *address, SSL_CTX *tls,
		  const char *name)
{
	static const int on = 1;
	int fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	*sock = (struct redis_socket){ .fd = fd };
	if (fd < 0 ||
	    (connect(fd, &address->any, address_size(address)) < 0 && errno != EINPROGRESS))
		return fail_io(sock, errno);
	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
	if (tls == NULL)
		return 0;
	sock->ssl = must(SSL_new(tls));
	if (SSL_set_fd(sock->ssl, fd) != 1 ||
	    SSL_set_min_proto_version(sock->ssl, TLS1_2_VERSION) != 1)
		must(NULL);
	/* RESP framing detects a truncated reply, so a missing close_notify is harmless. */
	SSL_set_options(sock->ssl, SSL_OP_IGNORE_UNEXPECTED_EOF | SSL_OP_NO_RENEGOTIATION);
	SSL_set_mode(sock->ssl, SSL_MODE_ENABLE_PARTIAL_WRITE);
	SSL_set_read_ahead(sock->ssl, 1);
	tls_peer_set_name(sock->ssl, name);
	SSL_set_connect_state(sock->ssl);
	return 0;
}

/*
 * A failed connection is reset, so that the kernel cannot still deliver a command that was given
 * up.
 */
void
redis_socket_close(struct redis_socket *sock)
{
	static const struct linger reset = { .l_onoff = 1, .l_linger = 0 };

	SSL_free(sock->ssl);
	sock->ssl = NULL;
	if (sock->fd < 0)
		return;
	if (sock->errmsg.text[0] != '\0')
		setsockopt(sock->fd, SOL_SOCKET, SO_LINGER, &reset, sizeof(reset));
	close(sock->fd);
	sock->fd = -1;
}

/*
 * Records a TLS failure and returns -1. An alert from the node replaces an earlier message, because
 * the alert says why the node closed the connection.
 */
static int
fail_tls(struct redis_socket *sock)
{
	long verify_result = SSL_get_verify_result(sock->ssl);
	bool alerted =
		ERR_GET_REASON(ERR_peek_error()) > SSL_AD_REASON_OFFSET && !sock->received_data;
	bool name_mismatch = verify_result == X509_V_ERR_HOSTNAME_MISMATCH ||
			     verify_result == X509_V_ERR_IP_ADDRESS_MISMATCH;
	const char *cause = tls_context_take_error();

	if (sock->errmsg.text[0] != '\0' && !alerted)
		return -1;
	sock->cert_rejected = verify_result != X509_V_OK || alerted;
	if (verify_result != X509_V_OK)
		errmsg_set(&sock->errmsg, "its certificate is refused: %s; check %s in [cluster]",
			   X509_verify_cert_error_string(verify_result),
			   name_mismatch ? "tls_name" : "tls_ca");
	else if (alerted)
		errmsg_set(&sock->errmsg,
			   "it refuses this host's TLS (%s); check tls_cert in [cluster]", cause);
	else
		errmsg_set(&sock->errmsg, "TLS has failed: %s%s", cause,
			   sock->received_data ? "" : "; check \"tls\" in [cluster]");
	return -1;
}

/* Converts the result `rc` of an OpenSSL call to a byte count, 0 or -1. */
static ssize_t
check_tls_result(struct redis_socket *sock, int rc, size_t done)
{
	int error = errno, kind = SSL_get_error(sock->ssl, rc);

	sock->wants_write = kind == SSL_ERROR_WANT_WRITE;
	if (kind == SSL_ERROR_NONE)
		return (ssize_t)done;
	if (kind == SSL_ERROR_WANT_READ || kind == SSL_ERROR_WANT_WRITE)
		return 0;
	if (kind == SSL_ERROR_ZERO_RETURN || kind == SSL_ERROR_SYSCALL)
		return fail_io(sock, kind == SSL_ERROR_SYSCALL ? error : 0);
	return fail_tls(sock);
}

static void
clear_errors(void)
{
	if (ERR_peek_error() != 0)
		ERR_clear_error();
	errno = 0;
}

ssize_t
redis_socket_write(struct redis_socket *sock, struct iovec *iov, size_t count)
{
	struct msghdr message = { .msg_iov = iov, .msg_iovlen = count };
	size_t done = 0;
	ssize_t sent;

	if (sock->ssl != NULL) {
		int rc;

		clear_errors();
		rc = SSL_write_ex(sock->ssl, iov->iov_base, iov->iov_len, &done);
		return check_tls_result(sock, rc, done);
	}
	sent = sendmsg(sock->fd, &message, MSG_NOSIGNAL);
	sock->wants_write = sent < 0;
	if (sent >= 0)
		return sent;
	return errno == EAGAIN || errno == EINTR ? 0 : fail_io(sock, errno);
}

ssize_t
redis_socket_read(struct redis_socket *sock, void *bytes, size_t size)
{
	size_t done = 0;
	ssize_t received;

	if (sock->ssl != NULL) {
		int rc;

		clear_errors();
		rc = SSL_read_ex(sock->ssl, bytes, size, &done);
		received = check_tls_result(sock, rc, done);
	} else if ((received = recv(sock->fd, bytes, size, 0)) == 0) {
		received = fail_io(sock, 0);
	} else if (received < 0) {
		received = errno == EAGAIN || errno == EINTR ? 0 : fail_io(sock, errno);
	}
	sock->received_data |= received > 0;
	return received;
}

bool
redis_socket_is_connected(const struct redis_socket *sock)
{
	union address peer;
	socklen_t size = sizeof(peer);

	return getpeername(sock->fd, &peer.any, &size) == 0;
}

bool
redis_socket_has_pending(const struct redis_socket *sock)
{
	return sock->ssl != NULL && SSL_has_pending(sock->ssl);
}
