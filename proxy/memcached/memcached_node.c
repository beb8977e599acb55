#include "proxy/memcached/memcached_node.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <xxhash.h>

#include "proxy/lib/clock.h"
#include "proxy/lib/mailbox.h"
#include "proxy/lib/memory.h"

/*
 * The unused ends of pages can leave a node without free pages before it is full. At this share the
 * tier deletes idle data, and still stores what stays in the node's memory.
 */
#define OUT_OF_PAGES_FULLNESS 0.91

static void
on_wakeup(void *argument)
{
	struct memcached *memcached = argument;

	memcached->wakeup_pending = false;
	event_active(memcached->monitor_timer, EV_TIMEOUT, 0);
}

void
memcached_node_wake_monitor(struct memcached *memcached)
{
	if (!atomic_exchange(&memcached->wakeup_pending, true))
		mailbox_post(memcached->mailbox, on_wakeup, memcached);
}

static void
set_in_use_locked(struct memcached *memcached, struct memcached_node *node, bool in_use)
{
	if (in_use == memcached_node_is_in_use(memcached, node))
		return;
	if (in_use) {
		memcached->hashes[node->index] = node->hash;
		memcached->nodes_in_use++;
	} else {
		memcached->hashes[node->index] = 0;
		memcached->nodes_in_use--;
		node->generation++;
	}
}

static struct memcached_node *
find_unused(struct memcached *memcached)
{
	struct memcached_node *node;

	for (unsigned i = 0; i < memcached->node_count; i++)
		if (memcached->nodes[i]->info.name[0] == '\0')
			return memcached->nodes[i];
	if (memcached->node_count == MEMCACHED_MAX_NODES)
		return NULL;
	node = NEW(struct memcached_node);
	node->index = memcached->node_count;
	memcached->nodes[node->index] = node;
	memcached->node_count++;
	return node;
}

struct memcached_node *
memcached_node_add(struct memcached *memcached, const union address *address)
{
	struct memcached_node *node = find_unused(memcached);
	char text[ADDRESS_TEXT_SIZE];

	if (node == NULL)
		return NULL;
	node->usage.used = node->usage.limit = 0;
	node->usage.is_paced = node->usage.has_lost_values = node->usage.is_out_of_pages = false;
	node->bytes_sent = node->bytes_to_free = 0;
	pthread_mutex_lock(&memcached->lock);
	node->info = (struct memcached_node_info){ *address, .health.state = KV_CONNECTING };
	snprintf(node->info.name, sizeof(node->info.name),
		 address->any.sa_family == AF_INET6 ? "[%s]:%u" : "%s:%u",
		 address_format(address, text), address_port(address));
	node->hash = XXH3_64bits(node->info.name, strlen(node->info.name)) | 1;
	set_in_use_locked(memcached, node, true);
	pthread_mutex_unlock(&memcached->lock);
	memcached->listed_count++;
	return node;
}

void
memcached_node_remove(struct memcached *memcached, struct memcached_node *node)
{
	pthread_mutex_lock(&memcached->lock);
	set_in_use_locked(memcached, node, false);
	node->hash = 0;
	node->info = (struct memcached_node_info){ .health.state = KV_DOWN };
	pthread_mutex_unlock(&memcached->lock);
	memcached->listed_count--;
}

/* Returns the hash of the text between the key's braces, or of the whole key if it has none. */
static uint64_t
hash_key(const char *key)
{
	const char *open = strchr(key, '{'), *close = open != NULL ? strchr(open, '}') : NULL;

	if (close == NULL)
		return XXH3_64bits(key, strlen(key));
	return XXH3_64bits(open + 1, (size_t)(close - open - 1));
}

/* This is the finalizer of SplitMix64, which is a bijection. So two nodes never tie. */
static uint64_t
mix(uint64_t bits)
{
	bits = (bits ^ (bits >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
	bits = (bits ^ (bits >> 27)) * UINT64_C(0x94d049bb133111eb);
	return bits ^ (bits >> 31);
}

struct memcached_node *
memcached_node_for_key(const struct memcached *memcached, const char *key,
		       const struct memcached_node *except)
{
	uint64_t key_hash = hash_key(key), best_score = 0;
	unsigned count = memcached->node_count;
	struct memcached_node *best = NULL;

	for (unsigned i = 0; i < count; i++) {
		uint64_t hash = atomic_load_explicit(&memcached->hashes[i], memory_order_relaxed);
		uint64_t score = mix(hash ^ key_hash);

		if (score >= best_score && hash != 0 && memcached->nodes[i] != except) {
			best = memcached->nodes[i];
			best_score = score;
		}
	}
	return best;
}

bool
memcached_key_uses_fallback(const struct memcached *memcached, const char *key)
{
	uint64_t key_hash = hash_key(key), best_score = 0;
	unsigned count = memcached->node_count;
	const struct memcached_node *best = NULL;

	if (memcached->nodes_in_use == memcached->listed_count)
		return false;
	for (unsigned i = 0; i < count; i++) {
		uint64_t hash = memcached->nodes[i]->hash, score = mix(hash ^ key_hash);

		if (score >= best_score && hash != 0) {
			best = memcached->nodes[i];
			best_score = score;
		}
	}
	return best != NULL && !memcached_node_is_in_use(memcached, best);
}

static void
fail_locked(struct memcached *memcached, struct memcached_node *node, enum kv_state state,
	    const char *errmsg)
{
	if (memcached_node_is_in_use(memcached, node))
		kv_health_hold_down(&node->info.health, clock_now());
	kv_health_set(&node->info.health, state, errmsg);
	set_in_use_locked(memcached, node, false);
}

void
memcached_node_report_failure(struct memcached *memcached, struct memcached_node *node,
			      unsigned generation, enum kv_state state, const char *errmsg)
{
	pthread_mutex_lock(&memcached->lock);
	if (node->generation == generation && memcached_node_is_in_use(memcached, node))
		fail_locked(memcached, node, state, errmsg);
	pthread_mutex_unlock(&memcached->lock);
	memcached_node_wake_monitor(memcached);
}

void
memcached_node_set_state(struct memcached *memcached, struct memcached_node *node,
			 enum kv_state state, const char *errmsg)
{
	struct kv_health *health = &node->info.health;

	pthread_mutex_lock(&memcached->lock);
	if (state != KV_UP)
		fail_locked(memcached, node, state, errmsg);
	else if (health->state != KV_UP && kv_health_recover(health, clock_now()))
		set_in_use_locked(memcached, node, true);
	pthread_mutex_unlock(&memcached->lock);
}

struct memcached_node_info
memcached_node_info(struct memcached *memcached, const struct memcached_node *node)
{
	struct memcached_node_info info;

	pthread_mutex_lock(&memcached->lock);
	info = node->info;
	info.generation = node->generation;
	pthread_mutex_unlock(&memcached->lock);
	return info;
}

void
memcached_node_count_sent(struct memcached *memcached, struct memcached_node *node, size_t size)
{
	bool was_stale = memcached_node_usage_is_stale(node);

	node->bytes_sent += size;
	if (!was_stale && memcached_node_usage_is_stale(node))
		memcached_node_wake_monitor(memcached);
}

double
memcached_node_fullness(const struct memcached_node *node)
{
	uint64_t limit = node->usage.limit, used = node->bytes_sent;
	double share;

	used += node->usage.used;
	share = limit > 0 ? (double)MIN(used, limit) / (double)limit : 0;
	return node->usage.is_out_of_pages ? MAX(share, OUT_OF_PAGES_FULLNESS) : share;
}

bool
memcached_node_is_busy(const struct memcached_node *node)
{
	return node->usage.is_paced &&
	       node->usage.backlog + node->bytes_sent >= node->usage.max_backlog;
}

double
memcached_node_backlog(const struct memcached_node *node)
{
	uint64_t memory = node->usage.value_memory;

	if (!node->usage.is_paced)
		return 0;
	return (double)(node->usage.backlog + node->bytes_sent) / (double)MAX(memory, 1);
}

bool
memcached_node_usage_is_stale(const struct memcached_node *node)
{
	uint64_t limit = node->usage.limit;

	return (limit > 0 && node->bytes_sent > limit / 100) ||
	       (node->usage.is_paced && node->bytes_sent > node->usage.max_backlog / 8);
}
