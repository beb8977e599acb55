/* The side that faces the kernel: what one worker has of it. Only that worker's thread. */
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

/* What the fronts of all workers share. */
struct service {
	const struct config *config;
	struct export *exports; /* with room for the most that a config can have */
	struct mem_budget budget;
	struct drc *drc;
	struct journal *journal;
	struct meta *meta;
	struct blocks *blocks;
	struct cluster *cluster; /* or NULL */
	struct tracer *tracer;
	struct limits *limits;
	struct mount_server *mount_server;
	struct call_stats stats;
};

/* A worker's way into one export. */
struct front_export {
	struct export *export;
	struct stage *stages;
	struct mem_share share;
	struct admit_queue admit_queue;

	/* For resolve.c. */
	unsigned mountd_conns;
	struct reply export_list; /* the NAS's last; it may be empty */
	int64_t export_list_at;
};

TAILQ_HEAD(client_conn_list, client_conn);

struct front {
	struct service *service;
	struct event_base *base;
	struct front_export *exports;
	struct worker_stats *stats;
	struct trace_ring *trace_ring;

	struct client_conn_list conns;        /* oldest first */
	struct client_conn_list paused_conns; /* waiting for room, in turn */
	struct event *resume_event;
	_Atomic unsigned trusted_conns; /* counted up by the listener, from the main thread */

	TAILQ_HEAD(, path_walk)
	waiting_walks; /* held until their export has a root, or after a JUKEBOX */
	unsigned walk_count;
	TAILQ_HEAD(, mount_task) mount_tasks; /* oldest first */
	unsigned mount_task_count;
	TAILQ_HEAD(, drc_waiter) drc_waiters; /* copies of mutations that have no reply yet */
	unsigned drc_waiter_count;
	TAILQ_HEAD(, delayed_reply) delayed_replies; /* JUKEBOX replies that are held back */
	unsigned delayed_reply_count;
	unsigned pending_calls;         /* not answered yet */
	unsigned background_calls;      /* likewise, of the daemon's own, for which no stop waits */
	struct client_call *spare_call; /* or NULL; a hit is over before the next call begins */
	struct contention contention;   /* noted only while there are limits */
	struct rpc_header_cache last_header;
	bool draining;

	struct event *tick_timer;
	uint64_t calls_read; /* since the last tick */
	bool idle;
	_Atomic int64_t ticked_at; /* for the main thread, to see that the loop turns */
};

/* The gates' stages are the caller's to set and the front's to destroy. */
void front_init(struct front *front, struct service *service, struct event_base *base);
void front_clear(struct front *front);

/* Has the stages tick often for as long as there is work. */
void front_wake(struct front *front);

/* Reads no more calls, and ends the event loop once all are answered. */
void front_drain(struct front *front);

#endif
