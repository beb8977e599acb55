#include "proxy/meta/flights.h"

#include <pthread.h>
#include <stdlib.h>

#include "proxy/base/memory.h"

#define SHARDS 256

struct flight {
	LIST_ENTRY(flight) entry;
	uint64_t key;
	LIST_HEAD(, waiter) waiters;
};

struct shard {
	pthread_mutex_t lock;
	LIST_HEAD(, flight) flights;
};

struct flights {
	struct shard shards[SHARDS];
};

struct flights *
flights_new(void)
{
	struct flights *flights = NEW(struct flights);

	for (size_t i = 0; i < SHARDS; i++)
		pthread_mutex_init(&flights->shards[i].lock, NULL);
	return flights;
}

void
flights_free(struct flights *flights)
{
	for (size_t i = 0; i < SHARDS; i++)
		pthread_mutex_destroy(&flights->shards[i].lock);
	free(flights);
}

static struct shard *
lock_shard(struct flights *flights, uint64_t key)
{
	struct shard *shard = &flights->shards[key % SHARDS];

	pthread_mutex_lock(&shard->lock);
	return shard;
}

static struct flight *
find(struct shard *shard, uint64_t key)
{
	struct flight *flight;

	LIST_FOREACH(flight, &shard->flights, entry)
		if (flight->key == key)
			break;
	return flight;
}

bool
flights_join(struct flights *flights, uint64_t key, struct waiter *waiter)
{
	struct shard *shard = lock_shard(flights, key);
	struct flight *flight = find(shard, key);
	bool in_flight = flight != NULL;

	if (!in_flight) {
		flight = NEW(struct flight);
		flight->key = key;
		LIST_INSERT_HEAD(&shard->flights, flight, entry);
	} else if (waiter != NULL) {
		waiter->key = key;
		LIST_INSERT_HEAD(&flight->waiters, waiter, entry);
	}
	pthread_mutex_unlock(&shard->lock);
	return in_flight;
}

bool
flights_lead(struct flights *flights, uint64_t key)
{
	return !flights_join(flights, key, NULL);
}

void
flights_land(struct flights *flights, uint64_t key)
{
	struct shard *shard = lock_shard(flights, key);
	struct flight *flight = find(shard, key);
	struct waiter *waiter;

	LIST_REMOVE(flight, entry);
	LIST_FOREACH(waiter, &flight->waiters, entry) {
		waiter->woken = true;
		waiter->ring(waiter->context);
	}
	pthread_mutex_unlock(&shard->lock);
	free(flight);
}

void
flights_leave(struct flights *flights, struct waiter *waiter)
{
	struct shard *shard = lock_shard(flights, waiter->key);

	if (!waiter->woken)
		LIST_REMOVE(waiter, entry);
	pthread_mutex_unlock(&shard->lock);
}
