#include "proxy/kv/kv_conn.h"

#include <assert.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "proxy/lib/clock.h"
#include "proxy/lib/log.h"
#include "proxy/lib/memory.h"
#include "proxy/tls/tls_context.h"
#include "proxy/tls/tls_peer.h"

#define READ_SIZE ((size_t)64 << 10)
#define MAX_BYTES_PER_EVENT ((size_t)4 << 20) /* then other events get to run */
#define MAX_SPARE_INPUT ((size_t)16 << 20)    /* the input buffer doubles up to this size */
#define MAX_IOV 64

/* Requests above SMALL_REQUEST bytes get the lower bound, so that small ones still find room. */
#define MAX_QUEUED_BYTES ((size_t)32 << 20)
#define MAX_QUEUED_BYTES_LARGE ((size_t)28 << 20)
#define SMALL_REQUEST 4096

struct kv_conn {
	const int64_t *timeout;
	const struct kv_protocol *protocol;
	void *protocol_state;
	kv_conn_failed_fn *on_failed;
	void *context;
	struct event *readable, *writable, *tick_timer;
	bool closed;

	int fd; /* -1 if closed, or if connecting failed at once */
	SSL *ssl;
	bool received_data;   /* the node has sent application data */
	bool wants_write;     /* repeat the last read or write once the socket is writable */
	bool cert_rejected;   /* one side rejected the other's certificate */
	struct errmsg errmsg; /* why the connection has failed, or empty */

	TAILQ_HEAD(, kv_request) requests; /* awaiting a reply, oldest first */
	struct kv_request *unsent;         /* first request not fully written, or NULL */
	size_t sent_bytes;                 /* bytes of `unsent` that are written */
	unsigned silent_ticks;             /* ticks since the oldest request made progress */
	unsigned head_ticks;               /* ticks since that request became the oldest */

	char *input; /* freed while the connection is idle */
	size_t input_start, input_end, input_capacity;
	size_t min_reply_size; /* of the reply that is arriving */
};

/*
 * Records a failure and returns -1. `error` is an errno, or 0 for end of file. The first message is
 * kept, because a socket reports its real error only once.
 */
static int
record_io_error(struct kv_conn *conn, int error)
{
	bool hung_up = error == 0 || error == ECONNRESET || error == EPIPE;

	if (conn->errmsg.text[0] != '\0')
		return -1;
	if (hung_up && conn->received_data)
		errmsg_set(&conn->errmsg, "it closed the connection");
	else if (hung_up)
		errmsg_set(&conn->errmsg, "it closed the connection before any reply; %s",
			   conn->protocol->advice);
	else
		errmsg_set(&conn->errmsg, "%s: %s",
			   conn->received_data ? "connection lost" : "cannot connect",
			   ERROR_TEXT(error));
	return -1;
}

/*
 * Records a TLS failure and returns -1. An alert from the node replaces an earlier message, because
 * the alert says why the node closed the connection.
 */
static int
record_tls_error(struct kv_conn *conn)
{
	long verify_result = SSL_get_verify_result(conn->ssl);
	bool alerted =
		ERR_GET_REASON(ERR_peek_error()) > SSL_AD_REASON_OFFSET && !conn->received_data;
	bool name_mismatch = verify_result == X509_V_ERR_HOSTNAME_MISMATCH ||
			     verify_result == X509_V_ERR_IP_ADDRESS_MISMATCH;
	const char *cause = tls_context_take_error();

	if (conn->errmsg.text[0] != '\0' && !alerted)
		return -1;
	conn->cert_rejected = verify_result != X509_V_OK || alerted;
	if (verify_result != X509_V_OK)
		errmsg_set(&conn->errmsg, "its certificate is refused: %s; check %s in [cluster]",
			   X509_verify_cert_error_string(verify_result),
			   name_mismatch ? "tls_name" : "tls_ca");
	else if (alerted)
		errmsg_set(&conn->errmsg,
			   "it refuses this host's TLS (%s); check tls_cert in [cluster]", cause);
	else
		errmsg_set(&conn->errmsg, "TLS has failed: %s%s", cause,
			   conn->received_data ? "" : "; check \"tls\" in [cluster]");
	return -1;
}

/* Converts the result `rc` of an OpenSSL call to a byte count, 0 or -1. */
static ssize_t
check_tls_result(struct kv_conn *conn, int rc)
{
	int error = errno, kind = SSL_get_error(conn->ssl, rc);

	conn->wants_write = kind == SSL_ERROR_WANT_WRITE;
	if (kind == SSL_ERROR_NONE)
		return rc;
	if (kind == SSL_ERROR_WANT_READ || kind == SSL_ERROR_WANT_WRITE)
		return 0;
	if (kind == SSL_ERROR_ZERO_RETURN || kind == SSL_ERROR_SYSCALL)
		return record_io_error(conn, kind == SSL_ERROR_SYSCALL ? error : 0);
	return record_tls_error(conn);
}

/*
 * Returns the number of bytes written, 0 if the socket is full, or -1 on failure. The first write
 * also performs the TLS handshake.
 */
static ssize_t
write_socket(struct kv_conn *conn, struct iovec *iov, size_t count)
{
	ssize_t sent;

	if (conn->ssl != NULL) {
		tls_context_clear_errors();
		return check_tls_result(conn,
					SSL_write(conn->ssl, iov->iov_base, (int)iov->iov_len));
	}
	sent = sendmsg(conn->fd, &(struct msghdr){ .msg_iov = iov, .msg_iovlen = count },
		       MSG_NOSIGNAL);
	conn->wants_write = sent < 0;
	if (sent >= 0)
		return sent;
	return errno == EAGAIN || errno == EINTR ? 0 : record_io_error(conn, errno);
}

/* Returns the number of bytes read, 0 if there are none yet, or -1 on failure. */
static ssize_t
read_socket(struct kv_conn *conn, void *bytes, size_t size)
{
	ssize_t received;

	if (conn->ssl != NULL) {
		tls_context_clear_errors();
		return check_tls_result(conn, SSL_read(conn->ssl, bytes, (int)size));
	}
	if ((received = recv(conn->fd, bytes, size, 0)) >= 0)
		return received > 0 ? received : record_io_error(conn, 0);
	return errno == EAGAIN || errno == EINTR ? 0 : record_io_error(conn, errno);
}

/* A failed connection is reset, so that the kernel cannot deliver a command that was given up. */
static void
close_socket(struct kv_conn *conn)
{
	static const struct linger reset = { .l_onoff = 1, .l_linger = 0 };

	SSL_free(conn->ssl);
	conn->ssl = NULL;
	if (conn->fd < 0)
		return;
	if (conn->errmsg.text[0] != '\0')
		setsockopt(conn->fd, SOL_SOCKET, SO_LINGER, &reset, sizeof(reset));
	close(conn->fd);
	conn->fd = -1;
}

/* If this fails, on_ready() reports the error once there is a request to send. */
static void
open_socket(struct kv_conn *conn, const struct kv_conn_params *params)
{
	const union address *address = params->address;

	conn->fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (conn->fd < 0 ||
	    (connect(conn->fd, &address->any, address_size(address)) < 0 && errno != EINPROGRESS)) {
		record_io_error(conn, errno);
		close_socket(conn);
		return;
	}
	setsockopt(conn->fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
	if (params->tls == NULL)
		return;
	conn->ssl = must(SSL_new(params->tls));
	if (SSL_set_fd(conn->ssl, conn->fd) != 1 ||
	    SSL_set_min_proto_version(conn->ssl, TLS1_2_VERSION) != 1)
		must(NULL);
	/* The framing detects a truncated reply, so a missing close_notify is harmless. */
	SSL_set_options(conn->ssl, SSL_OP_IGNORE_UNEXPECTED_EOF | SSL_OP_NO_RENEGOTIATION);
	SSL_set_mode(conn->ssl, SSL_MODE_ENABLE_PARTIAL_WRITE);
	SSL_set_read_ahead(conn->ssl, 1);
	tls_peer_set_name(conn->ssl, params->tls_name);
	SSL_set_connect_state(conn->ssl);
}

static void
close_conn(struct kv_conn *conn)
{
	conn->closed = true;
	conn->unsent = NULL;
	event_del(conn->readable);
	event_del(conn->writable);
	event_del(conn->tick_timer);
	close_socket(conn);
}

static void
abort_requests(struct kv_conn *conn)
{
	struct kv_request *request;

	while ((request = TAILQ_FIRST(&conn->requests)) != NULL) {
		TAILQ_REMOVE(&conn->requests, request, entry);
		request->on_reply(request, NULL);
	}
}

void
kv_conn_fail(struct kv_conn *conn, enum kv_state state, const char *errmsg)
{
	if (errmsg != NULL)
		errmsg_set(&conn->errmsg, "%s", errmsg);
	close_conn(conn);
	conn->on_failed(conn->context, conn->cert_rejected ? KV_UNTRUSTED : state,
			conn->errmsg.text, !kv_conn_is_idle(conn));
	abort_requests(conn);
}

static void
schedule_tick(struct kv_conn *conn, int64_t extra_timeout)
{
	struct timeval delay = clock_timeval(extra_timeout + *conn->timeout / KV_TICKS_PER_TIMEOUT);

	evtimer_add(conn->tick_timer, &delay);
}

void
kv_conn_deliver(struct kv_conn *conn, const void *reply, bool last)
{
	struct kv_request *request = TAILQ_FIRST(&conn->requests);

	if (request == NULL || request == conn->unsent) {
		kv_conn_fail(conn, KV_DOWN, "it sent an unsolicited reply");
		return;
	}
	if (last) {
		TAILQ_REMOVE(&conn->requests, request, entry);
		conn->head_ticks = 0;
		if (!kv_conn_is_idle(conn) && TAILQ_FIRST(&conn->requests)->extra_timeout > 0)
			schedule_tick(conn, TAILQ_FIRST(&conn->requests)->extra_timeout);
	}
	request->on_reply(request, reply);
}

static void
parse_replies(struct kv_conn *conn)
{
	while (!conn->closed) {
		size_t size = conn->input_end - conn->input_start;

		if (!conn->protocol->parse(conn, conn->protocol_state,
					   conn->input + conn->input_start, &size)) {
			conn->min_reply_size = size;
			return;
		}
		conn->input_start += size;
	}
}

/*
 * Makes room in conn->input, and returns how many bytes to read. That is little more than the
 * current reply needs, because any excess has to be moved to the front later.
 */
static size_t
reserve_input(struct kv_conn *conn)
{
	size_t buffered = conn->input_end - conn->input_start,
	       wanted = MAX(conn->min_reply_size, buffered) + READ_SIZE;

	if (conn->input_start > 0)
		memmove(conn->input, conn->input + conn->input_start, buffered);
	conn->input_start = 0;
	conn->input_end = buffered;
	if (conn->input_capacity < wanted) {
		conn->input_capacity = MAX(wanted, MIN(2 * conn->input_capacity, MAX_SPARE_INPUT));
		conn->input = must(realloc(conn->input, conn->input_capacity));
	}
	return wanted - buffered;
}

static void
receive(struct kv_conn *conn)
{
	size_t total = 0, wanted;
	ssize_t received;

	do {
		wanted = reserve_input(conn);
		if ((received = read_socket(conn, conn->input + conn->input_end, wanted)) < 0) {
			kv_conn_fail(conn, KV_DOWN, NULL);
			return;
		}
		if (received == 0)
			break;
		conn->silent_ticks = 0;
		conn->received_data = true;
		conn->input_end += (size_t)received;
		total += (size_t)received;
		parse_replies(conn);
		if (conn->closed)
			return;
	} while ((conn->ssl != NULL && SSL_has_pending(conn->ssl)) ||
		 ((size_t)received == wanted && total < MAX_BYTES_PER_EVENT));
	if (kv_conn_is_idle(conn) && conn->input_start == conn->input_end) {
		free(conn->input);
		conn->input = NULL;
		conn->input_start = conn->input_end = conn->input_capacity = 0;
	}
}

static void
count_sent(struct kv_conn *conn, size_t size)
{
	/* Only the oldest request counts, as the socket may buffer others for a stuck node. */
	if (conn->unsent == TAILQ_FIRST(&conn->requests))
		conn->silent_ticks = 0;
	conn->sent_bytes += size;
	while (conn->unsent != NULL && conn->sent_bytes >= conn->unsent->size) {
		conn->sent_bytes -= conn->unsent->size;
		conn->unsent = TAILQ_NEXT(conn->unsent, entry);
	}
}

static void
transmit(struct kv_conn *conn)
{
	size_t total = 0;

	while (conn->unsent != NULL && total < MAX_BYTES_PER_EVENT) {
		struct iovec iov[MAX_IOV];
		size_t count = 0, skip = conn->sent_bytes;
		ssize_t sent;

		for (struct kv_request *request = conn->unsent; request != NULL && count < MAX_IOV;
		     request = TAILQ_NEXT(request, entry), skip = 0)
			iov[count++] =
				(struct iovec){ request->bytes + skip, request->size - skip };
		if ((sent = write_socket(conn, iov, count)) < 0) {
			/* The node may have sent an error before it closed the connection. */
			receive(conn);
			if (!conn->closed)
				kv_conn_fail(conn, KV_DOWN, NULL);
			return;
		}
		if (sent == 0)
			break;
		count_sent(conn, (size_t)sent);
		total += (size_t)sent;
	}
	if (conn->wants_write || total >= MAX_BYTES_PER_EVENT)
		event_add(conn->writable, NULL);
}

static void
on_ready(evutil_socket_t fd, short what, void *argument)
{
	struct kv_conn *conn = argument;

	(void)fd;
	if (conn->fd < 0) {
		kv_conn_fail(conn, KV_DOWN, NULL);
		return;
	}
	if ((what & EV_READ) != 0 || conn->unsent == NULL)
		receive(conn);
	if (!conn->closed)
		transmit(conn);
}

/* The kernel accepts connections even for a stuck process, so such a node counts as slow. */
static void
fail_on_timeout(struct kv_conn *conn, bool silent)
{
	double seconds = clock_seconds(*conn->timeout);
	union address peer;
	bool connected = getpeername(conn->fd, &peer.any, &(socklen_t){ sizeof(peer) }) == 0;
	struct errmsg errmsg;

	if (!connected)
		errmsg_set(&errmsg, "cannot connect within %g s", seconds);
	else if (!silent)
		errmsg_set(&errmsg, "no complete reply within %g s", 2 * seconds);
	else if (conn->ssl != NULL && !conn->received_data)
		errmsg_set(
			&errmsg,
			"no reply under TLS within %g s; check its load, and \"tls\" in [cluster]",
			seconds);
	else
		errmsg_set(&errmsg, "no reply within %g s", seconds);
	kv_conn_fail(conn, connected ? KV_SLOW : KV_DOWN, errmsg.text);
}

static void
on_tick(evutil_socket_t fd, short what, void *argument)
{
	struct kv_conn *conn = argument;
	bool silent = ++conn->silent_ticks > KV_TICKS_PER_TIMEOUT;
	struct kv_request *request;

	(void)fd, (void)what;
	if (kv_conn_is_idle(conn))
		return;
	if (silent || ++conn->head_ticks > 2 * KV_TICKS_PER_TIMEOUT) {
		fail_on_timeout(conn, silent);
		return;
	}
	schedule_tick(conn, 0);
	TAILQ_FOREACH(request, &conn->requests, entry)
		if (++request->age_ticks > 2 * KV_TICKS_PER_TIMEOUT && request->on_overdue != NULL)
			request->on_overdue(request);
}

struct kv_conn *
kv_conn_new(const struct kv_conn_params *params)
{
	struct kv_conn *conn = NEW(struct kv_conn);
	struct event_base *base = params->base;

	*conn = (struct kv_conn){ .timeout = params->timeout,
				  .protocol = params->protocol,
				  .protocol_state = params->protocol_state,
				  .on_failed = params->on_failed,
				  .context = params->context };
	TAILQ_INIT(&conn->requests);
	open_socket(conn, params);
	conn->readable = must(event_new(base, conn->fd, EV_READ | EV_PERSIST, on_ready, conn));
	conn->writable = must(event_new(base, conn->fd, EV_WRITE, on_ready, conn));
	conn->tick_timer = must(evtimer_new(base, on_tick, conn));
	if (conn->fd >= 0)
		event_add(conn->readable, NULL);
	return conn;
}

void
kv_conn_free(struct kv_conn *conn)
{
	close_conn(conn);
	abort_requests(conn);
	event_free(conn->readable);
	event_free(conn->writable);
	event_free(conn->tick_timer);
	if (conn->protocol->free_state != NULL)
		conn->protocol->free_state(conn->protocol_state);
	free(conn->input);
	free(conn);
}

/* The write is deferred, so that the requests of one loop iteration go out together. */
void
kv_conn_send(struct kv_conn *conn, struct kv_request *request)
{
	assert(!conn->closed);
	if (kv_conn_is_idle(conn)) {
		conn->silent_ticks = conn->head_ticks = 0;
		schedule_tick(conn, request->extra_timeout);
	}
	TAILQ_INSERT_TAIL(&conn->requests, request, entry);
	if (conn->unsent == NULL) {
		conn->unsent = request;
		event_active(conn->writable, EV_WRITE, 0);
	}
}

bool
kv_conn_has_failed(const struct kv_conn *conn)
{
	return conn->closed;
}

bool
kv_conn_is_idle(const struct kv_conn *conn)
{
	return TAILQ_EMPTY(&conn->requests);
}

bool
kv_conn_is_behind(const struct kv_conn *conn)
{
	return !kv_conn_is_idle(conn) &&
	       TAILQ_FIRST(&conn->requests)->age_ticks > KV_TICKS_PER_TIMEOUT;
}

bool
kv_queue_has_room(size_t queued, size_t size)
{
	return queued + size <= (size > SMALL_REQUEST ? MAX_QUEUED_BYTES_LARGE : MAX_QUEUED_BYTES);
}
