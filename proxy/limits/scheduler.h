/*
 * Decides when each call may go to the NAS, and which calls to refuse instead of queueing. One
 * scheduler serves all workers and exports. It has no clock, I/O or lock of its own; limits.c
 * provides those.
 *
 * A call may go once two conditions hold:
 * - The `rate` and `iops` limiters of every limit that it matches allow it.
 * - Its lane has room. A lane is one I/O class of one export. While several classes of users share
 *   a lane, only a window of calls is kept in flight, just enough to fill the links.
 *
 * Among the calls that may go, weighted fair queueing at their shared bottleneck picks the next.
 *
 * All users share the kernel's connections, so the daemon cannot slow one user by reading less. A
 * call that finds its queue full gets JUKEBOX instead. That reply is delayed so that the retries
 * arrive at the pace at which they can be served.
 */
#ifndef PROXY_LIMITS_SCHEDULER_H
#define PROXY_LIMITS_SCHEDULER_H

#include <sys/queue.h>

#include "proxy/lib/clock.h"
#include "proxy/limits/classifier.h"
#include "proxy/link/meter.h"

/* A JUKEBOX reply is delayed by at most half of Linux's default RPC timeout. */
#define SCHEDULER_MAX_JUKEBOX_DELAY (30 * SECOND)

/* A call, from its arrival until its reply. The caller sets the fields in the first group. */
struct sched_call {
	const struct credential *caller;
	size_t export_index;
	struct call_cost cost;
	uint32_t data_bytes;      /* bytes that the call writes or asks to read */
	uint32_t refusable_bytes; /* memory freed by refusing it; 0 if it must not be refused */
	bool contended;           /* other users would suffer if the front stopped reading */
	bool front_retries;       /* the front retries a refusal; the client sees no JUKEBOX */

	/* The remaining fields belong to the scheduler. */
	TAILQ_ENTRY(sched_call) entry;
	struct sched_queue *queue; /* NULL unless the call is waiting */
	bool in_window;            /* counted in its lane's window */
	int64_t since;             /* when it arrived, and later when it was dispatched */
};

/*
 * The load in flight that keeps a lane busy. The lane is full once both numbers are reached. If
 * `calls` is 0, it is never full.
 */
struct sched_window {
	unsigned calls;
	uint64_t bytes;
};

/* The settings and counts of one limit. A call counts under every limit that it matches. */
struct limit_stats {
	char *name;
	uint64_t rate, iops;
	unsigned weight;
	uint64_t calls, bytes, waiting, jukeboxes;
	double delayed; /* seconds spent waiting, summed over all calls */
};

struct scheduler;

struct scheduler *scheduler_new(void);
void scheduler_free(struct scheduler *scheduler);

/*
 * Call this before any other use, and again on a reload. Waiting calls are classified again. A
 * limit keeps its stats if its name is unchanged.
 */
void scheduler_configure(struct scheduler *scheduler, const struct config *config);

void scheduler_set_window(struct scheduler *scheduler, size_t export_index, enum io_class io_class,
			  struct sched_window window);

/* Queues `call`. It leaves the queue by being dispatched, cancelled or refused. */
void scheduler_add(struct scheduler *scheduler, struct sched_call *call, int64_t now);

/*
 * scheduler_next() dispatches and returns the next call that may go, or returns NULL. Each
 * dispatched call needs a scheduler_complete(), which refunds the bytes that it did not move.
 */
struct sched_call *scheduler_next(struct scheduler *scheduler, int64_t now);
void scheduler_complete(struct scheduler *scheduler, struct sched_call *call, uint32_t bytes_moved);

/*
 * Dispatches a waiting call out of turn, and charges its limiters as usual. scheduler_complete()
 * must follow.
 */
void scheduler_dispatch(struct scheduler *scheduler, struct sched_call *call, int64_t now);

/* Removes a waiting call. */
void scheduler_cancel(struct scheduler *scheduler, struct sched_call *call);

/*
 * Decides whether to refuse a call that was just added and has to wait. All queues together may
 * hold `max_bytes`. If the call is to get JUKEBOX, this cancels it, sets *jukebox_delay to the time
 * for which to hold the reply back, and returns true.
 */
bool scheduler_try_refuse(struct scheduler *scheduler, struct sched_call *call, uint64_t max_bytes,
			  int64_t now, int64_t *jukebox_delay);

/*
 * Returns the bytes per second that the limits which list `caller` allow, in calls of `call_size`,
 * or CONFIG_UNLIMITED. It reads only what scheduler_configure() sets, so it needs no lock.
 */
uint64_t scheduler_max_rate(const struct scheduler *scheduler, const struct credential *caller,
			    uint32_t call_size);

/* Returns the stats of the limit at `index`, or NULL after the last limit. */
const struct limit_stats *scheduler_stats(const struct scheduler *scheduler, size_t index);

#endif
