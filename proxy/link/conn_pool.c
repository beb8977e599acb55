#include "proxy/link/conn_pool.h"

#include <stdlib.h>
#include <sys/param.h>

#include "proxy/lib/clock.h"
#include "proxy/lib/escape.h"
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

/* Linux's nfsd closes a connection after six idle minutes, and that could race with a new call. */
#define IDLE_TIMEOUT (4 * MINUTE)

/* This limits how often check_conn() reads TCP_INFO for each connection. */
#define CHECK_INTERVAL (100 * MILLISECOND)

/* A link is silent after this long. It spans several probes, so one lost packet is harmless. */
#define SILENCE_THRESHOLD (2 * SECOND)

/* The state for one connection, which is reused when the connection is reopened. */
struct pool_conn {
	struct pool_link *plink;
	struct nas_conn *conn; /* NULL while closed */
	struct rpc_task ping;
	int64_t ping_answered_at;
	int64_t pinged_at;         /* 0 while no ping is in flight */
	uint32_t segments, losses; /* the TCP counts already added to struct link */
	int64_t counted_at;
	unsigned tls_generation; /* the link's value when `conn` was opened */
};

/* This worker's connections to one link. */
struct pool_link {
	struct conn_pool *pool;
	struct link *link;
	unsigned reset_generation;
	int64_t ready_at, backoff;
	int64_t silent_at; /* when it last held calls while the link was silent */
	struct pool_conn conns[];
};

struct conn_pool {
	struct event_base *base;
	struct linkset *links;
	unsigned conns_per_link;
	unsigned grow_threshold;
	int64_t checked_at;
	struct retrans_timeout retrans_timeout;
	struct call ping;
	struct pool_link *plinks[CONFIG_MAX_LINKS];
};

struct conn_pool *
conn_pool_new(struct event_base *base, struct linkset *links, const struct config_export *config,
	      unsigned workers)
{
	struct conn_pool *pool = NEW(struct conn_pool);
	bool automatic = config->connections == CONFIG_AUTO;

	pool->base = base;
	pool->links = links;
	pool->conns_per_link =
		automatic ? AUTO_CONNS_PER_LINK : MAX(config->connections / workers, 1);
	pool->grow_threshold = automatic ? AUTO_GROW_THRESHOLD : 1;
	pool->ping.proc = &procs[NFS3_NULL];
	credential_init_root(&pool->ping.caller);
	return pool;
}

static void
retire_conn(struct pool_conn *pconn)
{
	struct nas_conn *conn = pconn->conn;

	pconn->conn = NULL;
	if (conn != NULL)
		nas_conn_retire(conn);
}

/* Starts or doubles the link's backoff. LINK_ERROR_NONE reports nothing to the monitor. */
static void
back_off(struct pool_link *plink, enum link_error error, const char *reason)
{
	int64_t now = clock_now();

	if (now - plink->ready_at > 2 * MAX_BACKOFF)
		plink->backoff = 0;
	if (now >= plink->ready_at) {
		plink->backoff = MIN(MAX(2 * plink->backoff, MIN_BACKOFF), MAX_BACKOFF);
		plink->ready_at = now + plink->backoff;
	}
	link_report_error(plink->link, error, reason);
}

void
conn_pool_free(struct conn_pool *pool)
{
	for (unsigned link = 0; link < CONFIG_MAX_LINKS; link++)
		for (unsigned i = 0; pool->plinks[link] != NULL && i < pool->conns_per_link; i++)
			if (pool->plinks[link]->conns[i].conn != NULL)
				nas_conn_close(pool->plinks[link]->conns[i].conn);
	for (unsigned link = 0; link < CONFIG_MAX_LINKS; link++)
		free(pool->plinks[link]);
	free(pool);
}

bool
conn_pool_ready(const struct conn_pool *pool, unsigned link, int64_t now)
{
	const struct pool_link *plink = pool->plinks[link];

	return plink == NULL ||
	       (now >= plink->ready_at && plink->reset_generation == plink->link->reset_generation);
}

static void
on_conn_error(void *context, struct nas_conn *conn, const char *reason)
{
	struct pool_conn *pconn = context;

	pconn->conn = NULL;
	/*
	 * A NAS may close an idle connection at any time, so that is no error. A TLS refusal is
	 * reported as a lost connection, and the prober then confirms it.
	 */
	if (nas_conn_task_count(conn) > 0)
		back_off(pconn->plink, LINK_ERROR_LOST, reason);
}

/* Returns the open connection in [first, end) that holds the fewest calls, or NULL. */
static struct nas_conn *
least_loaded(const struct pool_link *plink, unsigned first, unsigned end)
{
	struct nas_conn *best = NULL;

	for (unsigned i = first; i < end; i++) {
		struct nas_conn *conn = plink->conns[i].conn;

		if (conn != NULL &&
		    (best == NULL || nas_conn_task_count(conn) < nas_conn_task_count(best)))
			best = conn;
	}
	return best;
}

static bool
open_conn(struct pool_link *plink, struct pool_conn *pconn, struct errmsg *errmsg)
{
	struct nas_conn_owner owner = { on_conn_error, pconn, &plink->link->last_rx_at };
	struct endpoints endpoints = link_endpoints(plink->link);
	struct tls_peer tls = link_tls(plink->link);

	/* Do not reset `ping`: the previous connection may not have completed that task yet. */
	pconn->plink = plink;
	pconn->segments = pconn->losses = 0;
	pconn->tls_generation = plink->link->tls_generation;
	pconn->conn = nas_conn_open(plink->pool->base, &endpoints, owner, errmsg);
	if (pconn->conn != NULL && tls.context != NULL)
		nas_conn_enable_tls(pconn->conn, &tls);
	return pconn->conn != NULL;
}

static struct nas_conn *
choose_conn(struct pool_link *plink, enum io_class io_class, struct errmsg *errmsg)
{
	struct conn_pool *pool = plink->pool;
	bool bulk = (io_class == IO_CLASS_READ || io_class == IO_CLASS_WRITE) &&
		    pool->conns_per_link > 1;
	unsigned first = bulk ? 1 : 0, end = bulk ? pool->conns_per_link : 1;
	struct nas_conn *best = least_loaded(plink, first, end);

	if (best != NULL && nas_conn_task_count(best) < pool->grow_threshold)
		return best;
	/*
	 * While file descriptors are short, use the first open connection for everything. The
	 * others then become idle, and release_descriptors() closes them.
	 */
	for (unsigned i = 0; i < pool->conns_per_link && fd_shortage_is_recent(); i++)
		if (plink->conns[i].conn != NULL)
			return plink->conns[i].conn;
	for (struct pool_conn *pconn = plink->conns + first; pconn < plink->conns + end; pconn++)
		if (pconn->conn == NULL)
			return open_conn(plink, pconn, errmsg)
				       ? pconn->conn
				       : least_loaded(plink, 0, pool->conns_per_link);
	return best;
}

struct nas_conn *
conn_pool_get(struct conn_pool *pool, unsigned link, enum io_class io_class)
{
	struct pool_link *plink = pool->plinks[link];
	struct errmsg errmsg;
	struct nas_conn *conn;

	if (plink == NULL) {
		size_t size = sizeof(*plink) + pool->conns_per_link * sizeof(struct pool_conn);

		plink = pool->plinks[link] = must(calloc(1, size));
		plink->pool = pool;
		plink->link = pool->links->links[link];
		plink->reset_generation = plink->link->reset_generation;
	}
	conn = choose_conn(plink, io_class, &errmsg);
	/* A shortage of file descriptors is not the link's fault, so do not take the link down. */
	if (conn == NULL)
		back_off(plink, fd_shortage_is_recent() ? LINK_ERROR_NONE : LINK_ERROR_FAILED,
			 errmsg.text);
	return conn;
}

void
conn_pool_abandon_mutations(struct conn_pool *pool, unsigned link)
{
	for (unsigned i = 0; pool->plinks[link] != NULL && i < pool->conns_per_link; i++) {
		struct pool_conn *pconn = &pool->plinks[link]->conns[i];

		if (pconn->conn != NULL && nas_conn_has_mutation(pconn->conn))
			retire_conn(pconn);
	}
}

static void
on_ping_done(struct rpc_task *task, enum request_outcome outcome, struct reply *reply)
{
	struct pool_conn *pconn = CONTAINER_OF(task, struct pool_conn, ping);

	pconn->pinged_at = 0;
	if (outcome == OUTCOME_REPLIED)
		pconn->ping_answered_at = clock_now();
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

static void
handle_call_timeout(const struct pool_conn *pconn, int64_t now)
{
	struct conn_pool *pool = pconn->plink->pool;
	int64_t sent_at = nas_conn_waiting_since(pconn->conn);
	char server[ADDRESS_TEXT_SIZE];

	address_format(&nas_conn_endpoints(pconn->conn)->server, server);
	log_ratelimited("%s: %s has left a call unanswered for %.0f s; retransmitting it",
			ESCAPED(pool->links->export_name), server, clock_seconds(now - sent_at));
	conn_health_double_timeout(&pool->retrans_timeout, sent_at, now);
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
	struct conn_pool *pool = pconn->plink->pool;
	struct nas_conn *conn = pconn->conn;

	if (pconn->plink->link->unresponsive_since != 0 || !nas_conn_has_mutation(conn))
		return false;
	if (now - pconn->ping_answered_at < pool->links->timeout + SECOND) {
		handle_call_timeout(pconn, now);
		nas_conn_abandon_sent(conn);
	} else if (pconn->pinged_at == 0) {
		send_ping(pconn, now);
	}
	return pconn->pinged_at == 0 || now - pconn->pinged_at < pool->links->timeout;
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

/* Adds the connection's new segments and losses to the link's totals, for health_sample_loss(). */
static void
count_packets(struct pool_conn *pconn, const struct tcp_stats *tcp, int64_t now)
{
	struct link *link = pconn->plink->link;

	link->segments += tcp->segments - pconn->segments;
	link->losses += tcp->losses - pconn->losses;
	pconn->segments = tcp->segments;
	pconn->losses = tcp->losses;
	pconn->counted_at = now;
}

static void
check_conn(struct pool_conn *pconn, int64_t now)
{
	struct pool_link *plink = pconn->plink;
	struct conn_pool *pool = plink->pool;
	struct nas_conn *conn = pconn->conn;
	int64_t active_at = nas_conn_active_at(conn), oldest = nas_conn_waiting_since(conn);
	int64_t call_timeout = conn_health_timeout(&pool->retrans_timeout, oldest, now);
	struct tcp_stats tcp;
	struct conn_health_inputs inputs;

	if (nas_conn_task_count(conn) == 0 && active_at < pconn->counted_at) {
		if (now - active_at >= IDLE_TIMEOUT ||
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
		.link_is_healthy = plink->link->use == LINK_USE_NORMAL,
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
	handle_conn_status(pconn, conn_health_check(&inputs, pool->links->timeout, call_timeout),
			   now);
}

/* Closes idle connections but the first, to free descriptors for other links and workers. */
static void
release_descriptors(struct pool_link *plink)
{
	bool kept_one = false;

	for (unsigned i = 0; i < plink->pool->conns_per_link; i++) {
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

	for (unsigned i = 0; i < plink->pool->conns_per_link; i++) {
		if (generation != plink->reset_generation)
			retire_conn(&plink->conns[i]);
		else if (check_due && plink->conns[i].conn != NULL)
			check_conn(&plink->conns[i], now);
	}
	plink->reset_generation = generation;
	if (check_due && fd_shortage_is_recent())
		release_descriptors(plink);
}

void
conn_pool_tick(struct conn_pool *pool, int64_t now)
{
	bool check_due = now - pool->checked_at >= CHECK_INTERVAL;

	if (check_due)
		pool->checked_at = now;
	for (unsigned link = 0, count = pool->links->count; link < count; link++)
		if (pool->plinks[link] != NULL)
			tick_link(pool->plinks[link], check_due, now);
}
