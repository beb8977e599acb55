/* The side that faces the kernel: what one worker has of it. Only that worker's thread. */
#ifndef PROXY_FRONT_FRONT_H
#define PROXY_FRONT_FRONT_H

#include <event2/event.h>

#include "proxy/base/request.h"
#include "proxy/front/budget.h"
#include "proxy/front/duplicates.h"
#include "proxy/front/expiry.h"
#include "proxy/front/mount_list.h"
#include "proxy/front/wait_queue.h"
#include "proxy/limits/company.h"
#include "proxy/metrics/figures.h"
#include "proxy/router/journal.h"
#include "proxy/state/export.h"

/* What the fronts of all workers share. */
struct service {
	const struct config *config;
	struct export *exports; /* with room for the most that a config can have */
	struct budget budget;
	struct duplicates *duplicates;
	struct journal *journal;
	struct expiry expiry;
	struct meta *meta;
	struct blocks *blocks;
	struct cluster *cluster; /* or NULL */
	struct tracer *tracer;
	struct limits *limits;
	struct mount_list mounts;
	struct figures figures;
};

/* A worker's way into one export. */
struct gate {
	struct export *export;
	struct stage *stages;
	struct share share;
	struct wait_queue waiting;

	/* For resolve.c. */
	unsigned mountd_connections;
	struct reply export_list; /* the NAS's last; it may be empty */
	int64_t export_list_at;
};

TAILQ_HEAD(client_queue, client);

struct front {
	struct service *service;
	struct event_base *base;
	struct gate *gates;
	struct sheet *sheet;
	struct tap *tap;

	struct client_queue clients; /* oldest first */
	struct client_queue paused;  /* waiting for room, in turn */
	struct event *resume;
	_Atomic unsigned trusted_clients; /* counted up by the listener, from the main thread */

	TAILQ_HEAD(, walk) walks; /* held until their export has a root, or after a JUKEBOX */
	unsigned walk_count;
	TAILQ_HEAD(, resolution) resolutions; /* oldest first */
	unsigned resolution_count;
	TAILQ_HEAD(, echo) echoes; /* copies of mutations that have no reply yet */
	unsigned echo_count;
	TAILQ_HEAD(, deferral) deferrals; /* JUKEBOX replies that are held back */
	unsigned deferral_count;
	unsigned calls;            /* not answered yet */
	unsigned errands;          /* likewise, of the daemon's own, for which no stop waits */
	struct client_call *spare; /* or NULL; a hit is over before the next call begins */
	struct company users;      /* noted only while there are limits */
	struct rpc_memo memo;
	bool draining;

	struct event *tick;
	uint64_t calls_read; /* since the last tick */
	bool dozing;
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
