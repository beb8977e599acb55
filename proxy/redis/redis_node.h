/*
 * The table of Redis nodes and the slot map, which all threads share. Any thread may call these
 * functions unless a comment says otherwise. They take redis->lock where they need it.
 *
 * Probes bring a node into use. A probe or any client's connection can take it out of use.
 */
#ifndef PROXY_REDIS_REDIS_NODE_H
#define PROXY_REDIS_REDIS_NODE_H

#include <pthread.h>
#include <stdatomic.h>

#include "proxy/lib/errmsg.h"
#include "proxy/redis/redis_conn.h"
#include "proxy/redis/redis_reply.h"

#define REDIS_MAX_NODES 1024

struct redis_node_info {
	bool unused;
	struct config_endpoint endpoint;
	union address address;
	struct kv_health health;
	int64_t redirected_at; /* when a redirect last named the node, or 0 */
	unsigned generation;   /* set only in the copy that redis_node_info() returns */
};

/*
 * One Redis server. The struct is freed only by redis_close(), so other threads may keep pointers
 * to it. Once it is `unused`, it may be reassigned to another server.
 */
struct redis_node {
	unsigned index;
	atomic_bool in_use;

	/*
	 * Incremented when the node goes out of use, or its address or the login user
	 * changes. Clients stop using the connections of an earlier generation.
	 */
	_Atomic unsigned generation;

	_Atomic uint64_t memory_used, memory_limit; /* bytes, from the last INFO */
	_Atomic uint64_t bytes_sent;                /* by this host since that INFO */
	_Atomic int64_t oom_at;                     /* time of the last OOM error, or 0 */

	struct redis_node_info info; /* protected by redis->lock */
};

struct redis {
	struct redis_conn_options options; /* changed only while the workers are paused */
	struct redis_monitor *monitor;
	struct event *monitor_timer; /* the monitor's thread activates it to run the monitor now */
	struct mailbox *mailbox;     /* other threads do that through this */
	struct workqueue *dns;
	atomic_bool wakeup_pending, map_is_stale;

	pthread_mutex_t lock;
	struct redis_node *nodes[REDIS_MAX_NODES];
	_Atomic unsigned node_count;
	struct errmsg command_error; /* last error that an administrator has to fix */
	int64_t command_error_at;

	_Atomic(struct redis_node *) slot_owners[REDIS_SLOT_COUNT];
	_Atomic uint64_t commands, unanswered, skipped, errors, redirects;
};

/*
 * Finds or adds the node at `endpoint`. Returns NULL if the table is full. `redirected` says that a
 * redirect named the node, which makes the monitor probe it.
 */
struct redis_node *redis_node_get(struct redis *redis, const struct config_endpoint *endpoint,
				  bool redirected);

/*
 * Takes `node` out of use after a connection has failed, and starts a hold-down. A failure from an
 * earlier `generation` is ignored, so one outage counts once however many connections see it.
 */
void redis_node_report_failure(struct redis *redis, struct redis_node *node, unsigned generation,
			       enum kv_state state, const char *errmsg);

/*
 * The monitor and its probes call these three. redis_node_set_up() leaves a node out of use until
 * its hold-down has ended. redis_node_release() marks a node as `unused`.
 */
void redis_node_set_down(struct redis *redis, struct redis_node *node, enum kv_state state,
			 const char *errmsg);
void redis_node_set_up(struct redis *redis, struct redis_node *node, const union address *address);
void redis_node_release(struct redis *redis, struct redis_node *node);

struct redis_node_info redis_node_info(struct redis *redis, const struct redis_node *node);

void redis_node_count_sent(struct redis *redis, struct redis_node *node, size_t size);

/*
 * Returns whether this host has sent over 1% of the node's memory limit since the last INFO, so
 * that the node should be probed again early.
 */
bool redis_node_memory_is_stale(const struct redis_node *node);

/* Makes the monitor run as soon as possible. */
void redis_node_wake_monitor(struct redis *redis);

#endif
