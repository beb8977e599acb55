/*
 * Calls in flight that equal calls may wait for, across workers. A waiter gets no share of the
 * reply: it is woken to look in the cache again, so it sees only what the cache would show it. Any
 * thread.
 */
#ifndef PROXY_CORE_INFLIGHT_H
#define PROXY_CORE_INFLIGHT_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>

struct inflight_table;

struct inflight_waiter {
	/* Called under a lock, on the leader's thread, once `woken` is set. */
	void (*wake)(void *context);
	void *context;

	atomic_bool woken;
	uint64_t key;
	LIST_ENTRY(inflight_waiter) entry;
};

struct inflight_table *inflight_new(void);
void inflight_free(struct inflight_table *table);

/* Returns true if it now waits. Otherwise the caller leads, and must call inflight_end(). */
bool inflight_wait_or_begin(struct inflight_table *table, uint64_t key,
			    struct inflight_waiter *waiter);

/* The same for one that will not wait. Returns true if the caller leads. */
bool inflight_try_begin(struct inflight_table *table, uint64_t key);

void inflight_end(struct inflight_table *table, uint64_t key);

/* For a waiter that is about to be freed, woken or not. */
void inflight_remove_waiter(struct inflight_table *table, struct inflight_waiter *waiter);

#endif
