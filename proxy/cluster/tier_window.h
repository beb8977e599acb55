/*
 * Bounds the data that one worker has asked of the engine and not yet got. Without it, hosts that
 * read ahead together would miss their deadlines in a queue of their own making, and turn to the
 * NAS. Its worker's thread.
 */
#ifndef PROXY_CLUSTER_TIER_WINDOW_H
#define PROXY_CLUSTER_TIER_WINDOW_H

#include <event2/event.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>

struct tier_window_waiter {
	TAILQ_ENTRY(tier_window_waiter) entry;
	struct event *wakeup; /* made active when the turn has come */
	int64_t since;        /* 0 while it does not wait */
};

struct tier_window {
	TAILQ_HEAD(, tier_window_waiter) waiters;
	uint64_t inflight_bytes;
};

void tier_window_init(struct tier_window *window);

/* Returns whether the turn has come. If not, it waits in line. */
bool tier_window_try_admit(struct tier_window *window, struct tier_window_waiter *waiter,
			   int64_t now);

/* Takes it out of the line, if it is there. */
void tier_window_cancel_wait(struct tier_window *window, struct tier_window_waiter *waiter);

void tier_window_charge(struct tier_window *window, uint32_t size);
void tier_window_release(struct tier_window *window, uint32_t size);

#endif
