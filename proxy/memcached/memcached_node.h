/*
 * The table of memcached nodes, which all threads share, and the placement of keys on them. Any
 * thread may call these functions unless a comment says otherwise.
 *
 * Keys are placed by rendezvous hashing: each node in use gets a score from its address and the
 * key's hash tag, and the highest score wins. So a node that joins, leaves or fails moves only its
 * own share of the keys, and all hosts agree without talking to each other. formats.md gives the
 * hash.
 *
 * A new node is in use at once, because a key that went elsewhere until the first probe would be
 * fetched and stored a second time. A probe or any client's connection can take it out of use.
 */
#ifndef PROXY_MEMCACHED_MEMCACHED_NODE_H
#define PROXY_MEMCACHED_MEMCACHED_NODE_H

#include <event2/event.h>
#include <pthread.h>
#include <stdatomic.h>

#include "proxy/config/endpoint.h"
#include "proxy/kv/kv_health.h"
#include "proxy/lib/address.h"

#define MEMCACHED_MAX_NODES CONFIG_MAX_MEMCACHED

struct memcached_node_info {
	union address address; /* with the port */
	char name[ADDRESS_TEXT_SIZE + sizeof("[]:65535")];
	struct kv_health health;
	unsigned generation; /* set only in the copy that memcached_node_info() returns */
};

/* What a node's last `stats` said, in bytes. */
struct memcached_usage {
	_Atomic uint64_t used, limit; /* of its disks, or of its memory if it has none */

	/*
	 * `backlog` is the part of `value_memory` that is taken, mostly by values that wait for the
	 * disks. From `max_backlog`, further such values may be dropped.
	 */
	_Atomic uint64_t backlog, max_backlog, value_memory;
	atomic_bool is_paced; /* the three fields above apply */

	atomic_bool has_lost_values; /* it has keys whose values are gone from its disks */
	atomic_bool is_out_of_pages; /* and compaction frees none, until values are deleted */
};

/*
 * One memcached server. The struct is freed only by memcached_close(), so other threads may keep
 * pointers to it. After memcached_node_remove(), it may be reassigned to another server.
 */
struct memcached_node {
	unsigned index;
	_Atomic uint64_t hash; /* of its name, even while it is out of use; 0 once it is removed */

	/* Incremented when the node goes out of use. Clients then replace their connections. */
	_Atomic unsigned generation;

	struct memcached_usage usage;
	_Atomic uint64_t bytes_sent;           /* of values, by this host since the last `stats` */
	atomic_bool found_busy;                /* this host has found it busy since then */
	_Atomic uint64_t bytes_to_free;        /* that this host has found no room for */
	_Atomic int64_t eviction_paused_until; /* set when a round has found nothing idle */

	struct memcached_node_info info; /* protected by memcached->lock */

	/* Only the monitor's thread uses these. */
	struct memcached_probe *probe; /* NULL if the struct is unused */
	struct memcached_evictor *evictor;
	bool listed;
};

struct memcached {
	int64_t timeout; /* changed only while the workers are paused */
	struct event_base *base;
	struct event *monitor_timer; /* the monitor's thread activates it to run the monitor now */
	struct mailbox *mailbox;     /* other threads do that through this */
	atomic_bool wakeup_pending;
	struct memcached_monitor *monitor;

	pthread_mutex_t lock;
	struct memcached_node *nodes[MEMCACHED_MAX_NODES];
	_Atomic uint64_t hashes[MEMCACHED_MAX_NODES]; /* of each node's name; 0 if out of use */
	_Atomic unsigned node_count;                  /* of `nodes`, some of which may be unused */
	_Atomic unsigned listed_count, nodes_in_use;

	_Atomic uint64_t commands, unanswered, skipped, errors;
};

/* Only the monitor may call these two. The first returns NULL if the table is full. */
struct memcached_node *memcached_node_add(struct memcached *memcached,
					  const union address *address);
void memcached_node_remove(struct memcached *memcached, struct memcached_node *node);

/* Returns the node in use that has the highest score for `key`, apart from `except`; or NULL. */
struct memcached_node *memcached_node_for_key(const struct memcached *memcached, const char *key,
					      const struct memcached_node *except);

/*
 * Returns whether the node with the highest score for `key` is out of use, so that the next one
 * serves as its fallback.
 */
bool memcached_key_uses_fallback(const struct memcached *memcached, const char *key);

static inline bool
memcached_node_is_in_use(const struct memcached *memcached, const struct memcached_node *node)
{
	return memcached->hashes[node->index] != 0;
}

/*
 * Takes `node` out of use after a connection has failed, and starts a hold-down. A failure from an
 * earlier `generation` is ignored, so one outage counts once however many connections see it.
 */
void memcached_node_report_failure(struct memcached *memcached, struct memcached_node *node,
				   unsigned generation, enum kv_state state, const char *errmsg);

/* A probe calls this with its verdict. KV_UP takes effect once the hold-down has ended. */
void memcached_node_set_state(struct memcached *memcached, struct memcached_node *node,
			      enum kv_state state, const char *errmsg);

struct memcached_node_info memcached_node_info(struct memcached *memcached,
					       const struct memcached_node *node);

void memcached_node_count_sent(struct memcached *memcached, struct memcached_node *node,
			       size_t size);

/*
 * Returns the share of its capacity that the node uses, or 0 before its first `stats`. One that is
 * out of pages counts as full.
 */
double memcached_node_fullness(const struct memcached_node *node);

/* Returns whether the node's disks lag so far behind that it might drop further values. */
bool memcached_node_is_busy(const struct memcached_node *node);

/* Returns the share of its memory for values that the node uses, or 0 if it is not paced. */
double memcached_node_backlog(const struct memcached_node *node);

/* Returns whether this host has sent so much since the last `stats` that it should ask again. */
bool memcached_node_usage_is_stale(const struct memcached_node *node);

/* Makes the monitor run as soon as possible. */
void memcached_node_wake_monitor(struct memcached *memcached);

#endif
