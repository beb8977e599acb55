#include "proxy/core/inflight.h"

#include <pthread.h>
#include <stdlib.h>

#include "metacache/hashtable.h"
#include "proxy/lib/memory.h"

#define INFLIGHT_SHARDS 256

struct inflight_call {
	struct hashtable_item item;
	uint64_t key;
	LIST_HEAD(, inflight_waiter) waiters;
};

struct inflight_shard {
	pthread_mutex_t lock;
	struct hashtable calls;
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
	for (size_t i = 0; i < INFLIGHT_SHARDS; i++) {
		hashtable_clear(&table->shards[i].calls);
		pthread_mutex_destroy(&table->shards[i].lock);
	}
	free(table);
}

static struct inflight_shard *
lock_shard(struct inflight_table *table, uint64_t key)
{
	struct inflight_shard *shard = &table->shards[key % INFLIGHT_SHARDS];

	pthread_mutex_lock(&shard->lock);
	return shard;
}

/* All keys in a shard have the same remainder, so only the quotient is of use as a hash. */
static uint64_t
hash_call(const struct hashtable_item *item)
{
	return CONTAINER_OF(item, struct inflight_call, item)->key / INFLIGHT_SHARDS;
}

static struct inflight_call *
find(struct inflight_shard *shard, uint64_t key)
{
	struct hashtable_item *item =
		hashtable_find(&shard->calls, key / INFLIGHT_SHARDS, hash_call);

	return item != NULL ? CONTAINER_OF(item, struct inflight_call, item) : NULL;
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
		if (!hashtable_insert(&shard->calls, &call->item, hash_call(&call->item),
				      hash_call))
			must(NULL);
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

	hashtable_remove(&shard->calls, &call->item, hash_call(&call->item));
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
