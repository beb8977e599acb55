/*
 * The part of a link that belongs to its addresses and not to an export: what the workers need to
 * connect, and what they report about their connections. All exports that reach a server address
 * with the same settings have one shared_link, which link_monitor.h manages. Any thread may call
 * these functions.
 *
 * A shared_link is never moved or freed while the daemon runs, but an unused one can be given other
 * addresses. Its lock is a leaf. Times are from clock_now().
 */
#ifndef PROXY_LINK_SHARED_LINK_H
#define PROXY_LINK_SHARED_LINK_H

#include <pthread.h>
#include <stdatomic.h>

#include "proxy/link/conn_limit.h"
#include "proxy/link/connect.h"
#include "proxy/tls/tls_peer.h"

/* What a worker can report to the link monitor, from least to most severe. */
enum link_error {
	LINK_ERROR_NONE,
	LINK_ERROR_CLOSED, /* the NAS closed or refused a connection, perhaps as it has too many */
	LINK_ERROR_LOST,   /* a connection broke, but a new one may work */
	LINK_ERROR_FAULTY, /* probes pass, but calls do not */
	LINK_ERROR_FAILED, /* no connection can be made */
};

struct link_report {
	enum link_error error;
	struct errmsg reason;
	int64_t opened_at; /* for LINK_ERROR_CLOSED: when the newest such connection was opened */
};

struct shared_link {
	unsigned index; /* among all shared links; constant */

	/* The link monitor sets these fields. */
	_Atomic unsigned connections;      /* the setting of that name */
	_Atomic int64_t timeout;           /* link_timeout */
	_Atomic unsigned max_conns;        /* see conn_limit.h */
	atomic_bool healthy;               /* it is in LINK_USE_NORMAL */
	atomic_bool unresponsive;          /* see health_is_unresponsive() */
	atomic_bool prompt;                /* probes are answered within link_timeout / 8 */
	atomic_bool checking_conns;        /* the workers are to ping their busy connections */
	_Atomic int64_t probed_at;         /* when a probe was last answered */
	_Atomic unsigned reset_generation; /* a change makes the workers reset all connections */
	_Atomic unsigned tls_generation;   /* a change makes the workers close idle connections */

	/* The workers set these fields. */
	_Atomic unsigned conns; /* the open connections of all workers */
	_Atomic int64_t last_rx_at;
	_Atomic int64_t packet_rx_at;      /* like `last_rx_at`, but an ACK counts too */
	_Atomic int64_t congested_at;      /* see conn_health_shows_congestion() */
	_Atomic uint64_t segments, losses; /* from TCP, over all connections */
	atomic_bool has_report;

	unsigned fence_conns; /* those of the fence checkers; only for the main thread */

	pthread_mutex_t lock; /* protects the fields below */
	struct endpoints endpoints;
	struct tls_peer tls; /* holds a reference to its context */
	struct link_report report;
};

/* Returns whether the server keeps closing connections, and therefore gets fewer. */
static inline bool
shared_link_is_limited(const struct shared_link *link)
{
	return link->max_conns != CONNS_UNLIMITED;
}

void shared_link_init(struct shared_link *link, unsigned index);
void shared_link_clear(struct shared_link *link);

void shared_link_set_endpoints(struct shared_link *link, const struct endpoints *endpoints);
struct endpoints shared_link_endpoints(struct shared_link *link);

/*
 * Sets the TLS settings for new connections, and increments `tls_generation`. The workers must be
 * paused, or the link unused, because the result of shared_link_tls() only borrows the context.
 */
void shared_link_set_tls(struct shared_link *link, const struct tls_peer *tls);
struct tls_peer shared_link_tls(struct shared_link *link);

/* These leave an error for the monitor's next tick, unless a more severe one is waiting. */
void shared_link_report_error(struct shared_link *link, enum link_error error, const char *reason);
void shared_link_report_closed(struct shared_link *link, int64_t opened_at, const char *reason);

/* Moves the waiting error to `report`. Returns false if there is none. */
bool shared_link_take_report(struct shared_link *link, struct link_report *report);

#endif
