/*
 * The table of calls that are in flight, shared by all workers. It lets identical cache misses wait
 * for one call to the NAS. Any thread may call these functions.
 *
 * The first caller with a key begins the call, and later callers wait until it ends. A waiter never
 * gets the reply itself. It is woken to look in the cache again, so the cache's permission checks
 * apply to it. Stages wait through waitq.h.
 */
#ifndef PROXY_CORE_INFLIGHT_H
#define PROXY_CORE_INFLIGHT_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>

struct inflight_table;

struct inflight_waiter {
	/*
	 * inflight_end() calls `wake` on its own thread with a shard's lock held, after it sets
	 * `woken`. So `wake` must not call into the table.
	 */
	void (*wake)(void *context);
	void *context;

	atomic_bool woken;
	uint64_t key;
	LIST_ENTRY(inflight_waiter) entry;
};

struct inflight_table *inflight_new(void);
void inflight_free(struct inflight_table *table);

/*
 * If a call with `key` is in flight, adds `waiter` to it and returns true. Otherwise begins such a
 * call, which the caller must end with inflight_end(), and returns false.
 */
bool inflight_wait_or_begin(struct inflight_table *table, uint64_t key,
			    struct inflight_waiter *waiter);

/* Begins a call and returns true, unless one with `key` is already in flight. */
bool inflight_try_begin(struct inflight_table *table, uint64_t key);

/* Ends the call with `key`, and wakes its waiters. */
void inflight_end(struct inflight_table *table, uint64_t key);

/*
 * The owner must call this before it frees a waiter, even a woken one, because inflight_end() may
 * still be using the waiter.
 */
void inflight_remove_waiter(struct inflight_table *table, struct inflight_waiter *waiter);

#endif
