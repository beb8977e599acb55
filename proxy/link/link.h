/*
 * What all threads share of an export's links. The monitor, on the main thread, says how each may
 * be used; the workers count what they send and report what goes wrong.
 */
#ifndef PROXY_LINK_LINK_H
#define PROXY_LINK_LINK_H

#include <pthread.h>
#include <stdatomic.h>

#include "proxy/config/config.h"
#include "proxy/lib/histogram.h"
#include "proxy/link/connect.h"
#include "proxy/link/health.h"
#include "proxy/link/meter.h"
#include "proxy/tls/tls_peer.h"

enum link_error {
	LINK_ERROR_NONE,
	LINK_ERROR_LOST,   /* a connection broke, and another may well work */
	LINK_ERROR_FAULTY, /* probes pass, and calls do not */
	LINK_ERROR_FAILED, /* no connection can be made */
};

/* A lane's meter, for reading without the lock. */
struct link_gauge {
	_Atomic uint64_t outstanding;
	_Atomic double rate;
	_Atomic int64_t measured_at;
};

struct link {
	/* Set by the monitor. */
	_Atomic(enum link_use) use;
	_Atomic uint32_t max_in_flight; /* see struct health */
	_Atomic uint32_t node;
	atomic_bool prompt;                 /* the NAS answers its probes without delay */
	atomic_bool checking_conns;         /* its connections are to show life */
	_Atomic int64_t unresponsive_since; /* 0 unless it is silent, down or rejected */
	_Atomic int64_t recovered_at;       /* when it last stopped being that */
	_Atomic int64_t probed_at;          /* when NFS last answered one of its probes */
	_Atomic int64_t prompt_probe_at;    /* when the last that had a prompt answer was sent */
	_Atomic int64_t min_rtt;            /* of its probes, lately */
	_Atomic unsigned reset_generation;  /* when it changes, all connections are to be reset */
	_Atomic unsigned tls_generation;    /* when it changes, idle connections are to be closed */
	_Atomic int64_t checked_at;         /* when the check that let it carry calls began */
	_Atomic uint16_t mount_port;        /* as rpcbind last gave it; or 0 */
	atomic_bool mount_refused;          /* the NAS did not let that check mount the export */

	/* Set by the workers. */
	atomic_bool root_suspect; /* a reply suggests that the export has changed or gone */
	_Atomic int64_t last_rx_at;
	_Atomic unsigned in_flight;
	_Atomic uint64_t calls, errors, bytes_read, bytes_written;
	_Atomic uint64_t segments, losses; /* TCP's */
	struct link_gauge gauges[IO_CLASS_COUNT];
	_Atomic(enum link_error) error;

	pthread_mutex_t lock; /* over the rest */
	struct endpoints endpoints;
	struct tls_peer tls; /* its context is the linkset's */
	const struct config_server *server;
	union address address; /* which is known before the endpoints are */
	struct meter meters[IO_CLASS_COUNT];
	struct histogram latency; /* which may be read without the lock */
	struct errmsg errmsg;
};

struct linkset {
	_Atomic unsigned count;      /* only grows; a link that is retired has LINK_USE_NONE */
	_Atomic unsigned generation; /* grows when a link comes to lead elsewhere */
	_Atomic int64_t timeout;     /* link_timeout */
	_Atomic int64_t up_since;    /* since when some link has been up; 0 while none is */
	_Atomic int64_t check_after; /* links that were checked earlier are checked again */
	SSL_CTX *tls;                /* or NULL; it changes only while the workers pause */
	const char *export_name;     /* for the log; it changes only while the workers pause */
	struct link *links[CONFIG_MAX_LINKS];
};

/* Main thread. Returns the new link's index. */
unsigned linkset_add(struct linkset *set);
void linkset_clear(struct linkset *set);

/* Main thread. Forgets the counts and speeds of an idle link. */
void link_reset_stats(struct link *link);

/* Main thread. */
void linkset_assign(struct linkset *set, unsigned index, uint32_t node,
		    const struct config_server *server, const union address *address);
const struct config_server *link_server(struct link *link, union address *address);

/* Returns a link to the server of `endpoints`, from its local address if one is; or NULL. */
struct link *linkset_find(const struct linkset *set, const struct endpoints *endpoints);

/* Returns the address of one of the node's links. */
union address linkset_address_of_node(const struct linkset *set, uint32_t node);

void link_set_endpoints(struct link *link, const struct endpoints *endpoints);
struct endpoints link_endpoints(struct link *link);

void link_set_tls(struct link *link, const struct tls_peer *tls);
struct tls_peer link_tls(struct link *link);

void link_begin_call(struct link *link, struct call_cost cost, int64_t now);
void link_end_call(struct link *link, struct call_cost cost, bool answered, int64_t begun_at,
		   int64_t now);

void link_report_error(struct link *link, enum link_error error, const char *reason);

/* Returns the worst that was reported since the last time. */
enum link_error link_take_error(struct link *link, struct errmsg *errmsg);

#endif
