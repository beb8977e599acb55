#include "proxy/core/inflight.h"

#include <pthread.h>
#include <stdlib.h>

#include "proxy/lib/memory.h"

#define INFLIGHT_SHARDS 256

struct inflight_call {
	LIST_ENTRY(inflight_call) entry;
	uint64_t key;
	LIST_HEAD(, inflight_waiter) waiters;
};

struct inflight_shard {
	pthread_mutex_t lock;
	LIST_HEAD(, inflight_call) calls;
};

struct inflight_table {
	struct inflight_shard shards[INFLIGHT_SHARDS];
};

struct inflight_table *
inflight_new(void)
{
	struct inflight_table *table = NEW(struct inflight_table);

	for (size_t i = 0; i < INFLIGHT_SHARDS; i++)
		pthread_mutex_init(&table->shards[i].lock, NULL);
	return table;
}

void
inflight_free(struct inflight_table *table)
{
	for (size_t i = 0; i < INFLIGHT_SHARDS; i++)
		pthread_mutex_destroy(&table->shards[i].lock);
	free(table);
}

static struct inflight_shard *
lock_shard(struct inflight_table *table, uint64_t key)
{
	struct inflight_shard *shard = &table->shards[key % INFLIGHT_SHARDS];

	pthread_mutex_lock(&shard->lock);
	return shard;
}

static struct inflight_call *
find(struct inflight_shard *shard, uint64_t key)
{
	struct inflight_call *call;

	LIST_FOREACH(call, &shard->calls, entry)
		if (call->key == key)
			break;
	return call;
}

bool
inflight_wait_or_begin(struct inflight_table *table, uint64_t key, struct inflight_waiter *waiter)
{
	struct inflight_shard *shard = lock_shard(table, key);
	struct inflight_call *call = find(shard, key);
	bool in_flight = call != NULL;

	if (!in_flight) {
		call = NEW(struct inflight_call);
		call->key = key;
		LIST_INSERT_HEAD(&shard->calls, call, entry);
	} else if (waiter != NULL) {
		waiter->key = key;
		LIST_INSERT_HEAD(&call->waiters, waiter, entry);
	}
	pthread_mutex_unlock(&shard->lock);
	return in_flight;
}

bool
inflight_try_begin(struct inflight_table *table, uint64_t key)
{
	return !inflight_wait_or_begin(table, key, NULL);
}

void
inflight_end(struct inflight_table *table, uint64_t key)
{
	struct inflight_shard *shard = lock_shard(table, key);
	struct inflight_call *call = find(shard, key);
	struct inflight_waiter *waiter;

	LIST_REMOVE(call, entry);
	LIST_FOREACH(waiter, &call->waiters, entry) {
		waiter->woken = true;
		waiter->wake(waiter->context);
	}
	pthread_mutex_unlock(&shard->lock);
	free(call);
}

void
inflight_remove_waiter(struct inflight_table *table, struct inflight_waiter *waiter)
{
	struct inflight_shard *shard = lock_shard(table, waiter->key);

	if (!waiter->woken)
		LIST_REMOVE(waiter, entry);
	pthread_mutex_unlock(&shard->lock);
}
