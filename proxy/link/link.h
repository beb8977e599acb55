/*
 * The state of an export's links that all threads share. A link is a pair of a local address and a
 * server address. The export's monitor, on the main thread, publishes how the export may use each
 * link, and the workers count its calls. The connections belong to the shared_link, which other
 * exports use too. Any thread may call these functions unless a comment says otherwise.
 *
 * link->lock is a leaf: no other lock is taken while it is held. Times are from clock_now().
 */
#ifndef PROXY_LINK_LINK_H
#define PROXY_LINK_LINK_H

#include <pthread.h>
#include <stdatomic.h>

#include "proxy/config/config.h"
#include "proxy/lib/histogram.h"
#include "proxy/link/health.h"
#include "proxy/link/meter.h"
#include "proxy/link/shared_link.h"

/* A copy of one struct meter, which the router reads without the lock. */
struct link_gauge {
	_Atomic uint64_t outstanding;
	_Atomic double rate, throughput, idle_latency;
	_Atomic int64_t measured_at, steady_since;
};

struct link {
	/* The monitor sets these fields. */
	struct shared_link *_Atomic shared;
	_Atomic(enum link_use) use;
	_Atomic uint32_t max_in_flight; /* see struct health */
	_Atomic uint32_t node;
	atomic_bool prompt;                 /* probes are answered within link_timeout / 8 */
	_Atomic int64_t unresponsive_since; /* when health_is_unresponsive() became true, or 0 */
	_Atomic int64_t recovered_at;       /* when it last became false */
	_Atomic int64_t prompt_probe_at;    /* when the last promptly answered probe was sent */
	_Atomic int64_t min_rtt;            /* the recent minimum round trip of probes */
	_Atomic int64_t checked_at;         /* when the export check that admitted the link began */
	_Atomic uint16_t mount_port; /* the latest port from rpcbind, or 0; mountd.c sets it too */
	atomic_bool mount_refused;   /* the NAS refused MNT in that check */

	/* The workers set these fields. */
	atomic_bool root_suspect; /* a reply suggests that the export has changed or is gone */
	_Atomic unsigned in_flight;
	_Atomic uint64_t calls, errors, bytes_read, bytes_written;
	struct link_gauge gauges[IO_CLASS_COUNT];
	_Atomic double unloaded_latency; /* seconds for a small call with no large READ beside it */

	pthread_mutex_t lock; /* protects the fields below */
	const struct config_server *server;
	union address address; /* the server's */
	struct meter meters[IO_CLASS_COUNT];
	struct histogram latency; /* may be read without the lock */
};

/* All links of one export. A struct link is never moved or freed while the daemon runs. */
struct linkset {
	_Atomic unsigned count;      /* only grows; a removed link has LINK_USE_NONE */
	_Atomic unsigned generation; /* incremented by linkset_assign() */
	_Atomic int64_t timeout;     /* the export's link_timeout */
	_Atomic int64_t up_since;    /* since when at least one link has been up, or 0 */
	_Atomic int64_t check_after; /* the monitor repeats export checks older than this */
	SSL_CTX *tls;                /* or NULL; changes only while the workers pause */
	const char *export_name;     /* for the log; changes only while the workers pause */
	struct link *links[CONFIG_MAX_LINKS];
};

/* Appends a link and returns its index. Only the main thread may add or clear. */
unsigned linkset_add(struct linkset *set);
void linkset_clear(struct linkset *set);

/* Zeroes the counters and rates of an idle link before it is reused. Call it on the main thread. */
void link_reset_stats(struct link *link);

/* Sets a link's node and server on the main thread. `server` is NULL for a removed link. */
void linkset_assign(struct linkset *set, unsigned index, uint32_t node,
		    const struct config_server *server, const union address *address);

/* Returns the link's server, or NULL if the link has been removed, and stores its address. */
const struct config_server *link_server(struct link *link, union address *address);

/* Returns a link to endpoints->server, preferably from endpoints->local, or NULL. */
struct link *linkset_find(const struct linkset *set, const struct endpoints *endpoints);

/* Returns the server address of one of the node's links. */
union address linkset_address_of_node(const struct linkset *set, uint32_t node);

/* Returns the link's addresses, with the server's NFS port once that is known. */
struct endpoints link_endpoints(struct link *link);

/* These two bracket every call. Only an answered call counts toward the rate and the latency. */
void link_begin_call(struct link *link, struct call_cost cost, int64_t now);
void link_end_call(struct link *link, struct call_cost cost, bool answered, int64_t begun_at,
		   int64_t now);

#endif
