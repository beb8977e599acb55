#include "proxy/link/conn_pool.h"

#include <stdlib.h>
#include <sys/param.h>

#include "proxy/config/config.h"
#include "proxy/lib/clock.h"
#include "proxy/lib/fd_shortage.h"
#include "proxy/lib/log.h"
#include "proxy/lib/memory.h"
#include "proxy/link/conn_health.h"

/* With `connections = auto`, a link has one connection for small calls and up to two for data. */
#define AUTO_CONNS_PER_LINK 3

/* With `connections = auto`, a bulk connection is added once all others hold this many calls. */
#define AUTO_GROW_THRESHOLD 8

/* After a failure the worker avoids the link for a time that doubles between these limits. */
#define MIN_BACKOFF (20 * MILLISECOND)
#define MAX_BACKOFF (2 * SECOND)

/* After the NAS has dropped a TLS handshake, a worker adds no connection for this long. */
#define HANDSHAKE_PAUSE (2 * SECOND)

/* A connection is closed after this long without a call, and sooner if the NAS has too many. */
#define IDLE_TIMEOUT (10 * SECOND)
#define LIMITED_IDLE_TIMEOUT (500 * MILLISECOND)

/* This limits how often check_conn() reads TCP_INFO for each connection. */
#define CHECK_INTERVAL (100 * MILLISECOND)

/* While a link gets no replies, the monitor needs to know this soon that it still gets ACKs. */
#define ACK_CHECK_INTERVAL (15 * MILLISECOND)

/* A link is silent after this long. It spans several probes, so one lost packet is harmless. */
#define SILENCE_THRESHOLD (2 * SECOND)

/* The state for one connection, which is reused when the connection is reopened. */
struct pool_conn {
	struct pool_link *plink;
	struct nas_conn *conn; /* NULL while closed */
	int64_t opened_at;
	bool on_trial; /* it carries no calls until it has answered a ping */
	struct rpc_task ping;
	int64_t ping_answered_at;
	int64_t pinged_at;        /* 0 while no ping is in flight */
	struct tcp_stats counted; /* what has been added to the shared_link */
	int64_t counted_at;
	unsigned tls_generation; /* the link's value when `conn` was opened */
};

/* This worker's connections to one link. */
struct pool_link {
	struct conn_pool *pool;
	struct shared_link *link;
	unsigned reset_generation;
	int64_t ready_at, backoff;
	int64_t grow_at;   /* see HANDSHAKE_PAUSE */
	int64_t silent_at; /* when it last held calls while the link was silent */
	struct retrans_timeout retrans_timeout;
	unsigned open_count, trial_count;
	unsigned conn_count; /* how many of `conns` the link's setting allows */
	struct pool_conn conns[];
};

struct conn_pool {
	struct event_base *base;
	unsigned workers;
	int64_t ticked_at, checked_at;
	bool stopped;
	struct call ping;
	struct pool_link **plinks; /* by the index of the shared_link; NULL until it is used */
	unsigned plink_count;
};

struct conn_pool *
conn_pool_new(struct event_base *base, unsigned workers)
{
	struct conn_pool *pool = NEW(struct conn_pool);

	pool->base = base;
	pool->workers = workers;
	pool->ping.proc = &procs[NFS3_NULL];
	credential_init_root(&pool->ping.caller);
	return pool;
}

static void
end_trial(struct pool_conn *pconn)
{
	pconn->plink->trial_count -= pconn->on_trial;
	pconn->on_trial = false;
}

/* Takes the connection out of the pool, and returns it. */
static struct nas_conn *
remove_conn(struct pool_conn *pconn)
{
	struct nas_conn *conn = pconn->conn;

	pconn->conn = NULL;
	end_trial(pconn);
	pconn->plink->open_count--;
	pconn->plink->link->conns--;
	return conn;
}

static void
retire_conn(struct pool_conn *pconn)
{
	if (pconn->conn != NULL)
		nas_conn_retire(remove_conn(pconn));
}

static bool
has_failed_recently(const struct pool_link *plink, int64_t now)
{
	return now - plink->ready_at <= 2 * MAX_BACKOFF;
}

/* Starts or doubles the link's backoff. LINK_ERROR_NONE reports nothing to the monitor. */
static void
back_off(struct pool_link *plink, enum link_error error, const char *reason)
{
	int64_t now = clock_now();

	if (!has_failed_recently(plink, now))
		plink->backoff = 0;
	if (now >= plink->ready_at) {
		plink->backoff = MIN(MAX(2 * plink->backoff, MIN_BACKOFF), MAX_BACKOFF);
		plink->ready_at = now + plink->backoff;
	}
	shared_link_report_error(plink->link, error, reason);
}

void
conn_pool_stop(struct conn_pool *pool)
{
	pool->stopped = true;
	for (unsigned link = 0; link < pool->plink_count; link++) {
		struct pool_link *plink = pool->plinks[link];

		for (unsigned i = 0; plink != NULL && i < plink->conn_count; i++)
			if (plink->conns[i].conn != NULL)
				nas_conn_close(remove_conn(&plink->conns[i]));
	}
}

bool
conn_pool_is_stopped(const struct conn_pool *pool)
{
	return pool->stopped;
}

void
conn_pool_free(struct conn_pool *pool)
{
	for (unsigned link = 0; link < pool->plink_count; link++)
		free(pool->plinks[link]);
	free(pool->plinks);
	free(pool);
}

static struct pool_link *
find_plink(const struct conn_pool *pool, const struct shared_link *link)
{
	return link->index < pool->plink_count ? pool->plinks[link->index] : NULL;
}

bool
conn_pool_ready(const struct conn_pool *pool, const struct shared_link *link, int64_t now)
{
	const struct pool_link *plink = find_plink(pool, link);

	return plink == NULL ||
	       (now >= plink->ready_at && plink->reset_generation == link->reset_generation &&
		(plink->trial_count == 0 || plink->trial_count < plink->open_count));
}

bool
conn_pool_has_room(const struct conn_pool *pool, const struct shared_link *link)
{
	const struct pool_link *plink = find_plink(pool, link);

	return (plink != NULL && plink->open_count > 0) || link->conns < link->max_conns;
}

static bool
keeps_failing(const struct pool_link *plink)
{
	return plink->backoff >= MAX_BACKOFF / 4 && has_failed_recently(plink, clock_now());
}

static bool
has_working_conn(const struct pool_link *plink)
{
	for (unsigned i = 0; i < plink->conn_count; i++)
		if (plink->conns[i].conn != NULL && nas_conn_has_worked(plink->conns[i].conn))
			return true;
	return false;
}

/*
 * Linux drops some TLS handshakes when it is busy, and all while its tlshd is stopped. The worker
 * makes do with the connections that it has. If it has none and that goes on, the link is at fault,
 * which the probes on their old connection would never show.
 */
static void
handle_dropped_handshake(struct pool_link *plink, const char *reason)
{
	plink->grow_at = clock_now() + HANDSHAKE_PAUSE;
	if (!has_working_conn(plink))
		back_off(plink, keeps_failing(plink) ? LINK_ERROR_LOST : LINK_ERROR_NONE, reason);
}

/*
 * A link is at fault if it goes on breaking connections that have worked, although it has as few as
 * can be. A TLS refusal is reported as a lost connection, and the prober then confirms it.
 */
static void
on_conn_error(void *context, struct nas_conn *conn, const char *reason)
{
	struct pool_conn *pconn = context;
	struct pool_link *plink = pconn->plink;
	bool has_calls = nas_conn_task_count(conn) > 0;
	bool keeps_breaking =
		plink->link->max_conns == 1 && nas_conn_has_worked(conn) && keeps_failing(plink);
	bool is_lost = nas_conn_failure(conn) != NAS_CONN_CLOSED || keeps_breaking;

	remove_conn(pconn);
	if (nas_conn_failure(conn) == NAS_CONN_TLS_DROPPED) {
		handle_dropped_handshake(plink, reason);
		return;
	}
	if (!is_lost)
		shared_link_report_closed(plink->link, pconn->opened_at, reason);
	if (has_calls)
		back_off(plink, is_lost ? LINK_ERROR_LOST : LINK_ERROR_NONE, reason);
}

static void
on_ping_done(struct rpc_task *task, enum request_outcome outcome, struct reply *reply)
{
	struct pool_conn *pconn = CONTAINER_OF(task, struct pool_conn, ping);

	pconn->pinged_at = 0;
	if (outcome == OUTCOME_REPLIED) {
		pconn->ping_answered_at = clock_now();
		end_trial(pconn);
	}
	if (reply != NULL)
		reply_clear(reply);
}

static void
send_ping(struct pool_conn *pconn, int64_t now)
{
	pconn->ping = (struct rpc_task){ .call = &pconn->plink->pool->ping,
					 .xid = rpc_task_new_xid(),
					 .done = on_ping_done };
	pconn->pinged_at = now;
	nas_conn_send(pconn->conn, &pconn->ping);
}

static bool
is_usable(const struct pool_conn *pconn)
{
	return pconn->conn != NULL && !pconn->on_trial;
}

/* Returns the usable connection in [first, end) that holds the fewest calls, or NULL. */
static struct nas_conn *
least_loaded(const struct pool_link *plink, unsigned first, unsigned end)
{
	struct nas_conn *best = NULL;

	for (unsigned i = first; i < end; i++) {
		struct nas_conn *conn = plink->conns[i].conn;

		if (is_usable(&plink->conns[i]) &&
		    (best == NULL || nas_conn_task_count(conn) < nas_conn_task_count(best)))
			best = conn;
	}
	return best;
}

static void
open_conn(struct pool_link *plink, struct pool_conn *pconn)
{
	struct nas_conn_owner owner = { on_conn_error, pconn, &plink->link->last_rx_at };
	struct endpoints endpoints = shared_link_endpoints(plink->link);
	struct tls_peer tls = shared_link_tls(plink->link);
	struct errmsg errmsg;

	/* Do not reset `ping`: the previous connection may not have completed that task yet. */
	pconn->plink = plink;
	pconn->counted = (struct tcp_stats){ 0 };
	pconn->tls_generation = plink->link->tls_generation;
	pconn->opened_at = clock_now();
	pconn->conn = nas_conn_open(plink->pool->base, &endpoints, owner, &errmsg);
	if (pconn->conn == NULL) {
		/* A shortage of file descriptors is not the link's fault. */
		if (plink->open_count == 0)
			back_off(plink,
				 fd_shortage_is_recent() ? LINK_ERROR_NONE : LINK_ERROR_FAILED,
				 errmsg.text);
		return;
	}
	plink->open_count++;
	plink->link->conns++;
	if (tls.context != NULL)
		nas_conn_enable_tls(pconn->conn, &tls);
	if (shared_link_is_limited(plink->link) && pconn->pinged_at == 0) {
		pconn->on_trial = true;
		plink->trial_count++;
		send_ping(pconn, pconn->opened_at);
	}
}

/* Returns whether the worker should make do with one connection on the link. */
static bool
has_too_many(const struct pool_link *plink)
{
	return fd_shortage_is_recent() || plink->link->conns > plink->link->max_conns;
}

static struct nas_conn *
choose_conn(struct pool_link *plink, enum io_class io_class)
{
	const struct shared_link *link = plink->link;
	bool bulk =
		(io_class == IO_CLASS_READ || io_class == IO_CLASS_WRITE) && plink->conn_count > 1;
	unsigned first = bulk ? 1 : 0, end = bulk ? plink->conn_count : 1;
	unsigned grow_threshold = link->connections == CONFIG_AUTO ? AUTO_GROW_THRESHOLD : 1;
	struct nas_conn *best;

	/* The others then become idle, and close_surplus() closes them. */
	for (unsigned i = 0; i < plink->conn_count && has_too_many(plink); i++)
		if (is_usable(&plink->conns[i]))
			return plink->conns[i].conn;
	best = least_loaded(plink, first, end);
	if (best != NULL && nas_conn_task_count(best) < grow_threshold)
		return best;
	if (plink->open_count == 0 || (plink->trial_count == 0 && link->conns < link->max_conns &&
				       clock_now() >= plink->grow_at)) {
		while (first < end && plink->conns[first].conn != NULL)
			first++;
		if (first < end)
			open_conn(plink, &plink->conns[first]);
		if (first < end && is_usable(&plink->conns[first]))
			return plink->conns[first].conn;
	}
	return best != NULL ? best : least_loaded(plink, 0, plink->conn_count);
}

static unsigned
conns_per_worker(const struct conn_pool *pool, unsigned connections)
{
	return connections == CONFIG_AUTO ? AUTO_CONNS_PER_LINK
					  : MAX(connections / pool->workers, 1);
}

/* There is room for any setting, because the shared_link may be reused with another. */
static struct pool_link *
add_plink(struct conn_pool *pool, struct shared_link *link)
{
	unsigned room = MAX(conns_per_worker(pool, CONFIG_MAX_CONNECTIONS), AUTO_CONNS_PER_LINK);
	struct pool_link *plink = must(calloc(1, sizeof(*plink) + room * sizeof(struct pool_conn)));

	if (link->index >= pool->plink_count)
		pool->plinks = must(
			reallocarray(pool->plinks, link->index + 1, sizeof(struct pool_link *)));
	while (pool->plink_count <= link->index)
		pool->plinks[pool->plink_count++] = NULL;
	plink->pool = pool;
	plink->link = link;
	plink->reset_generation = link->reset_generation;
	pool->plinks[link->index] = plink;
	return plink;
}

struct nas_conn *
conn_pool_get(struct conn_pool *pool, struct shared_link *link, enum io_class io_class)
{
	struct pool_link *plink = find_plink(pool, link);

	assert(!pool->stopped);
	if (plink == NULL)
		plink = add_plink(pool, link);
	if (plink->open_count == 0)
		plink->conn_count = conns_per_worker(pool, link->connections);
	return choose_conn(plink, io_class);
}

void
conn_pool_abandon_mutations(struct conn_pool *pool, const struct shared_link *link)
{
	struct pool_link *plink = find_plink(pool, link);

	for (unsigned i = 0; plink != NULL && i < plink->conn_count; i++)
		if (plink->conns[i].conn != NULL && nas_conn_has_mutation(plink->conns[i].conn))
			retire_conn(&plink->conns[i]);
}

static void
handle_call_timeout(const struct pool_conn *pconn, int64_t now)
{
	int64_t sent_at = nas_conn_waiting_since(pconn->conn);
	char server[ADDRESS_TEXT_SIZE];

	address_format(&nas_conn_endpoints(pconn->conn)->server, server);
	log_ratelimited("%s has left a call unanswered for %.0f s; retransmitting it", server,
			clock_seconds(now - sent_at));
	conn_health_double_timeout(&pconn->plink->retrans_timeout, sent_at, now);
}

/*
 * Handles a timeout on a connection that holds a mutation, with which the NAS may only be slow. If
 * the connection answers a ping, the retry goes on the same connection with the same XID, as on a
 * direct mount, so that the NAS's duplicate request cache recognizes it. Returns false if the
 * caller should retire the connection instead.
 */
static bool
keep_for_retry(struct pool_conn *pconn, int64_t now)
{
	const struct shared_link *link = pconn->plink->link;
	struct nas_conn *conn = pconn->conn;

	if (link->unresponsive || !nas_conn_has_mutation(conn))
		return false;
	if (now - pconn->ping_answered_at < link->timeout + SECOND) {
		handle_call_timeout(pconn, now);
		nas_conn_abandon_sent(conn);
	} else if (pconn->pinged_at == 0) {
		send_ping(pconn, now);
	}
	return pconn->pinged_at == 0 || now - pconn->pinged_at < link->timeout;
}

static void
handle_conn_status(struct pool_conn *pconn, enum conn_status status, int64_t now)
{
	struct pool_link *plink = pconn->plink;

	switch (status) {
	case CONN_OK:
		return;
	case CONN_NEEDS_PING:
		send_ping(pconn, now);
		return;
	case CONN_CONNECT_TIMEOUT:
		back_off(plink, LINK_ERROR_LOST, "a new connection timed out");
		break;
	case CONN_BLOCKED:
		back_off(plink, LINK_ERROR_FAULTY, "probes pass, but data does not; check its MTU");
		break;
	case CONN_CALL_TIMEOUT:
		if (keep_for_retry(pconn, now))
			return;
		handle_call_timeout(pconn, now);
		back_off(plink, LINK_ERROR_NONE, "");
		break;
	case CONN_DEAD:
		back_off(plink, LINK_ERROR_NONE, "");
		break;
	}
	retire_conn(pconn);
}

/* Adds what TCP has seen since the last check to the shared_link. */
static void
count_packets(struct pool_conn *pconn, const struct tcp_stats *tcp, int64_t now)
{
	struct shared_link *link = pconn->plink->link;

	link->segments += tcp->segments - pconn->counted.segments;
	link->losses += tcp->losses - pconn->counted.losses;
	if (tcp->packet_rx_at > link->packet_rx_at)
		link->packet_rx_at = tcp->packet_rx_at;
	/* The first reading has the handshake as progress, even if no data gets through. */
	if (pconn->counted.segments > 0 &&
	    conn_health_shows_congestion(&pconn->counted, tcp, link->timeout))
		link->congested_at = now;
	pconn->counted = *tcp;
	pconn->counted_at = now;
}

static void
check_conn(struct pool_conn *pconn, int64_t now)
{
	struct pool_link *plink = pconn->plink;
	struct nas_conn *conn = pconn->conn;
	int64_t active_at = nas_conn_active_at(conn), oldest = nas_conn_waiting_since(conn);
	int64_t call_timeout = conn_health_timeout(&plink->retrans_timeout, oldest, now);
	struct tcp_stats tcp;
	struct conn_health_inputs inputs;

	if (nas_conn_task_count(conn) == 0 && active_at < pconn->counted_at) {
		if (now - active_at >= (shared_link_is_limited(plink->link) ? LIMITED_IDLE_TIMEOUT
									    : IDLE_TIMEOUT) ||
		    pconn->tls_generation != plink->link->tls_generation)
			retire_conn(pconn);
		return;
	}
	tcp = nas_conn_tcp_stats(conn);
	count_packets(pconn, &tcp, now);
	if (nas_conn_task_count(conn) == 0)
		return;
	if (now - MAX(plink->link->probed_at, plink->link->last_rx_at) >= SILENCE_THRESHOLD)
		plink->silent_at = now;
	/*
	 * Show the monitor that this connection works. Its own calls may not do so in time, because
	 * the NAS's disks can have a long backlog after a freeze.
	 */
	if (plink->link->checking_conns && pconn->pinged_at == 0)
		send_ping(pconn, now);
	inputs = (struct conn_health_inputs){
		.link_is_healthy = plink->link->healthy,
		.link_is_congested = now - plink->link->congested_at < plink->link->timeout / 2,
		.connected = nas_conn_connected(conn) && !nas_conn_in_handshake(conn),
		.rx_idle = now - active_at,
		.retransmits = tcp.retransmits,
		.answered_elsewhere = nas_conn_has_cancelled_call(conn),
		.ping_age = pconn->pinged_at != 0 ? now - MAX(pconn->pinged_at, active_at) + 1 : 0,
		.call_age = oldest != 0 ? now - oldest : 0,
		.link_responsive_for = now - plink->silent_at,
	};
	/* An unanswered ping or TLS handshake proves nothing while probes are slow too. */
	if (!plink->link->prompt) {
		inputs.connected = nas_conn_connected(conn);
		inputs.answered_elsewhere = false;
		inputs.ping_age = 0;
	}
	handle_conn_status(pconn, conn_health_check(&inputs, plink->link->timeout, call_timeout),
			   now);
}

/* Closes idle connections but the first, to make room for other links and workers. */
static void
close_surplus(struct pool_link *plink)
{
	bool kept_one = false;

	for (unsigned i = 0; i < plink->conn_count; i++) {
		const struct nas_conn *conn = plink->conns[i].conn;

		if (conn != NULL && kept_one && nas_conn_task_count(conn) == 0)
			retire_conn(&plink->conns[i]);
		kept_one |= conn != NULL;
	}
}

static void
tick_link(struct pool_link *plink, bool check_due, int64_t now)
{
	unsigned generation = plink->link->reset_generation;
	bool acks_due =
		now - MAX(plink->link->last_rx_at, plink->link->packet_rx_at) >= ACK_CHECK_INTERVAL;

	for (unsigned i = 0; i < plink->conn_count; i++) {
		if (generation != plink->reset_generation)
			retire_conn(&plink->conns[i]);
		else if ((check_due || acks_due) && plink->conns[i].conn != NULL)
			check_conn(&plink->conns[i], now);
	}
	plink->reset_generation = generation;
	if (check_due && has_too_many(plink))
		close_surplus(plink);
}

void
conn_pool_tick(struct conn_pool *pool, int64_t now)
{
	bool check_due = now - pool->checked_at >= CHECK_INTERVAL;

	/* The router of each export calls this. */
	if (now == pool->ticked_at)
		return;
	pool->ticked_at = now;
	if (check_due)
		pool->checked_at = now;
	for (unsigned link = 0; link < pool->plink_count; link++)
		if (pool->plinks[link] != NULL)
			tick_link(pool->plinks[link], check_due, now);
}
