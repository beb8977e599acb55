/*
 * Decides when each call may go to the NAS, and which are better refused than held. There is one
 * for all workers and exports, under the lock of proxy/limits/limits.c. Pure.
 */
#ifndef PROXY_LIMITS_SCHEDULER_H
#define PROXY_LIMITS_SCHEDULER_H

#include <sys/queue.h>

#include "proxy/lib/clock.h"
#include "proxy/limits/classifier.h"
#include "proxy/link/meter.h"

/* How long a JUKEBOX may be held back: half of Linux's usual timeout. */
#define SCHEDULER_MAX_JUKEBOX_DELAY (30 * SECOND)

/* A call, from when it comes until it has its reply. */
struct sched_call {
	const struct credential *caller;
	size_t export_index;
	struct call_cost cost;
	uint32_t data_bytes;      /* bytes that it writes or asks for */
	uint32_t refusable_bytes; /* that refusing it would free; 0 if it must not be refused */
	bool contended;           /* other users would suffer if the front stopped reading */
	bool front_retries;       /* if it is refused, so that the client sees no JUKEBOX */

	/* The schedule's. */
	TAILQ_ENTRY(sched_call) entry;
	struct sched_queue *queue; /* while it waits */
	bool in_window;            /* it counts against a window */
	int64_t since;             /* when it came, and later when it went */
};

/* What keeps a lane of an export busy. It is full once both are in flight; with 0 calls, never. */
struct sched_window {
	unsigned calls;
	uint64_t bytes;
};

/* A call counts under every limit that it matches. */
struct limit_stats {
	const char *name;
	uint64_t rate, iops;
	unsigned weight;
	uint64_t calls, bytes, waiting, jukeboxes;
	double delayed; /* seconds, summed over calls */
};

struct scheduler;

struct scheduler *scheduler_new(void);
void scheduler_free(struct scheduler *scheduler);

/* Must come first. Calls that wait are classed anew, and a limit's counts go with its name. */
void scheduler_configure(struct scheduler *scheduler, const struct config *config);

void scheduler_set_window(struct scheduler *scheduler, size_t export_index, enum io_class io_class,
			  struct sched_window window);

void scheduler_add(struct scheduler *scheduler, struct sched_call *call, int64_t now);

/* Returns a call that goes now, or NULL. scheduler_complete() must follow. */
struct sched_call *scheduler_next(struct scheduler *scheduler, int64_t now);
void scheduler_complete(struct scheduler *scheduler, struct sched_call *call, uint32_t bytes_moved);

/* Lets a call that waits go out of turn, as a debt on its ceilings. scheduler_complete() must
 * follow. */
void scheduler_dispatch(struct scheduler *scheduler, struct sched_call *call, int64_t now);

/* Takes back a call that waits. */
void scheduler_cancel(struct scheduler *scheduler, struct sched_call *call);

/*
 * For a call that has just come and has to wait, where all queues together have `room` bytes. If it
 * is to get JUKEBOX, this takes it back, and says how long that reply should be held.
 */
bool scheduler_try_refuse(struct scheduler *scheduler, struct sched_call *call, uint64_t max_bytes,
			  int64_t now, int64_t *jukebox_delay);

/*
 * The most bytes a second that the ceilings on this user and its groups let through, in calls of
 * that size, or CONFIG_UNLIMITED. It reads only what scheduler_configure() has set.
 */
uint64_t scheduler_max_rate(const struct scheduler *scheduler, const struct credential *caller,
			    uint32_t call_size);

/* NULL past the last. */
const struct limit_stats *scheduler_stats(const struct scheduler *scheduler, size_t index);

#endif
