/*
 * Limits the bytes that one stage has requested from the store and not yet received. Without this
 * limit, hosts that read ahead together would build a queue at a node, time out in it, and fall
 * back to the NAS. Waiters are admitted in order of arrival. Only the stage's worker may call these
 * functions.
 */
#ifndef PROXY_CLUSTER_TIER_WINDOW_H
#define PROXY_CLUSTER_TIER_WINDOW_H

#include <event2/event.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>

struct tier_window_waiter {
	TAILQ_ENTRY(tier_window_waiter) entry;
	struct event *wakeup; /* activated when the waiter may try again */
	int64_t since;        /* when it began to wait, or 0 if it is not waiting */
};

struct tier_window {
	TAILQ_HEAD(, tier_window_waiter) waiters; /* initialized by the owner */
	uint64_t inflight_bytes;
};

/* Returns whether `waiter` may send its lookups now. If not, the waiter is queued. */
bool tier_window_try_admit(struct tier_window *window, struct tier_window_waiter *waiter,
			   int64_t now);

/* Removes `waiter` from the queue, if it is queued. */
void tier_window_cancel_wait(struct tier_window *window, struct tier_window_waiter *waiter);

/* Charge the size of a value when its lookup is sent, and release it when the reply arrives. */
void tier_window_charge(struct tier_window *window, uint32_t size);
void tier_window_release(struct tier_window *window, uint32_t size);

#endif
