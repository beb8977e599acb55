#include "proxy/redis/redis_conn.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "proxy/lib/clock.h"
#include "proxy/lib/memory.h"
#include "proxy/redis/redis_frame.h"
#include "proxy/redis/redis_reply.h"
#include "proxy/redis/redis_socket.h"

#define READ_SIZE ((size_t)64 << 10)
#define MAX_BYTES_PER_EVENT ((size_t)4 << 20) /* then other events get to run */
#define MAX_IOV 64

struct redis_conn {
	const struct redis_conn_options *options;
	redis_conn_failed_fn *on_failed;
	void *context;
	struct redis_socket sock;
	struct event *readable, *writable, *tick_timer;
	bool closed;

	struct redis_request auth_request;
	TAILQ_HEAD(, redis_request) requests; /* awaiting a reply, oldest first */
	struct redis_request *unsent;         /* first request not fully written, or NULL */
	size_t sent_bytes;                    /* bytes of `unsent` that are written */
	unsigned silent_ticks;                /* ticks since the oldest request made progress */
	unsigned head_ticks;                  /* ticks since that request became the oldest */

	char *input; /* freed while the connection is idle */
	size_t input_start, input_end, input_capacity;
	struct redis_frame frame;
	redisReader *reader;
};

void
redis_request_format(struct redis_request *request, const struct redis_command *command)
{
	const struct iovec *args = command->args;
	size_t count = command->arg_count;
	const char *starts[REDIS_MAX_ARGS];
	size_t lengths[REDIS_MAX_ARGS];
	long long size;

	assert(count > 0 && count <= REDIS_MAX_ARGS);
	for (size_t i = 0; i < count; i++) {
		starts[i] = args[i].iov_len > 0 ? args[i].iov_base : "";
		lengths[i] = args[i].iov_len;
	}
	size = redisFormatCommandArgv(&request->bytes, (int)count, starts, lengths);
	must(size > 0 ? request->bytes : NULL);
	request->size = (size_t)size;
}

void
redis_request_clear(struct redis_request *request)
{
	redisFreeCommand(request->bytes);
	request->bytes = NULL;
}

static void
close_conn(struct redis_conn *conn)
{
	conn->closed = true;
	event_del(conn->readable);
	event_del(conn->writable);
	event_del(conn->tick_timer);
	redis_socket_close(&conn->sock);
}

static void
abort_requests(struct redis_conn *conn)
{
	struct redis_request *request;

	conn->unsent = NULL;
	while ((request = TAILQ_FIRST(&conn->requests)) != NULL) {
		TAILQ_REMOVE(&conn->requests, request, entry);
		request->on_reply(request, NULL);
	}
}

/* If `errmsg` is NULL, the error that the socket recorded is reported. */
static void
fail_conn(struct redis_conn *conn, enum redis_node_state state, const char *errmsg)
{
	if (errmsg != NULL)
		errmsg_set(&conn->sock.errmsg, "%s", errmsg);
	close_conn(conn);
	conn->on_failed(conn->context, conn->sock.cert_rejected ? REDIS_NODE_UNTRUSTED : state,
			conn->sock.errmsg.text, !redis_conn_is_idle(conn));
	abort_requests(conn);
}

static void
schedule_tick(struct redis_conn *conn, int64_t extra_timeout)
{
	struct timeval delay =
		clock_timeval(extra_timeout + conn->options->timeout / REDIS_TICKS_PER_TIMEOUT);

	evtimer_add(conn->tick_timer, &delay);
}

/*
 * Fails the connection if `reply` is an error about the connection itself, which Redis may send
 * before any command. Returns whether the connection has failed.
 */
static bool
handle_conn_error(struct redis_conn *conn, const redisReply *reply)
{
	if (redis_reply_is_error(reply, "NOAUTH"))
		fail_conn(conn, REDIS_NODE_REFUSED,
			  "it wants a password (NOAUTH); set password_file in [cluster]");
	else if (redis_reply_is_error(reply, "WRONGPASS"))
		fail_conn(conn, REDIS_NODE_REFUSED,
			  "it refuses the password (WRONGPASS); check user and password_file in "
			  "[cluster]");
	else if (redis_reply_is_error(reply, "DENIED"))
		fail_conn(conn, REDIS_NODE_REFUSED, "it is in protected mode; give it a password");
	else if (redis_reply_is_error(reply, "ERR") &&
		 strstr(reply->str, "max number of clients") != NULL)
		fail_conn(conn, REDIS_NODE_UNFIT, "it has too many clients; raise its maxclients");
	return conn->closed;
}

static void
dispatch_reply(struct redis_conn *conn, const redisReply *reply)
{
	struct redis_request *request = TAILQ_FIRST(&conn->requests);

	if (handle_conn_error(conn, reply))
		return;
	if (request == NULL || request == conn->unsent) {
		fail_conn(conn, REDIS_NODE_DOWN, "it sent an unsolicited reply");
		return;
	}
	TAILQ_REMOVE(&conn->requests, request, entry);
	conn->head_ticks = 0;
	if (!redis_conn_is_idle(conn) && TAILQ_FIRST(&conn->requests)->extra_timeout > 0)
		schedule_tick(conn, TAILQ_FIRST(&conn->requests)->extra_timeout);
	request->on_reply(request, reply);
}

/* Parses and dispatches one complete reply. Returns false if the connection has failed. */
static bool
parse_reply(struct redis_conn *conn, char *bytes, size_t size)
{
	redisReply value = { .type = REDIS_REPLY_STRING };
	void *parsed = NULL;

	if (bytes[0] == '$' && bytes[1] != '-') {
		/* Pass a bulk string in place, because hiredis would copy it twice. */
		value.str = (char *)memchr(bytes, '\n', size) + 1;
		value.len = (size_t)(bytes + size - 2 - value.str);
		value.str[value.len] = '\0';
	} else if (redisReaderFeed(conn->reader, bytes, size) != REDIS_OK ||
		   redisReaderGetReply(conn->reader, &parsed) != REDIS_OK || parsed == NULL) {
		fail_conn(conn, REDIS_NODE_DOWN, "it sent a malformed reply");
		return false;
	}
	dispatch_reply(conn, parsed != NULL ? parsed : &value);
	if (parsed != NULL)
		freeReplyObject(parsed);
	return !conn->closed;
}

static bool
parse_replies(struct redis_conn *conn)
{
	for (;;) {
		char *bytes = conn->input + conn->input_start;
		enum redis_frame_result result =
			redis_frame_scan(&conn->frame, bytes, conn->input_end - conn->input_start);
		size_t size = conn->frame.size;

		if (result == REDIS_FRAME_PARTIAL)
			return true;
		if (result == REDIS_FRAME_INVALID) {
			fail_conn(conn, REDIS_NODE_DOWN,
				  "protocol error: its reply is not RESP2, or is too large");
			return false;
		}
		conn->input_start += size;
		conn->frame = (struct redis_frame){ 0 };
		if (!parse_reply(conn, bytes, size))
			return false;
	}
}

/*
 * Makes room in conn->input, and returns how many bytes to read. That is little more than the
 * current reply needs, because any excess has to be moved to the front later.
 */
static size_t
reserve_input(struct redis_conn *conn)
{
	size_t buffered = conn->input_end - conn->input_start,
	       wanted = MAX(conn->frame.min_size, buffered) + READ_SIZE;

	if (conn->input_start > 0)
		memmove(conn->input, conn->input + conn->input_start, buffered);
	conn->input_start = 0;
	conn->input_end = buffered;
	if (conn->input_capacity < wanted) {
		conn->input_capacity =
			MAX(wanted, MIN(2 * conn->input_capacity, REDIS_FRAME_MAX_SIZE));
		conn->input = must(realloc(conn->input, conn->input_capacity));
	}
	return wanted - buffered;
}

static void
receive(struct redis_conn *conn)
{
	size_t total = 0, wanted;
	ssize_t received;

	do {
		wanted = reserve_input(conn);
		if ((received = redis_socket_read(&conn->sock, conn->input + conn->input_end,
						  wanted)) < 0) {
			fail_conn(conn, REDIS_NODE_DOWN, NULL);
			return;
		}
		if (received == 0)
			break;
		conn->silent_ticks = 0;
		conn->input_end += (size_t)received;
		total += (size_t)received;
		if (!parse_replies(conn))
			return;
	} while (redis_socket_has_pending(&conn->sock) ||
		 ((size_t)received == wanted && total < MAX_BYTES_PER_EVENT));
	if (redis_conn_is_idle(conn) && conn->input_start == conn->input_end) {
		free(conn->input);
		conn->input = NULL;
		conn->input_start = conn->input_end = conn->input_capacity = 0;
	}
}

static void
count_sent(struct redis_conn *conn, size_t size)
{
	/*
	 * Only progress of the oldest request counts; the socket may buffer later ones while the
	 * node is stuck.
	 */
	if (conn->unsent == TAILQ_FIRST(&conn->requests))
		conn->silent_ticks = 0;
	conn->sent_bytes += size;
	while (conn->unsent != NULL && conn->sent_bytes >= conn->unsent->size) {
		conn->sent_bytes -= conn->unsent->size;
		conn->unsent = TAILQ_NEXT(conn->unsent, entry);
	}
}

static void
transmit(struct redis_conn *conn)
{
	size_t total = 0;

	while (conn->unsent != NULL && total < MAX_BYTES_PER_EVENT) {
		struct iovec iov[MAX_IOV];
		size_t count = 0, skip = conn->sent_bytes;
		ssize_t sent;

		for (struct redis_request *request = conn->unsent;
		     request != NULL && count < MAX_IOV;
		     request = TAILQ_NEXT(request, entry), skip = 0)
			iov[count++] =
				(struct iovec){ request->bytes + skip, request->size - skip };
		if ((sent = redis_socket_write(&conn->sock, iov, count)) < 0) {
			/* The node may have sent an error before it closed the connection. */
			receive(conn);
			if (!conn->closed)
				fail_conn(conn, REDIS_NODE_DOWN, NULL);
			return;
		}
		if (sent == 0)
			break;
		count_sent(conn, (size_t)sent);
		total += (size_t)sent;
	}
	if (conn->sock.wants_write || total >= MAX_BYTES_PER_EVENT)
		event_add(conn->writable, NULL);
}

static void
on_ready(evutil_socket_t fd, short what, void *argument)
{
	struct redis_conn *conn = argument;

	(void)fd;
	if (conn->sock.fd < 0) {
		fail_conn(conn, REDIS_NODE_DOWN, NULL);
		return;
	}
	if ((what & EV_READ) != 0 || conn->unsent == NULL)
		receive(conn);
	if (!conn->closed)
		transmit(conn);
}

/*
 * The kernel accepts connections even for a stuck process. So a node that accepts them is slow, and
 * a node that does not is down.
 */
static void
fail_on_timeout(struct redis_conn *conn, bool silent)
{
	double seconds = clock_seconds(conn->options->timeout);
	bool connected = redis_socket_is_connected(&conn->sock);
	struct errmsg errmsg;

	if (!connected)
		errmsg_set(&errmsg, "cannot connect within %g s", seconds);
	else if (!silent)
		errmsg_set(&errmsg, "no complete reply within %g s", 2 * seconds);
	else if (conn->sock.ssl != NULL && !conn->sock.received_data)
		errmsg_set(
			&errmsg,
			"no reply under TLS within %g s; check its load, and \"tls\" in [cluster]",
			seconds);
	else
		errmsg_set(&errmsg, "no reply within %g s", seconds);
	fail_conn(conn, connected ? REDIS_NODE_SLOW : REDIS_NODE_DOWN, errmsg.text);
}

static void
on_tick(evutil_socket_t fd, short what, void *argument)
{
	struct redis_conn *conn = argument;
	bool silent = ++conn->silent_ticks > REDIS_TICKS_PER_TIMEOUT;
	struct redis_request *request;

	(void)fd, (void)what;
	if (redis_conn_is_idle(conn))
		return;
	if (silent || ++conn->head_ticks > 2 * REDIS_TICKS_PER_TIMEOUT) {
		fail_on_timeout(conn, silent);
		return;
	}
	schedule_tick(conn, 0);
	TAILQ_FOREACH(request, &conn->requests, entry)
		if (++request->age_ticks > 2 * REDIS_TICKS_PER_TIMEOUT &&
		    request->on_overdue != NULL)
			request->on_overdue(request);
}

/* The error from Redis is not included in the message, because it may quote the password. */
static void
on_auth_reply(struct redis_request *request, const redisReply *reply)
{
	struct redis_conn *conn = CONTAINER_OF(request, struct redis_conn, auth_request);

	explicit_bzero(request->bytes, request->size);
	redis_request_clear(request);
	if (reply != NULL && reply->type == REDIS_REPLY_ERROR)
		fail_conn(conn, REDIS_NODE_REFUSED,
			  "it refuses the password (AUTH failed), and may have none set; check "
			  "password_file in "
			  "[cluster]");
}

static void
send_auth(struct redis_conn *conn)
{
	const char *user = conn->options->user, *password = conn->options->password;
	struct redis_command command = user[0] != '\0' ? REDIS_COMMAND(NULL, "AUTH", user, password)
						       : REDIS_COMMAND(NULL, "AUTH", password);

	redis_request_format(&conn->auth_request, &command);
	conn->auth_request.on_reply = on_auth_reply;
	redis_conn_send(conn, &conn->auth_request);
}

struct redis_conn *
redis_conn_new(struct event_base *base, const struct redis_conn_options *options,
	       const union address *address, const char *host, redis_conn_failed_fn *on_failed,
	       void *context)
{
	struct redis_conn *conn = NEW(struct redis_conn);

	*conn = (struct redis_conn){ .options = options,
				     .on_failed = on_failed,
				     .context = context };
	TAILQ_INIT(&conn->requests);
	conn->reader = must(redisReaderCreate());
	/* If this fails, on_ready() reports the error once there is a request to send. */
	if (redis_socket_open(&conn->sock, address, options->tls,
			      options->tls_name[0] != '\0' ? options->tls_name : host) < 0)
		redis_socket_close(&conn->sock);
	conn->readable = must(event_new(base, conn->sock.fd, EV_READ | EV_PERSIST, on_ready, conn));
	conn->writable = must(event_new(base, conn->sock.fd, EV_WRITE, on_ready, conn));
	conn->tick_timer = must(evtimer_new(base, on_tick, conn));
	if (conn->sock.fd >= 0)
		event_add(conn->readable, NULL);
	if (options->password[0] != '\0')
		send_auth(conn);
	return conn;
}

void
redis_conn_free(struct redis_conn *conn)
{
	close_conn(conn);
	abort_requests(conn);
	event_free(conn->readable);
	event_free(conn->writable);
	event_free(conn->tick_timer);
	redisReaderFree(conn->reader);
	free(conn->input);
	free(conn);
}

/* The write is deferred, so that the requests of one loop iteration go out together. */
void
redis_conn_send(struct redis_conn *conn, struct redis_request *request)
{
	assert(!conn->closed);
	if (redis_conn_is_idle(conn)) {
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
redis_conn_is_idle(const struct redis_conn *conn)
{
	return TAILQ_EMPTY(&conn->requests);
}

bool
redis_conn_is_behind(const struct redis_conn *conn)
{
	return !redis_conn_is_idle(conn) &&
	       TAILQ_FIRST(&conn->requests)->age_ticks > REDIS_TICKS_PER_TIMEOUT;
}
