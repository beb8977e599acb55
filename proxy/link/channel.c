#include "proxy/link/channel.h"

#include <errno.h>
#include <linux/sockios.h>
#include <linux/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "nfs/record.h"
#include "proxy/base/clock.h"
#include "proxy/base/log.h"
#include "proxy/base/memory.h"
#include "proxy/tls/sender.h"

#define SCRATCH_SIZE 65536

/* Replies are matched by a walk of the calls sent. The rest wait their turn. */
#define MAX_SENT 1024

#define MAX_BATCH 64

/* Of 16 KiB at most, before other connections get their turn. */
#define MAX_TLS_READS 64

/* A segment lost on its way to us shows only in those that overtake it: about this many. */
#define DISORDER_PER_LOSS 5

/* In seconds and in probes. A node that has restarted resets the connection at the next probe. */
#define KEEPALIVE_INTERVAL 2
#define KEEPALIVE_PROBES 127

TAILQ_HEAD(exchange_queue, exchange);

struct channel {
	struct channel_owner owner;
	int fd;
	struct endpoints endpoints;
	int64_t connected_at; /* or 0 */
	bool ready;           /* for calls */

	/* Calls leave by the adapter, or under TLS by the sender. */
	struct adapter *adapter;
	struct tls_session *tls;
	struct tls_sender sender;
	enum tls_result flushed; /* the sender's last */
	struct event *read_on;
	bool refused;

	struct event *readable, *writable;
	struct record_reader reader;

	/* A call is in `backlog` until its last byte is written, and only the first is begun. */
	struct exchange_queue backlog, sent;
	bool begun;
	unsigned load, sent_count;
	int64_t active_at;

	bool in_callback, closed, write_failed;
	bool retired; /* it has no owner, and sends nothing more */
};

static void
give_back(struct exchange_queue *queue, enum request_outcome request_outcome)
{
	struct exchange *exchange;

	while ((exchange = TAILQ_FIRST(queue)) != NULL) {
		TAILQ_REMOVE(queue, exchange, entry);
		exchange->done(exchange, request_outcome, NULL);
	}
}

static bool
read_tcp_info(const struct channel *channel, struct tcp_info *info)
{
	socklen_t size = sizeof(*info);

	memset(info, 0, sizeof(*info));
	return getsockopt(channel->fd, IPPROTO_TCP, TCP_INFO, info, &size) == 0;
}

/* An acknowledgement between the two readings makes the sum too low, which is the safe side. */
static uint64_t
stream_position(const struct channel *channel)
{
	struct tcp_info info;
	int unacknowledged = 0;

	read_tcp_info(channel, &info);
	ioctl(channel->fd, SIOCOUTQ, &unacknowledged);
	return info.tcpi_bytes_acked + (uint64_t)unacknowledged;
}

static void
note_acknowledged(struct channel *channel)
{
	struct exchange *exchange;
	struct tcp_info info;
	bool known = read_tcp_info(channel, &info);

	TAILQ_FOREACH(exchange, &channel->sent, entry)
		exchange->acknowledged = !known || info.tcpi_bytes_acked >= exchange->stream_end;
}

static void
shut(struct channel *channel)
{
	channel->closed = true;
	note_acknowledged(channel);
	event_free(channel->readable);
	event_free(channel->writable);
	if (channel->tls != NULL) {
		event_free(channel->read_on);
		tls_sender_clear(&channel->sender);
		tls_session_free(channel->tls);
	}
	if (channel->adapter != NULL)
		adapter_free(channel->adapter);
	else
		close(channel->fd);
	record_reader_clear(&channel->reader);
	give_back(&channel->sent, OUTCOME_UNKNOWN);
	give_back(&channel->backlog, OUTCOME_NOT_SENT);
}

void
channel_close(struct channel *channel)
{
	shut(channel);
	if (!channel->in_callback)
		free(channel);
}

/* Only within a callback, at whose end the channel is freed. */
static void
fail(struct channel *channel, const char *reason)
{
	if (!channel->retired)
		channel->owner.broken(channel->owner.context, channel, reason);
	shut(channel);
}

void
channel_abort(struct channel *channel, const char *reason)
{
	fail(channel, reason);
	if (!channel->in_callback)
		free(channel);
}

/* Takes an exchange out of `sent`, whose reply will not be waited for any more. */
static void
forget_sent(struct channel *channel, struct exchange *exchange)
{
	if (channel->adapter != NULL)
		adapter_retire(channel->adapter, exchange->ticket);
	TAILQ_REMOVE(&channel->sent, exchange, entry);
	if (channel->sent_count-- == MAX_SENT)
		event_active(channel->writable, EV_WRITE, 0);
	channel->load--;
}

/* The callbacks may send further calls, which go behind those that this looks at. */
void
channel_abandon(struct channel *channel)
{
	struct exchange *exchange = TAILQ_FIRST(&channel->sent), *next;
	int64_t now = clock_now();

	for (unsigned left = channel->sent_count; left > 0; left--, exchange = next) {
		next = TAILQ_NEXT(exchange, entry);
		exchange->sent_at = now;
		if (exchange->abandon == NULL) {
			forget_sent(channel, exchange);
			exchange->done(exchange, OUTCOME_UNKNOWN, NULL);
		} else if (!exchange->abandoned) {
			exchange->abandoned = true;
			exchange->abandon(exchange);
		}
	}
}

static bool
has_mutation(const struct exchange_queue *queue, bool abandoned_too)
{
	const struct exchange *exchange;

	TAILQ_FOREACH(exchange, queue, entry)
		if (exchange->abandon != NULL && (abandoned_too || !exchange->abandoned))
			return true;
	return false;
}

static void
set_option(const struct channel *channel, int level, int name, int value)
{
	setsockopt(channel->fd, level, name, &value, sizeof(value));
}

/* A call that is only partly written stays so, and the NAS never acts on it. */
void
channel_retire(struct channel *channel)
{
	if (!has_mutation(&channel->sent, true)) {
		channel_close(channel);
		return;
	}
	channel->retired = true;
	set_option(channel, IPPROTO_TCP, TCP_KEEPIDLE, KEEPALIVE_INTERVAL);
	set_option(channel, IPPROTO_TCP, TCP_KEEPINTVL, KEEPALIVE_INTERVAL);
	set_option(channel, IPPROTO_TCP, TCP_KEEPCNT, KEEPALIVE_PROBES);
	set_option(channel, SOL_SOCKET, SO_KEEPALIVE, 1);
	channel_abandon(channel);
	channel->load = channel->sent_count;
	give_back(&channel->backlog, OUTCOME_NOT_SENT);
}

bool
channel_retired(const struct channel *channel)
{
	return channel->retired;
}

static bool
is_failure(enum tls_result result)
{
	return result == TLS_LOST || result == TLS_REFUSED;
}

static void
fail_tls(struct channel *channel, enum tls_result result)
{
	channel->refused = result == TLS_REFUSED;
	fail(channel, tls_session_failure(channel->tls));
}

static bool
queue_call(struct channel *channel, struct exchange *exchange)
{
	if (channel->tls != NULL)
		return tls_sender_queue(&channel->sender, exchange->call, exchange->xid);
	return adapter_queue(channel->adapter, exchange->call, exchange->xid, &exchange->ticket);
}

/* Writes what is queued, as far as the socket takes it. */
static bool
flush(struct channel *channel)
{
	if (channel->tls == NULL)
		return adapter_flush(channel->adapter);
	channel->flushed = tls_sender_flush(&channel->sender, channel->tls);
	return !is_failure(channel->flushed);
}

static bool
is_flushed(const struct channel *channel)
{
	return channel->tls != NULL ? channel->flushed == TLS_DONE
				    : !adapter_busy(channel->adapter);
}

/*
 * Such a call may be taken for sent while it is still on its way out, as it can be sent again. A
 * LOOKUP may be too long for libnfs's own queue.
 */
static bool
joins_batch(const struct exchange *exchange)
{
	return exchange != NULL && exchange->call != NULL && !proc_mutates(exchange->call->proc) &&
	       exchange->call->proc->id != NFS3_LOOKUP;
}

static void
note_sent(struct channel *channel, struct exchange *exchange, int64_t now)
{
	exchange->sent_at = now;
	exchange->stream_end = exchange->abandon != NULL ? stream_position(channel) : 0;
	TAILQ_REMOVE(&channel->backlog, exchange, entry);
	TAILQ_INSERT_TAIL(&channel->sent, exchange, entry);
	channel->sent_count++;
}

static bool
starts_batch(const struct exchange *exchange)
{
	return joins_batch(exchange) && joins_batch(TAILQ_NEXT(exchange, entry));
}

/* Queues the first call, or as many as can share a packet. The last stays in the backlog. */
static bool
queue_calls(struct channel *channel, int64_t now)
{
	for (unsigned count = 1;; count++) {
		struct exchange *exchange = TAILQ_FIRST(&channel->backlog);

		if (!queue_call(channel, exchange))
			return false;
		if (count == MAX_BATCH || channel->sent_count + 1 == MAX_SENT ||
		    !starts_batch(exchange))
			return true;
		note_sent(channel, exchange, now);
	}
}

/* The cork goes in first, as libnfs 6 writes a call as soon as it is queued. */
static bool
begin_calls(struct channel *channel, int64_t now)
{
	bool batch = channel->tls == NULL && starts_batch(TAILQ_FIRST(&channel->backlog)), written;

	if (batch)
		set_option(channel, IPPROTO_TCP, TCP_CORK, 1);
	written = queue_calls(channel, now) && flush(channel);
	if (batch)
		set_option(channel, IPPROTO_TCP, TCP_CORK, 0);
	return written;
}

/* Writes calls until the socket is full. A failure is left for on_writable() to report. */
static void
pump(struct channel *channel)
{
	struct exchange *exchange;

	while ((exchange = TAILQ_FIRST(&channel->backlog)) != NULL &&
	       channel->sent_count < MAX_SENT) {
		int64_t now = clock_now();

		if (!channel->begun && exchange->call == NULL) {
			/* Nobody waits for it, but only the event loop may say so. */
			event_active(channel->writable, EV_WRITE, 0);
			return;
		}
		if (channel->begun ? !flush(channel) : !begin_calls(channel, now)) {
			channel->write_failed = true;
			event_active(channel->writable, EV_WRITE, 0);
			return;
		}
		channel->begun = !is_flushed(channel);
		if (channel->begun) {
			if (channel->flushed != TLS_WANTS_READ)
				event_add(channel->writable, NULL);
			return;
		}
		note_sent(channel, TAILQ_FIRST(&channel->backlog), now);
	}
}

static void
drop_unwanted(struct channel *channel)
{
	struct exchange *exchange;

	while (!channel->closed && !channel->begun &&
	       (exchange = TAILQ_FIRST(&channel->backlog)) != NULL && exchange->call == NULL) {
		TAILQ_REMOVE(&channel->backlog, exchange, entry);
		channel->load--;
		exchange->done(exchange, OUTCOME_NOT_SENT, NULL);
	}
}

static void
finish_connecting(struct channel *channel)
{
	struct reason reason;
	int error = 0;
	socklen_t size = sizeof(error);

	getsockopt(channel->fd, SOL_SOCKET, SO_ERROR, &error, &size);
	if (error != 0) {
		fail(channel,
		     reason_set(&reason, "cannot connect to port %u: %s",
				address_port(&channel->endpoints.server), ERROR_TEXT(error)));
		return;
	}
	channel->connected_at = clock_now();
	channel->ready = channel->tls == NULL;
	if (channel->ready)
		channel->adapter = adapter_new(channel->fd);
	event_add(channel->readable, NULL);
}

static void
shake(struct channel *channel)
{
	enum tls_result result = tls_session_shake(channel->tls);

	channel->ready = result == TLS_DONE;
	if (is_failure(result))
		fail_tls(channel, result);
	else if (result != TLS_WANTS_READ)
		event_add(channel->writable, NULL);
}

static void
leave_callback(struct channel *channel)
{
	if (channel->retired && channel->load == 0 && !channel->closed)
		shut(channel);
	channel->in_callback = false;
	if (channel->closed)
		free(channel);
}

static void
on_writable(evutil_socket_t fd, short what, void *argument)
{
	struct channel *channel = argument;

	(void)fd, (void)what;
	channel->in_callback = true;
	if (is_failure(channel->flushed))
		fail_tls(channel, channel->flushed);
	else if (channel->write_failed)
		fail(channel, "connection lost while sending");
	else if (!channel_connected(channel))
		finish_connecting(channel);
	if (!channel->closed && channel_shaking(channel))
		shake(channel);
	drop_unwanted(channel);
	if (!channel->closed && channel->ready && !channel->write_failed)
		pump(channel);
	leave_callback(channel);
}

static struct exchange *
find_sent(struct channel *channel, uint32_t xid)
{
	struct exchange *exchange;

	TAILQ_FOREACH(exchange, &channel->sent, entry)
		if (exchange->xid == xid)
			break;
	return exchange;
}

static void
deliver_reply(struct channel *channel, struct exchange *exchange, struct buffer *record)
{
	struct reply reply;

	if (exchange->call != NULL && !reply_decode(&reply, exchange->call, record)) {
		struct reason reason;

		exchange->garbled = true;
		fail(channel,
		     reason_set(&reason, "malformed reply to %s", exchange->call->proc->name));
		return;
	}
	forget_sent(channel, exchange);
	exchange->done(exchange, OUTCOME_REPLIED, exchange->call != NULL ? &reply : NULL);
}

/* A retry that has followed abandoned copies has their XID, and one reply answers them all. */
static void
take_reply(struct channel *channel, struct buffer *record)
{
	struct exchange *exchange;
	bool more = true;
	uint32_t xid;

	if (!rpc_peek_xid(record, &xid)) {
		fail(channel, "malformed reply");
		return;
	}
	/* There may be none, as a NAS may answer twice. */
	while (more && !channel->closed && (exchange = find_sent(channel, xid)) != NULL) {
		more = exchange->abandoned;
		deliver_reply(channel, exchange, record);
	}
}

static void
take_bytes(struct channel *channel, struct iovec input)
{
	while (!channel->closed) {
		enum record_status status = record_feed(&channel->reader, &input, WIRE_MAX_RECORD);
		struct buffer *record;

		if (status == RECORD_PARTIAL)
			return;
		if (status != RECORD_COMPLETE) {
			fail(channel,
			     status == RECORD_TOO_LARGE ? "reply too large" : "out of memory");
			return;
		}
		record = record_take(&channel->reader);
		take_reply(channel, record);
		buffer_release(record);
	}
}

static void
note_heard(struct channel *channel)
{
	channel->active_at = clock_now();
	atomic_store_explicit(channel->owner.heard_at, channel->active_at, memory_order_relaxed);
}

static void
read_plain(struct channel *channel)
{
	char scratch[SCRATCH_SIZE];
	struct iovec space[] = { record_gap(&channel->reader), { scratch, sizeof(scratch) } };
	ssize_t size = readv(channel->fd, space, 2);
	struct reason reason;

	if (size > 0) {
		note_heard(channel);
		take_bytes(channel,
			   (struct iovec){ scratch, record_fill(&channel->reader, (size_t)size) });
	} else if (size == 0) {
		fail(channel, "connection closed by the NAS");
	} else if (errno != EAGAIN && errno != EINTR) {
		fail(channel, reason_set(&reason, "connection lost: %s", ERROR_TEXT(errno)));
	}
}

/* Returns whether the session holds more. Even a part of a record is a sign of life. */
static bool
read_tls_record(struct channel *channel)
{
	char scratch[SCRATCH_SIZE];
	struct iovec space = record_gap(&channel->reader);
	enum tls_result result;
	size_t size;

	if (space.iov_len == 0)
		space = (struct iovec){ scratch, sizeof(scratch) };
	result = tls_session_read(channel->tls, space, &size);
	if (is_failure(result)) {
		fail_tls(channel, result);
		return false;
	}
	note_heard(channel);
	if (result != TLS_DONE)
		return false;
	take_bytes(channel, (struct iovec){ scratch, record_fill(&channel->reader, size) });
	return !channel->closed && tls_session_has_more(channel->tls);
}

static void
read_tls(struct channel *channel)
{
	if (channel->flushed == TLS_WANTS_READ)
		event_add(channel->writable, NULL);
	/* After a failed write, on_writable() is due, and knows the cause. */
	for (unsigned count = 1; !channel->write_failed && read_tls_record(channel); count++) {
		if (count == MAX_TLS_READS) {
			/* The socket may be empty, and event_active() would starve others. */
			evtimer_add(channel->read_on, &(struct timeval){ 0 });
			return;
		}
	}
}

static void
on_readable(evutil_socket_t fd, short what, void *argument)
{
	struct channel *channel = argument;

	(void)fd, (void)what;
	channel->in_callback = true;
	if (channel->tls == NULL) {
		read_plain(channel);
	} else if (channel->ready) {
		read_tls(channel);
	} else {
		channel->active_at = clock_now();
		shake(channel);
	}
	leave_callback(channel);
}

struct channel *
channel_open(struct event_base *base, const struct endpoints *endpoints, struct channel_owner owner,
	     struct reason *failure)
{
	int fd = dial(endpoints, failure);
	struct channel *channel;

	if (fd < 0)
		return NULL;
	channel = NEW(struct channel);
	channel->owner = owner;
	channel->fd = fd;
	channel->endpoints.server = endpoints->server;
	getsockname(fd, &channel->endpoints.local.any, &(socklen_t){ sizeof(union address) });
	TAILQ_INIT(&channel->backlog);
	TAILQ_INIT(&channel->sent);
	channel->readable = must(event_new(base, fd, EV_READ | EV_PERSIST, on_readable, channel));
	channel->writable = must(event_new(base, fd, EV_WRITE, on_writable, channel));
	event_add(channel->writable, NULL);
	return channel;
}

void
channel_secure(struct channel *channel, const struct tls_peer *peer)
{
	assert(!channel_connected(channel) && channel->tls == NULL);
	channel->tls = tls_session_new(peer, channel->fd, exchange_new_xid());
	channel->read_on =
		must(evtimer_new(event_get_base(channel->readable), on_readable, channel));
}

void
channel_send(struct channel *channel, struct exchange *exchange)
{
	bool first = TAILQ_EMPTY(&channel->backlog);

	assert(!channel->closed && !channel->retired);
	exchange->garbled = exchange->abandoned = false;
	if (channel->load++ == 0)
		channel->active_at = clock_now();
	TAILQ_INSERT_TAIL(&channel->backlog, exchange, entry);
	if (!first || !channel->ready)
		return;
	/* On a busy connection, it waits for the others that this turn of the loop may bring. */
	if (channel->load > 1 && joins_batch(exchange))
		event_active(channel->writable, EV_WRITE, 0);
	else
		pump(channel);
}

bool
channel_connected(const struct channel *channel)
{
	return channel->connected_at != 0;
}

bool
channel_shaking(const struct channel *channel)
{
	return channel_connected(channel) && !channel->ready;
}

bool
channel_refused(const struct channel *channel)
{
	return channel->refused;
}

unsigned
channel_load(const struct channel *channel)
{
	return channel->load;
}

bool
channel_holds_unwanted(const struct channel *channel)
{
	const struct exchange *exchange;

	TAILQ_FOREACH(exchange, &channel->sent, entry)
		if (exchange->call == NULL && !exchange->abandoned)
			return true;
	return false;
}

bool
channel_in_mid_reply(const struct channel *channel)
{
	return record_gap(&channel->reader).iov_len > 0;
}

bool
channel_holds_mutation(const struct channel *channel)
{
	return has_mutation(&channel->sent, false) || has_mutation(&channel->backlog, false);
}

int64_t
channel_waiting_since(const struct channel *channel)
{
	if (channel_shaking(channel))
		return channel->connected_at;
	if (!TAILQ_EMPTY(&channel->sent))
		return TAILQ_FIRST(&channel->sent)->sent_at;
	return channel->begun ? channel->active_at : 0;
}

int64_t
channel_active_at(const struct channel *channel)
{
	return channel->active_at;
}

struct channel_signs
channel_signs(const struct channel *channel)
{
	struct tcp_info info;

	read_tcp_info(channel, &info);
	return (struct channel_signs){
		.unacknowledged = info.tcpi_unacked > 0,
		.probes_lost = info.tcpi_probes > 1,
		.resends = info.tcpi_retransmits,
		.round_trip = (info.tcpi_rtt + 4 * (int64_t)info.tcpi_rttvar) * MICROSECOND,
		.segments = info.tcpi_data_segs_out + info.tcpi_data_segs_in,
		.losses = info.tcpi_total_retrans + info.tcpi_rcv_ooopack / DISORDER_PER_LOSS,
	};
}

const struct endpoints *
channel_endpoints(const struct channel *channel)
{
	return &channel->endpoints;
}
