#include "proxy/link/nas_conn.h"

#include <errno.h>
#include <linux/sockios.h>
#include <linux/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <unistd.h>

#include "nfs/record.h"
#include "proxy/lib/clock.h"
#include "proxy/lib/log.h"
#include "proxy/lib/memory.h"
#include "proxy/tls/tls_session.h"

/* The rest of a partial record is read straight into its buffer, and other bytes onto the stack. */
#define SCRATCH_SIZE 65536

/* find_sent() is a linear search, so calls beyond this number wait in the backlog. */
#define MAX_SENT 1024

#define MAX_BATCH 64

/* After this many TLS records, of up to 16 KiB each, read_tls() yields to other connections. */
#define MAX_TLS_READS 64

/* TCP does not count lost incoming segments. Each causes about this many to arrive out of order. */
#define OUT_OF_ORDER_PER_LOSS 5

/*
 * A retired connection sends a keepalive at this interval, in seconds, so that a node that has
 * restarted resets it soon. The probe count is the most that Linux allows.
 */
#define KEEPALIVE_INTERVAL 2
#define KEEPALIVE_PROBES 127

TAILQ_HEAD(rpc_task_queue, rpc_task);

struct nas_conn {
	struct nas_conn_owner owner;
	int fd;
	struct endpoints endpoints;
	int64_t connected_at; /* 0 while TCP is connecting */
	bool ready;           /* TCP and TLS are both established */

	/* Calls are written through `tls` if it is set, and otherwise through `adapter`. */
	struct libnfs_adapter *adapter;
	struct tls_session *tls;
	enum tls_result flush_result; /* of the last tls_session_flush() */
	struct event *resume_read;
	enum nas_conn_failure failure;

	struct event *readable, *writable;
	struct record_reader reader;

	/*
	 * A task stays in `backlog` until the last byte of its call is written; see is_batchable()
	 * for the exception. `partly_written` refers to the first task in `backlog`.
	 */
	struct rpc_task_queue backlog, sent;
	bool partly_written;
	unsigned task_count, sent_count;
	int64_t active_at;

	bool in_callback, closed, write_failed, has_worked;
	bool retired; /* it has no owner, and sends nothing more */
};

static void
complete_all(struct rpc_task_queue *queue, enum request_outcome outcome)
{
	struct rpc_task *task;

	while ((task = TAILQ_FIRST(queue)) != NULL) {
		TAILQ_REMOVE(queue, task, entry);
		task->done(task, outcome, NULL);
	}
}

static bool
read_tcp_info(const struct nas_conn *conn, struct tcp_info *info)
{
	socklen_t size = sizeof(*info);

	memset(info, 0, sizeof(*info));
	return getsockopt(conn->fd, IPPROTO_TCP, TCP_INFO, info, &size) == 0;
}

/*
 * Returns the number of bytes written to the socket so far. An ACK between the two system calls
 * makes the result too low. That is safe, because it can only make `tcp_acked` true too early.
 */
static uint64_t
stream_position(const struct nas_conn *conn)
{
	struct tcp_info info;
	int unacknowledged = 0;

	read_tcp_info(conn, &info);
	ioctl(conn->fd, SIOCOUTQ, &unacknowledged);
	return info.tcpi_bytes_acked + (uint64_t)unacknowledged;
}

/* Closes the socket and completes all tasks, but does not free `conn`. */
static void
shut_down(struct nas_conn *conn)
{
	struct rpc_task *task;
	struct tcp_info info;
	bool known = read_tcp_info(conn, &info);

	conn->closed = true;
	/* If TCP_INFO fails, any sent call may have reached the NAS. */
	TAILQ_FOREACH(task, &conn->sent, entry)
		task->tcp_acked = !known || info.tcpi_bytes_acked >= task->stream_end;
	event_free(conn->readable);
	event_free(conn->writable);
	if (conn->tls != NULL) {
		event_free(conn->resume_read);
		tls_session_free(conn->tls);
	}
	if (conn->adapter != NULL)
		libnfs_adapter_free(conn->adapter);
	else
		close(conn->fd);
	record_reader_clear(&conn->reader);
	complete_all(&conn->sent, OUTCOME_UNKNOWN);
	complete_all(&conn->backlog, OUTCOME_NOT_SENT);
}

void
nas_conn_close(struct nas_conn *conn)
{
	shut_down(conn);
	if (!conn->in_callback)
		free(conn);
}

/* The caller must free `conn` afterwards. In an event callback, end_callback() does that. */
static void
fail_conn(struct nas_conn *conn, const char *reason)
{
	if (!conn->retired)
		conn->owner.on_error(conn->owner.context, conn, reason);
	shut_down(conn);
}

/* `error` is an errno, or 0 for the end of the stream. */
static void
fail_socket(struct nas_conn *conn, int error, const char *reason)
{
	if (error == 0 || error == ECONNRESET || error == ECONNREFUSED || error == EPIPE)
		conn->failure = NAS_CONN_CLOSED;
	fail_conn(conn, reason);
}

void
nas_conn_abort(struct nas_conn *conn, const char *reason)
{
	fail_conn(conn, reason);
	if (!conn->in_callback)
		free(conn);
}

/* Removes a task from `sent`, and resumes writing if MAX_SENT had stopped it. */
static void
remove_sent(struct nas_conn *conn, struct rpc_task *task)
{
	if (conn->adapter != NULL)
		libnfs_adapter_forget(conn->adapter, task->libnfs_call);
	TAILQ_REMOVE(&conn->sent, task, entry);
	if (conn->sent_count-- == MAX_SENT)
		event_active(conn->writable, EV_WRITE, 0);
	conn->task_count--;
}

/* The callbacks may append new tasks to `sent`, so the loop visits only the original count. */
void
nas_conn_abandon_sent(struct nas_conn *conn)
{
	struct rpc_task *task = TAILQ_FIRST(&conn->sent), *next;
	int64_t now = clock_now();

	for (unsigned left = conn->sent_count; left > 0; left--, task = next) {
		next = TAILQ_NEXT(task, entry);
		task->sent_at = now;
		if (task->abandon == NULL) {
			remove_sent(conn, task);
			task->done(task, OUTCOME_UNKNOWN, NULL);
		} else if (!task->abandoned) {
			task->abandoned = true;
			task->abandon(task);
		}
	}
}

static bool
queue_has_mutation(const struct rpc_task_queue *queue, bool include_abandoned)
{
	const struct rpc_task *task;

	TAILQ_FOREACH(task, queue, entry)
		if (task->abandon != NULL && (include_abandoned || !task->abandoned))
			return true;
	return false;
}

static void
set_socket_option(const struct nas_conn *conn, int level, int name, int value)
{
	setsockopt(conn->fd, level, name, &value, sizeof(value));
}

/* A partly written call is never finished, so the NAS cannot execute it. */
void
nas_conn_retire(struct nas_conn *conn)
{
	if (!queue_has_mutation(&conn->sent, true)) {
		nas_conn_close(conn);
		return;
	}
	conn->retired = true;
	set_socket_option(conn, IPPROTO_TCP, TCP_KEEPIDLE, KEEPALIVE_INTERVAL);
	set_socket_option(conn, IPPROTO_TCP, TCP_KEEPINTVL, KEEPALIVE_INTERVAL);
	set_socket_option(conn, IPPROTO_TCP, TCP_KEEPCNT, KEEPALIVE_PROBES);
	set_socket_option(conn, SOL_SOCKET, SO_KEEPALIVE, 1);
	nas_conn_abandon_sent(conn);
	conn->task_count = conn->sent_count;
	complete_all(&conn->backlog, OUTCOME_NOT_SENT);
}

bool
nas_conn_retired(const struct nas_conn *conn)
{
	return conn->retired;
}

static bool
is_tls_failure(enum tls_result result)
{
	return result == TLS_CLOSED || result == TLS_DROPPED || result == TLS_LOST ||
	       result == TLS_REFUSED;
}

static void
fail_tls(struct nas_conn *conn, enum tls_result result)
{
	static const enum nas_conn_failure failures[] = { [TLS_CLOSED] = NAS_CONN_CLOSED,
							  [TLS_DROPPED] = NAS_CONN_TLS_DROPPED,
							  [TLS_LOST] = NAS_CONN_BROKEN,
							  [TLS_REFUSED] = NAS_CONN_TLS_REFUSED };

	conn->failure = failures[result];
	fail_conn(conn, tls_session_errmsg(conn->tls));
}

static bool
queue_call(struct nas_conn *conn, struct rpc_task *task)
{
	if (conn->tls != NULL)
		return tls_session_queue_call(conn->tls, task->call, task->xid);
	return libnfs_adapter_queue(conn->adapter, task->call, task->xid, &task->libnfs_call);
}

/* Writes as much of the queued output as the socket accepts. Returns false on failure. */
static bool
flush_output(struct nas_conn *conn)
{
	if (conn->tls == NULL)
		return libnfs_adapter_flush(conn->adapter);
	conn->flush_result = tls_session_flush(conn->tls);
	return !is_tls_failure(conn->flush_result);
}

/*
 * A batched call is marked as sent before all its bytes are written, which is harmless only if it
 * changes nothing. LOOKUP is excluded because a long name would bypass libnfs's queue.
 */
static bool
is_batchable(const struct rpc_task *task)
{
	return task != NULL && task->call != NULL && !proc_mutates(task->call->proc) &&
	       task->call->proc->id != NFS3_LOOKUP;
}

static void
mark_sent(struct nas_conn *conn, struct rpc_task *task, int64_t now)
{
	task->sent_at = now;
	task->stream_end = task->abandon != NULL ? stream_position(conn) : 0;
	TAILQ_REMOVE(&conn->backlog, task, entry);
	TAILQ_INSERT_TAIL(&conn->sent, task, entry);
	conn->sent_count++;
}

static bool
starts_batch(const struct rpc_task *task)
{
	return is_batchable(task) && is_batchable(TAILQ_NEXT(task, entry));
}

/* Encodes one call or a batch. The last call stays in the backlog until it is flushed. */
static bool
queue_calls(struct nas_conn *conn, int64_t now)
{
	for (unsigned count = 1;; count++) {
		struct rpc_task *task = TAILQ_FIRST(&conn->backlog);

		if (!queue_call(conn, task))
			return false;
		if (count == MAX_BATCH || conn->sent_count + 1 == MAX_SENT || !starts_batch(task))
			return true;
		mark_sent(conn, task, now);
	}
}

/* TCP_CORK makes a batch share packets. Set it first: libnfs 6 writes each call when queued. */
static bool
write_batch(struct nas_conn *conn, int64_t now)
{
	bool batch = conn->tls == NULL && starts_batch(TAILQ_FIRST(&conn->backlog)), written;

	if (batch)
		set_socket_option(conn, IPPROTO_TCP, TCP_CORK, 1);
	written = queue_calls(conn, now) && flush_output(conn);
	if (batch)
		set_socket_option(conn, IPPROTO_TCP, TCP_CORK, 0);
	return written;
}

/*
 * Writes calls until the socket is full. This can run inside nas_conn_send(), which must not invoke
 * callbacks, so a failure is left for on_writable() to report.
 */
static void
write_backlog(struct nas_conn *conn)
{
	struct rpc_task *task;

	while ((task = TAILQ_FIRST(&conn->backlog)) != NULL && conn->sent_count < MAX_SENT) {
		int64_t now = clock_now();

		if (!conn->partly_written && task->call == NULL) {
			/* The task is cancelled. Let on_writable() complete it. */
			event_active(conn->writable, EV_WRITE, 0);
			return;
		}
		if (conn->partly_written ? !flush_output(conn) : !write_batch(conn, now)) {
			conn->write_failed = true;
			event_active(conn->writable, EV_WRITE, 0);
			return;
		}
		conn->partly_written = conn->tls != NULL ? conn->flush_result != TLS_DONE
							 : libnfs_adapter_busy(conn->adapter);
		if (conn->partly_written) {
			if (conn->flush_result != TLS_WANTS_READ)
				event_add(conn->writable, NULL);
			return;
		}
		mark_sent(conn, TAILQ_FIRST(&conn->backlog), now);
	}
}

static void
drop_cancelled(struct nas_conn *conn)
{
	struct rpc_task *task;

	while (!conn->closed && !conn->partly_written &&
	       (task = TAILQ_FIRST(&conn->backlog)) != NULL && task->call == NULL) {
		TAILQ_REMOVE(&conn->backlog, task, entry);
		conn->task_count--;
		task->done(task, OUTCOME_NOT_SENT, NULL);
	}
}

static void
finish_connecting(struct nas_conn *conn)
{
	struct errmsg errmsg;
	int error = 0;

	getsockopt(conn->fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){ sizeof(error) });
	if (error != 0) {
		fail_socket(conn, error,
			    errmsg_set(&errmsg, "cannot connect to port %u: %s",
				       address_port(&conn->endpoints.server), ERROR_TEXT(error)));
		return;
	}
	conn->connected_at = clock_now();
	conn->ready = conn->tls == NULL;
	if (conn->ready)
		conn->adapter = libnfs_adapter_new(conn->fd);
	event_add(conn->readable, NULL);
}

static void
continue_handshake(struct nas_conn *conn)
{
	enum tls_result result = tls_session_handshake(conn->tls);

	conn->ready = result == TLS_DONE;
	if (is_tls_failure(result))
		fail_tls(conn, result);
	else if (result != TLS_WANTS_READ)
		event_add(conn->writable, NULL);
}

static void
end_callback(struct nas_conn *conn)
{
	if (conn->retired && conn->task_count == 0 && !conn->closed)
		shut_down(conn);
	conn->in_callback = false;
	if (conn->closed)
		free(conn);
}

static void
on_writable(evutil_socket_t fd, short what, void *argument)
{
	struct nas_conn *conn = argument;

	(void)fd, (void)what;
	conn->in_callback = true;
	if (is_tls_failure(conn->flush_result))
		fail_tls(conn, conn->flush_result);
	else if (conn->write_failed)
		fail_socket(conn, EPIPE, "connection lost while sending");
	else if (!nas_conn_connected(conn))
		finish_connecting(conn);
	if (!conn->closed && nas_conn_in_handshake(conn))
		continue_handshake(conn);
	drop_cancelled(conn);
	if (!conn->closed && conn->ready && !conn->write_failed)
		write_backlog(conn);
	end_callback(conn);
}

static struct rpc_task *
find_sent(struct nas_conn *conn, uint32_t xid)
{
	struct rpc_task *task;

	TAILQ_FOREACH(task, &conn->sent, entry)
		if (task->xid == xid)
			break;
	return task;
}

static void
deliver_reply(struct nas_conn *conn, struct rpc_task *task, struct buffer *record)
{
	struct reply reply;

	if (task->call != NULL && !reply_decode(&reply, task->call, record)) {
		struct errmsg errmsg;

		task->bad_reply = true;
		fail_conn(conn,
			  errmsg_set(&errmsg, "malformed reply to %s", task->call->proc->name));
		return;
	}
	conn->has_worked = true;
	remove_sent(conn, task);
	task->done(task, OUTCOME_REPLIED, task->call != NULL ? &reply : NULL);
}

/* A retry on this connection has the XID of its abandoned copies, so one reply completes all. */
static void
handle_reply(struct nas_conn *conn, struct buffer *record)
{
	struct rpc_task *task;
	bool more = true;
	uint32_t xid;

	if (!rpc_peek_xid(record, &xid)) {
		fail_conn(conn, "malformed reply");
		return;
	}
	/* An unknown XID is ignored, because a NAS may answer a call twice. */
	while (more && !conn->closed && (task = find_sent(conn, xid)) != NULL) {
		more = task->abandoned;
		deliver_reply(conn, task, record);
	}
}

static void
handle_input(struct nas_conn *conn, struct iovec input)
{
	while (!conn->closed) {
		enum record_status status = record_feed(&conn->reader, &input, WIRE_MAX_RECORD);
		struct buffer *record;

		if (status == RECORD_PARTIAL)
			return;
		if (status != RECORD_COMPLETE) {
			fail_conn(conn,
				  status == RECORD_TOO_LARGE ? "reply too large" : "out of memory");
			return;
		}
		record = record_take(&conn->reader);
		handle_reply(conn, record);
		buffer_release(record);
	}
}

static void
mark_received(struct nas_conn *conn)
{
	conn->active_at = clock_now();
	atomic_store_explicit(conn->owner.last_rx_at, conn->active_at, memory_order_relaxed);
}

static void
read_plain(struct nas_conn *conn)
{
	char scratch[SCRATCH_SIZE];
	struct iovec space[] = { record_gap(&conn->reader), { scratch, sizeof(scratch) } };
	ssize_t size = readv(conn->fd, space, 2);
	struct errmsg errmsg;

	if (size > 0) {
		mark_received(conn);
		handle_input(conn,
			     (struct iovec){ scratch, record_fill(&conn->reader, (size_t)size) });
	} else if (size == 0) {
		fail_socket(conn, 0, "connection closed by the NAS");
	} else if (errno != EAGAIN && errno != EINTR) {
		int error = errno;

		fail_socket(conn, error,
			    errmsg_set(&errmsg, "connection lost: %s", ERROR_TEXT(error)));
	}
}

/* Returns whether the TLS session has more input. Even part of a TLS record counts as activity. */
static bool
read_tls_record(struct nas_conn *conn)
{
	char scratch[SCRATCH_SIZE];
	struct iovec space = record_gap(&conn->reader);
	enum tls_result result;
	size_t size;

	if (space.iov_len == 0)
		space = (struct iovec){ scratch, sizeof(scratch) };
	result = tls_session_read(conn->tls, space, &size);
	if (is_tls_failure(result)) {
		fail_tls(conn, result);
		return false;
	}
	mark_received(conn);
	if (result != TLS_DONE)
		return false;
	handle_input(conn, (struct iovec){ scratch, record_fill(&conn->reader, size) });
	return !conn->closed && tls_session_has_pending(conn->tls);
}

static void
read_tls(struct nas_conn *conn)
{
	if (conn->flush_result == TLS_WANTS_READ)
		event_add(conn->writable, NULL);
	/* After a failed write, stop reading: on_writable() is pending and reports the cause. */
	for (unsigned count = 1; !conn->write_failed && read_tls_record(conn); count++) {
		if (count == MAX_TLS_READS) {
			/*
			 * The rest may be inside OpenSSL with the socket empty, so no read event
			 * would come. Use a timer, because event_active() would starve other
			 * connections.
			 */
			evtimer_add(conn->resume_read, &(struct timeval){ 0 });
			return;
		}
	}
}

static void
on_readable(evutil_socket_t fd, short what, void *argument)
{
	struct nas_conn *conn = argument;

	(void)fd, (void)what;
	conn->in_callback = true;
	if (conn->tls == NULL) {
		read_plain(conn);
	} else if (conn->ready) {
		read_tls(conn);
	} else {
		conn->active_at = clock_now();
		continue_handshake(conn);
	}
	end_callback(conn);
}

struct nas_conn *
nas_conn_open(struct event_base *base, const struct endpoints *endpoints,
	      struct nas_conn_owner owner, struct errmsg *errmsg)
{
	int fd = connect_reserved_port(endpoints, errmsg);
	struct nas_conn *conn;

	if (fd < 0)
		return NULL;
	conn = NEW(struct nas_conn);
	conn->owner = owner;
	conn->fd = fd;
	conn->endpoints.server = endpoints->server;
	getsockname(fd, &conn->endpoints.local.any, &(socklen_t){ sizeof(union address) });
	TAILQ_INIT(&conn->backlog);
	TAILQ_INIT(&conn->sent);
	conn->readable = must(event_new(base, fd, EV_READ | EV_PERSIST, on_readable, conn));
	conn->writable = must(event_new(base, fd, EV_WRITE, on_writable, conn));
	event_add(conn->writable, NULL);
	return conn;
}

void
nas_conn_enable_tls(struct nas_conn *conn, const struct tls_peer *peer)
{
	assert(!nas_conn_connected(conn) && conn->tls == NULL);
	conn->tls = tls_session_new(peer, conn->fd, rpc_task_new_xid());
	conn->resume_read = must(evtimer_new(event_get_base(conn->readable), on_readable, conn));
}

void
nas_conn_send(struct nas_conn *conn, struct rpc_task *task)
{
	bool first = TAILQ_EMPTY(&conn->backlog);

	assert(!conn->closed && !conn->retired);
	task->bad_reply = task->abandoned = false;
	if (conn->task_count++ == 0)
		conn->active_at = clock_now();
	TAILQ_INSERT_TAIL(&conn->backlog, task, entry);
	if (!first || !conn->ready)
		return;
	/* If the connection is busy, defer the write so that several calls share a packet. */
	if (conn->task_count > 1 && is_batchable(task))
		event_active(conn->writable, EV_WRITE, 0);
	else
		write_backlog(conn);
}

bool
nas_conn_connected(const struct nas_conn *conn)
{
	return conn->connected_at != 0;
}

bool
nas_conn_in_handshake(const struct nas_conn *conn)
{
	return nas_conn_connected(conn) && !conn->ready;
}

enum nas_conn_failure
nas_conn_failure(const struct nas_conn *conn)
{
	return conn->failure;
}

bool
nas_conn_has_worked(const struct nas_conn *conn)
{
	return conn->has_worked;
}

unsigned
nas_conn_task_count(const struct nas_conn *conn)
{
	return conn->task_count;
}

bool
nas_conn_has_cancelled_call(const struct nas_conn *conn)
{
	const struct rpc_task *task;

	TAILQ_FOREACH(task, &conn->sent, entry)
		if (task->call == NULL && !task->abandoned)
			return true;
	return false;
}

bool
nas_conn_has_partial_reply(const struct nas_conn *conn)
{
	return record_gap(&conn->reader).iov_len > 0;
}

bool
nas_conn_has_mutation(const struct nas_conn *conn)
{
	return queue_has_mutation(&conn->sent, false) || queue_has_mutation(&conn->backlog, false);
}

int64_t
nas_conn_waiting_since(const struct nas_conn *conn)
{
	if (nas_conn_in_handshake(conn))
		return conn->connected_at;
	if (!TAILQ_EMPTY(&conn->sent))
		return TAILQ_FIRST(&conn->sent)->sent_at;
	return conn->partly_written ? conn->active_at : 0;
}

int64_t
nas_conn_active_at(const struct nas_conn *conn)
{
	return conn->active_at;
}

/* The kernel's times mean nothing until the SYN is acknowledged, which counts as one byte. */
static int64_t
last_packet_at(const struct tcp_info *info)
{
	if (info->tcpi_bytes_acked == 0)
		return 0;
	return clock_now() - MIN(info->tcpi_last_ack_recv, info->tcpi_last_data_recv) * MILLISECOND;
}

struct tcp_stats
nas_conn_tcp_stats(const struct nas_conn *conn)
{
	struct tcp_info info;

	read_tcp_info(conn, &info);
	return (struct tcp_stats){
		.unacknowledged = info.tcpi_unacked > 0,
		.probes_lost = info.tcpi_probes > 1,
		.retransmits = info.tcpi_retransmits,
		.rtt = (info.tcpi_rtt + 4 * (int64_t)info.tcpi_rttvar) * MICROSECOND,
		.segments = info.tcpi_data_segs_out + info.tcpi_data_segs_in,
		.losses = info.tcpi_total_retrans + info.tcpi_rcv_ooopack / OUT_OF_ORDER_PER_LOSS,
		.resent = info.tcpi_total_retrans,
		.out_of_order = info.tcpi_rcv_ooopack,
		.bytes_acked = info.tcpi_bytes_acked,
		.bytes_received = info.tcpi_bytes_received,
		.packet_rx_at = last_packet_at(&info),
	};
}

const struct endpoints *
nas_conn_endpoints(const struct nas_conn *conn)
{
	return &conn->endpoints;
}
