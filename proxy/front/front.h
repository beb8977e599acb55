/*
 * The front is the NFS and MOUNT server that the kernel's client talks to. Each worker has one
 * struct front, with its connections and its chain of stages for each export. Only that worker's
 * thread may use it, except for the atomic fields.
 *
 * A call goes from client_conn.c through dispatch.c to nfs_server.c, which submits it to the
 * stages.
 */
#ifndef PROXY_FRONT_FRONT_H
#define PROXY_FRONT_FRONT_H

#include <event2/event.h>

#include "proxy/core/call_stats.h"
#include "proxy/core/contention.h"
#include "proxy/core/mem_budget.h"
#include "proxy/core/request.h"
#include "proxy/export/export.h"
#include "proxy/front/admit_queue.h"
#include "proxy/front/drc.h"
#include "proxy/writes/journal.h"

/* The fronts of all workers share these. */
struct front_shared {
	const struct active_config *active;
	struct mem_budget *budget;
	struct call_stats *stats;
	struct drc *drc;
	struct journal *journal;
	struct meta *meta; /* to record where mounted directories lie */
	struct mount_server *mount_server;
};

/* This is one worker's state for one export. */
struct front_export {
	struct export *export;
	struct stage *stages;
	struct mem_share share;
	struct admit_queue admit_queue;

	/* These are for mount_task.c and mount_resolve.c. */
	unsigned mountd_conns;
	struct export_index nas_exports; /* from the NAS's latest reply to EXPORT; may be empty */
	int64_t listed_at;               /* when that call was sent, or when it failed; or 0 */
	bool listing, listing_failed;
};

TAILQ_HEAD(client_conn_list, client_conn);

struct front {
	struct front_shared shared;
	struct event_base *base;
	struct front_export *exports;
	struct worker_stats *stats;
	struct trace_ring *trace_ring;

	struct client_conn_list conns;        /* oldest first */
	struct client_conn_list paused_conns; /* waiting for memory, in turn */
	struct event *resume_event;
	_Atomic unsigned trusted_conns; /* the main thread increments it when it accepts one */

	TAILQ_HEAD(, path_walk) waiting_walks; /* for the root handle, or after JUKEBOX */
	unsigned walk_count;
	TAILQ_HEAD(, mount_task) mount_tasks; /* oldest first */
	unsigned mount_task_count;
	TAILQ_HEAD(, drc_waiter) drc_waiters; /* retransmissions that wait for a reply */
	unsigned drc_waiter_count;
	TAILQ_HEAD(, delayed_reply) delayed_replies; /* see delayed_reply.h */
	unsigned delayed_reply_count;

	unsigned pending_calls;    /* submitted and not completed; a drain waits for these */
	unsigned background_calls; /* the daemon's own calls, for which a drain does not wait */
	struct client_call *spare_call; /* or NULL; reused, so that a cache hit allocates no call */
	struct contention contention;   /* among users; updated only if there is a [limit] */
	struct rpc_header_cache last_header;
	bool draining;

	/*
	 * The clock is read when input arrives and when a call completes. The next call of that
	 * input is admitted at that time, so that a cache hit needs only one reading.
	 */
	int64_t now;

	struct event *tick_timer;
	uint64_t calls_read; /* since the last tick */
	bool idle;
	_Atomic int64_t ticked_at; /* tells the main thread that the event loop is running */
};

/* The caller then sets exports[i].stages for each export. front_clear() destroys them. */
void front_init(struct front *front, const struct front_shared *shared, struct event_base *base);
void front_clear(struct front *front);

/* Switches to the fast tick, which lasts for as long as there is work. */
void front_wake(struct front *front);

/* Stops reading calls, and ends the event loop once all calls have been answered. */
void front_drain(struct front *front);

#endif
