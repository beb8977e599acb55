#include "proxy/cluster/transport.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <string.h>
#include <unistd.h>

#include "proxy/base/log.h"
#include "proxy/base/memory.h"
#include "proxy/tls/context.h"
#include "proxy/tls/peer.h"

/* `error` is an errno, or 0 at the end of the stream. A socket tells its error only once. */
static int
lose(struct transport *transport, int error)
{
	const char *advice =
		transport->heard ? "" : " before any reply; check \"tls\" in [cluster]";

	if (transport->failure.text[0] != '\0')
		return -1;
	if (error == 0 || error == ECONNRESET || error == EPIPE)
		errmsg_set(&transport->failure, "it closed the connection%s", advice);
	else
		errmsg_set(&transport->failure, "%s: %s",
			   transport->heard ? "connection lost" : "cannot connect",
			   ERROR_TEXT(error));
	return -1;
}

int
transport_open(struct transport *transport, const union address *address, SSL_CTX *tls,
	       const char *name)
{
	static const int on = 1;
	int fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	*transport = (struct transport){ .fd = fd };
	if (fd < 0 ||
	    (connect(fd, &address->any, address_size(address)) < 0 && errno != EINPROGRESS))
		return lose(transport, errno);
	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
	if (tls == NULL)
		return 0;
	transport->ssl = must(SSL_new(tls));
	if (SSL_set_fd(transport->ssl, fd) != 1 ||
	    SSL_set_min_proto_version(transport->ssl, TLS1_2_VERSION) != 1)
		must(NULL);
	/* A reply that was cut short shows by itself. */
	SSL_set_options(transport->ssl, SSL_OP_IGNORE_UNEXPECTED_EOF | SSL_OP_NO_RENEGOTIATION);
	SSL_set_mode(transport->ssl, SSL_MODE_ENABLE_PARTIAL_WRITE);
	SSL_set_read_ahead(transport->ssl, 1);
	tls_peer_set_name(transport->ssl, name);
	SSL_set_connect_state(transport->ssl);
	return 0;
}

/* With no lingering, a command that was given up on does not trickle out later. */
void
transport_close(struct transport *transport)
{
	static const struct linger reset = { .l_onoff = 1, .l_linger = 0 };

	SSL_free(transport->ssl);
	transport->ssl = NULL;
	if (transport->fd < 0)
		return;
	if (transport->failure.text[0] != '\0')
		setsockopt(transport->fd, SOL_SOCKET, SO_LINGER, &reset, sizeof(reset));
	close(transport->fd);
	transport->fd = -1;
}

static int
refuse(struct transport *transport)
{
	long verdict = SSL_get_verify_result(transport->ssl);
	bool alerted = ERR_GET_REASON(ERR_peek_error()) > SSL_AD_REASON_OFFSET && !transport->heard;
	bool misnamed = verdict == X509_V_ERR_HOSTNAME_MISMATCH ||
			verdict == X509_V_ERR_IP_ADDRESS_MISMATCH;
	const char *cause = tls_context_take_error();

	if (transport->failure.text[0] != '\0' && !alerted)
		return -1;
	transport->untrusted = verdict != X509_V_OK || alerted;
	if (verdict != X509_V_OK)
		errmsg_set(&transport->failure,
			   "its certificate is refused: %s; check %s in [cluster]",
			   X509_verify_cert_error_string(verdict),
			   misnamed ? "tls_name" : "tls_ca");
	else if (alerted)
		errmsg_set(&transport->failure,
			   "it refuses this host's TLS (%s); check tls_cert in [cluster]", cause);
	else
		errmsg_set(&transport->failure, "TLS has failed: %s%s", cause,
			   transport->heard ? "" : "; check \"tls\" in [cluster]");
	return -1;
}

static ssize_t
judge_tls(struct transport *transport, int returned, size_t done)
{
	int error = errno, kind = SSL_get_error(transport->ssl, returned);

	transport->wants_write = kind == SSL_ERROR_WANT_WRITE;
	if (kind == SSL_ERROR_NONE)
		return (ssize_t)done;
	if (kind == SSL_ERROR_WANT_READ || kind == SSL_ERROR_WANT_WRITE)
		return 0;
	if (kind == SSL_ERROR_ZERO_RETURN || kind == SSL_ERROR_SYSCALL)
		return lose(transport, kind == SSL_ERROR_SYSCALL ? error : 0);
	return refuse(transport);
}

static void
clear_errors(void)
{
	if (ERR_peek_error() != 0)
		ERR_clear_error();
	errno = 0;
}

ssize_t
transport_write(struct transport *transport, struct iovec *parts, size_t count)
{
	struct msghdr message = { .msg_iov = parts, .msg_iovlen = count };
	size_t done = 0;
	ssize_t sent;

	if (transport->ssl != NULL) {
		int returned;

		clear_errors();
		returned = SSL_write_ex(transport->ssl, parts->iov_base, parts->iov_len, &done);
		return judge_tls(transport, returned, done);
	}
	sent = sendmsg(transport->fd, &message, MSG_NOSIGNAL);
	transport->wants_write = sent < 0;
	if (sent >= 0)
		return sent;
	return errno == EAGAIN || errno == EINTR ? 0 : lose(transport, errno);
}

ssize_t
transport_read(struct transport *transport, void *bytes, size_t size)
{
	size_t done = 0;
	ssize_t got;

	if (transport->ssl != NULL) {
		int returned;

		clear_errors();
		returned = SSL_read_ex(transport->ssl, bytes, size, &done);
		got = judge_tls(transport, returned, done);
	} else if ((got = recv(transport->fd, bytes, size, 0)) == 0) {
		got = lose(transport, 0);
	} else if (got < 0) {
		got = errno == EAGAIN || errno == EINTR ? 0 : lose(transport, errno);
	}
	transport->heard |= got > 0;
	return got;
}

bool
transport_is_connected(const struct transport *transport)
{
	union address peer;
	socklen_t size = sizeof(peer);

	return getpeername(transport->fd, &peer.any, &size) == 0;
}

bool
transport_has_more(const struct transport *transport)
{
	return transport->ssl != NULL && SSL_has_pending(transport->ssl);
}
