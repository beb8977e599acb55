/*
 * Decides when each call may go to the NAS, and which are better refused than held. There is one
 * for all workers and exports, under the lock of proxy/limits/limits.c. Pure.
 */
#ifndef PROXY_LIMITS_SCHEDULE_H
#define PROXY_LIMITS_SCHEDULE_H

#include <sys/queue.h>

#include "proxy/base/clock.h"
#include "proxy/limits/classes.h"
#include "proxy/link/meter.h"

/* How long a JUKEBOX may be held back: half of Linux's usual timeout. */
#define SCHEDULE_MAX_DEFERRAL (30 * SECOND)

/* A call, from when it comes until it has its reply. */
struct ticket {
	const struct credential *caller;
	size_t export;
	struct call_cost load;
	uint32_t data;      /* bytes that it writes or asks for */
	uint32_t memory;    /* that refusing it would free; 0 if it must not be refused */
	bool in_company;    /* other users would suffer if the front stopped reading */
	bool front_retries; /* if it is refused, so that the client sees no JUKEBOX */

	/* The schedule's. */
	TAILQ_ENTRY(ticket) entry;
	struct queue *queue; /* while it waits */
	bool on_road;        /* it counts against a window */
	int64_t since;       /* when it came, and later when it went */
};

/* What keeps a lane of an export busy. It is full once both are in flight; with 0 calls, never. */
struct window {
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

struct schedule;

struct schedule *schedule_new(void);
void schedule_free(struct schedule *schedule);

/* Must come first. Calls that wait are classed anew, and a limit's counts go with its name. */
void schedule_configure(struct schedule *schedule, const struct config *config);

void schedule_set_window(struct schedule *schedule, size_t export, enum io_class io_class,
			 struct window window);

void schedule_add(struct schedule *schedule, struct ticket *ticket, int64_t now);

/* Returns a call that goes now, or NULL. schedule_end() must follow. */
struct ticket *schedule_next(struct schedule *schedule, int64_t now);
void schedule_end(struct schedule *schedule, struct ticket *ticket, uint32_t data_moved);

/* Lets a call that waits go out of turn, as a debt on its ceilings. schedule_end() must follow. */
void schedule_take(struct schedule *schedule, struct ticket *ticket, int64_t now);

/* Takes back a call that waits. */
void schedule_cancel(struct schedule *schedule, struct ticket *ticket);

/*
 * For a call that has just come and has to wait, where all queues together have `room` bytes. If it
 * is to get JUKEBOX, this takes it back, and says how long that reply should be held.
 */
bool schedule_refuses(struct schedule *schedule, struct ticket *ticket, uint64_t room, int64_t now,
		      int64_t *deferral);

/*
 * The most bytes a second that the ceilings on this user and its groups let through, in calls of
 * that size, or CONFIG_UNLIMITED. It reads only what schedule_configure() has set.
 */
uint64_t schedule_allowance(const struct schedule *schedule, const struct credential *caller,
			    uint32_t call_size);

/* NULL past the last. */
const struct limit_stats *schedule_stats(const struct schedule *schedule, size_t index);

#endif
