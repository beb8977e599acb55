#include "proxy/front/client_conn.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "nfs/record.h"
#include "proxy/front/dispatch.h"
#include "proxy/lib/clock.h"
#include "proxy/lib/log.h"
#include "proxy/lib/memory.h"

/* One read() can fetch many small calls. The rest of a large one goes straight to its record. */
#define INPUT_SIZE 32768

/* A larger call is read only from a trusted client, and needs mem_budget_begin_large_recv(). */
#define SMALL_RECORD 20480

/* Error replies are not charged, so a client that never reads them is paused at this count. */
#define MAX_UNSENT_REPLIES 1024

/*
 * Replies are written at the end of the event loop's pass, or as soon as this much is queued. The
 * data is then still in the CPU's cache, and the client can start on it.
 */
#define BATCH_BYTES 524288
#define BATCH_REPLIES 32

/*
 * A client that reads no replies, or stops in the middle of a large call, is disconnected after
 * this long. The kernel's client would reconnect.
 */
#define STALL_TIMEOUT (30 * SECOND)

/*
 * Any user can open untrusted connections. Beyond this many the oldest is closed, so that they
 * cannot lock mount.nfs out.
 */
#define MAX_UNTRUSTED 32

struct client_conn {
	TAILQ_ENTRY(client_conn) entry, paused_entry;
	struct front *front;
	uint64_t serial;
	int fd; /* -1 once closed */
	bool trusted, paused, receiving_large, write_blocked;
	unsigned refcount;
	struct event *readable, *writable;
	int64_t last_read_at, last_write_at;
	int64_t sendq_empty_at; /* when sendq was last written out completely */

	struct record_reader reader;
	struct buffer *pending_call; /* read completely, but not admitted yet */
	struct sendq sendq;
	struct iovec unparsed;
	char input[INPUT_SIZE];
};

void
client_conn_hold(struct client_conn *conn)
{
	conn->refcount++;
}

void
client_conn_release(struct client_conn *conn)
{
	if (--conn->refcount == 0)
		free(conn);
}

bool
client_conn_is_closed(const struct client_conn *conn)
{
	return conn->fd < 0;
}

uint64_t
client_conn_serial(const struct client_conn *conn)
{
	return conn->serial;
}

static void
schedule_resume(struct front *front)
{
	if (!TAILQ_EMPTY(&front->paused_conns))
		event_active(front->resume_event, EV_TIMEOUT, 0);
}

static void
end_large_recv(struct client_conn *conn)
{
	if (conn->receiving_large)
		mem_budget_end_large_recv(conn->front->shared.budget);
	conn->receiving_large = false;
}

/* This may free `conn`, unless the caller holds a reference of its own. */
static void
close_conn(struct client_conn *conn)
{
	struct front *front = conn->front;

	TAILQ_REMOVE(&front->conns, conn, entry);
	if (conn->paused)
		TAILQ_REMOVE(&front->paused_conns, conn, paused_entry);
	event_free(conn->readable);
	event_free(conn->writable);
	close(conn->fd);
	conn->fd = -1;
	front->trusted_conns -= conn->trusted;
	end_large_recv(conn);
	record_reader_clear(&conn->reader);
	buffer_release(conn->pending_call);
	if (conn->trusted && conn->sendq.count > 0)
		drc_mark_undelivered(front->shared.drc, conn->serial, conn->sendq_empty_at);
	sendq_clear(&conn->sendq, clock_now());
	client_conn_release(conn);
}

static void
flush_replies(struct client_conn *conn)
{
	int64_t now = clock_now();
	bool progress = false;
	enum sendq_state state = sendq_flush(&conn->sendq, conn->fd, &progress, now);

	if (progress || !conn->write_blocked)
		conn->last_write_at = now;
	if (state == SENDQ_EMPTY)
		conn->sendq_empty_at = now;
	conn->write_blocked = state == SENDQ_BLOCKED;
	schedule_resume(conn->front);
	if (state == SENDQ_BROKEN)
		close_conn(conn);
	else if (conn->write_blocked)
		event_add(conn->writable, NULL);
}

static void
on_writable(evutil_socket_t fd, short what, void *conn)
{
	(void)fd, (void)what;
	flush_replies(conn);
}

void
client_conn_send_reply(struct client_conn *conn, const struct encoded_reply *encoded)
{
	if (client_conn_is_closed(conn)) {
		mem_budget_uncharge(encoded->charge, clock_now());
		return;
	}
	sendq_add(&conn->sendq, encoded);
	if (conn->write_blocked)
		return;
	if (conn->sendq.bytes >= BATCH_BYTES || conn->sendq.count >= BATCH_REPLIES)
		flush_replies(conn);
	else if (conn->sendq.count == 1)
		event_active(conn->writable, EV_WRITE, 0);
}

enum conn_progress {
	CONN_CONTINUE,
	CONN_NEEDS_INPUT,
	CONN_MUST_PAUSE,
	CONN_BAD_INPUT,
};

static enum conn_progress
read_call(struct client_conn *conn)
{
	size_t limit = conn->receiving_large ? WIRE_MAX_RECORD : SMALL_RECORD;

	switch (record_feed(&conn->reader, &conn->unparsed, limit)) {
	case RECORD_PARTIAL:
		return CONN_NEEDS_INPUT;
	case RECORD_COMPLETE:
		conn->pending_call = record_take(&conn->reader);
		return CONN_CONTINUE;
	case RECORD_TOO_LARGE:
		if (!conn->trusted || conn->reader.wanted > WIRE_MAX_RECORD) {
			log_ratelimited("closing a client connection: its RPC record of %zu bytes "
					"is too large",
					conn->reader.wanted);
			return CONN_BAD_INPUT;
		}
		conn->receiving_large = mem_budget_begin_large_recv(conn->front->shared.budget);
		conn->last_read_at = clock_now();
		return conn->receiving_large ? CONN_CONTINUE : CONN_MUST_PAUSE;
	default:
		return CONN_BAD_INPUT;
	}
}

static enum conn_progress
dispatch_pending_call(struct client_conn *conn)
{
	struct rpc_peer peer = { .conn = conn, .trusted = conn->trusted };
	struct buffer *record = conn->pending_call;
	enum dispatch_result result;
	bool was_large = conn->receiving_large;

	if (conn->front->draining || conn->sendq.count >= MAX_UNSENT_REPLIES)
		return CONN_MUST_PAUSE;
	conn->pending_call = NULL;
	result = dispatch_call(conn->front, &peer, record);
	if (result == DISPATCH_LATER) {
		conn->pending_call = record;
		return CONN_MUST_PAUSE;
	}
	conn->front->calls_read++;
	buffer_release(record);
	end_large_recv(conn);
	if (result == DISPATCH_NOT_RPC) {
		log_ratelimited(
			"closing a client connection: it sent a record that is not an RPC call");
		return CONN_BAD_INPUT;
	}
	/* After a large call, other connections may be waiting for their turn or for memory. */
	if (was_large && !TAILQ_EMPTY(&conn->front->paused_conns)) {
		schedule_resume(conn->front);
		return CONN_MUST_PAUSE;
	}
	return CONN_CONTINUE;
}

/* Parses and dispatches the input that has been read. `conn` must not be in paused_conns. */
static void
process_input(struct client_conn *conn, bool read_event_active)
{
	enum conn_progress progress = CONN_CONTINUE;

	conn->front->now = clock_now();
	client_conn_hold(conn);
	while (progress == CONN_CONTINUE && !client_conn_is_closed(conn))
		progress =
			conn->pending_call != NULL ? dispatch_pending_call(conn) : read_call(conn);
	if (client_conn_is_closed(conn)) {
		/* Writing a reply has failed, and that closed the connection. */
	} else if (progress == CONN_BAD_INPUT) {
		close_conn(conn);
	} else if (progress == CONN_MUST_PAUSE) {
		conn->paused = true;
		TAILQ_INSERT_TAIL(&conn->front->paused_conns, conn, paused_entry);
		event_del(conn->readable);
		front_wake(conn->front);
	} else if (!read_event_active) {
		conn->last_read_at = clock_now();
		event_add(conn->readable, NULL);
	}
	client_conn_release(conn);
}

static void
on_readable(evutil_socket_t fd, short what, void *argument)
{
	struct client_conn *conn = argument;
	struct iovec iov[] = { record_gap(&conn->reader), { conn->input, INPUT_SIZE } };
	ssize_t size = readv(fd, iov, 2);

	(void)what;
	if (size > 0) {
		if (conn->receiving_large)
			conn->last_read_at = clock_now();
		conn->unparsed =
			(struct iovec){ conn->input, record_fill(&conn->reader, (size_t)size) };
		process_input(conn, true);
	} else if (size == 0 || (errno != EAGAIN && errno != EINTR)) {
		close_conn(conn);
	}
}

static void
limit_untrusted(struct front *front)
{
	struct client_conn *conn, *oldest = NULL;
	unsigned count = 0;

	TAILQ_FOREACH(conn, &front->conns, entry)
		if (!conn->trusted && count++ == 0)
			oldest = conn;
	if (count >= MAX_UNTRUSTED)
		close_conn(oldest);
}

void
client_conn_open(struct front *front, int fd, bool trusted)
{
	static _Atomic uint64_t serial;
	struct client_conn *conn = must(malloc(sizeof(*conn)));

	if (!trusted)
		limit_untrusted(front);
	memset(conn, 0, offsetof(struct client_conn, input));
	conn->front = front;
	conn->serial = ++serial;
	conn->fd = fd;
	conn->trusted = trusted;
	conn->refcount = 1;
	conn->last_write_at = clock_now();
	sendq_init(&conn->sendq);
	conn->readable = must(event_new(front->base, fd, EV_READ | EV_PERSIST, on_readable, conn));
	conn->writable = must(event_new(front->base, fd, EV_WRITE, on_writable, conn));
	event_add(conn->readable, NULL);
	TAILQ_INSERT_TAIL(&front->conns, conn, entry);
}

void
client_conns_resume(struct front *front)
{
	struct client_conn *conn;
	unsigned remaining = 0;

	TAILQ_FOREACH(conn, &front->paused_conns, paused_entry)
		remaining++;
	while (remaining-- > 0 && (conn = TAILQ_FIRST(&front->paused_conns)) != NULL) {
		TAILQ_REMOVE(&front->paused_conns, conn, paused_entry);
		conn->paused = false;
		process_input(conn, false);
	}
}

static bool
is_stalled(const struct client_conn *conn, int64_t now)
{
	if (conn->write_blocked)
		return now - conn->last_write_at >= STALL_TIMEOUT;
	return conn->receiving_large && !conn->paused && now - conn->last_read_at >= STALL_TIMEOUT;
}

bool
client_conns_tick(struct front *front, int64_t now)
{
	struct client_conn *conn, *next;
	bool writing = false;

	for (conn = TAILQ_FIRST(&front->conns); conn != NULL; conn = next) {
		next = TAILQ_NEXT(conn, entry);
		if (is_stalled(conn, now)) {
			log_ratelimited("closing a client connection: it has stalled for %g s",
					clock_seconds(STALL_TIMEOUT));
			close_conn(conn);
		} else {
			writing |= conn->sendq.count > 0;
		}
	}
	schedule_resume(front); /* other workers may have released memory */
	return writing;
}

/* Each call in progress holds a reference, beside the one that an open connection has. */
static bool
is_more_idle(const struct client_conn *conn, const struct client_conn *other)
{
	bool has_calls = conn->refcount > 1;

	return has_calls != (other->refcount > 1) ? !has_calls
						  : conn->last_write_at < other->last_write_at;
}

void
client_conns_close_most_idle(struct front *front)
{
	struct client_conn *conn, *most_idle = NULL;

	TAILQ_FOREACH(conn, &front->conns, entry)
		if (conn->trusted && (most_idle == NULL || is_more_idle(conn, most_idle)))
			most_idle = conn;
	if (most_idle != NULL)
		close_conn(most_idle);
}

void
client_conns_close_all(struct front *front)
{
	struct client_conn *conn, *next;

	for (conn = TAILQ_FIRST(&front->conns); conn != NULL; conn = next) {
		next = TAILQ_NEXT(conn, entry);
		close_conn(conn);
	}
}
