/*
 * Calls in flight that equal calls may wait for, across workers. A waiter gets no share of the
 * reply: it is woken to look in the cache again, so it sees only what the cache would show it. Any
 * thread.
 */
#ifndef PROXY_META_FLIGHTS_H
#define PROXY_META_FLIGHTS_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>

struct flights;

struct waiter {
	/* Called under a lock, on the leader's thread, once `woken` is set. */
	void (*ring)(void *context);
	void *context;

	atomic_bool woken;
	uint64_t key;
	LIST_ENTRY(waiter) entry;
};

struct flights *flights_new(void);
void flights_free(struct flights *flights);

/* Returns true if it now waits. Otherwise the caller leads, and must call flights_land(). */
bool flights_join(struct flights *flights, uint64_t key, struct waiter *waiter);

/* The same for one that will not wait. Returns true if the caller leads. */
bool flights_lead(struct flights *flights, uint64_t key);

void flights_land(struct flights *flights, uint64_t key);

/* For a waiter that is about to be freed, woken or not. */
void flights_leave(struct flights *flights, struct waiter *waiter);

#endif
