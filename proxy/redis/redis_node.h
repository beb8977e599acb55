/* What all threads share of the engine: its nodes, the verdict on each, and who has which slot. */
#ifndef PROXY_REDIS_REDIS_NODE_H
#define PROXY_REDIS_REDIS_NODE_H

#include <pthread.h>
#include <stdatomic.h>

#include "proxy/redis/redis_conn.h"
#include "proxy/redis/redis_reply.h"

#define REDIS_MAX_NODES 1024

/* It is freed only with the engine. Once vacant, it may come to stand for another server. */
struct redis_node {
	unsigned index;
	atomic_bool in_use;
	_Atomic unsigned
		generation; /* goes up whenever it leaves use; older connections are given up */
	_Atomic uint64_t memory_used, memory_limit; /* of its memory, as it last said */
	_Atomic uint64_t bytes_sent;                /* by this host since */
	_Atomic int64_t oom_at;                     /* a write, for lack of memory; or 0 */

	/* Under the engine's lock. */
	bool unused;
	struct config_endpoint endpoint;
	union address address;
	enum redis_node_state state;
	struct errmsg errmsg;
	int64_t redirected_at; /* by a redirect, or 0 */
	int64_t up_at, hold_down_until, hold_down;
};

struct redis {
	struct redis_conn_options options; /* they change only while the workers rest */
	struct redis_monitor *monitor;
	struct mailbox *mailbox; /* the lookout's */
	void (*wake_monitor)(void *redis);
	atomic_bool wakeup_pending, map_is_stale;

	pthread_mutex_t lock;
	struct redis_node *nodes[REDIS_MAX_NODES];
	_Atomic unsigned node_count;
	struct errmsg command_error; /* the last refusal of a command that its admin must hear of */
	int64_t command_error_at;

	_Atomic(struct redis_node *) slot_owners[REDIS_SLOT_COUNT];
	_Atomic uint64_t commands, unanswered, skipped, errors, redirects;
};

/* Adds it if it is new. Returns NULL if there is no room. */
struct redis_node *redis_node_get(struct redis *redis, const struct config_endpoint *endpoint,
				  bool redirected);

/* For what a connection of that era has met. A node that fails again stays out for longer. */
void redis_node_report_failure(struct redis *redis, struct redis_node *node, unsigned generation,
			       enum redis_node_state state, const char *errmsg);

/* The lookout's verdicts. A node is not admitted while it is held out. */
void redis_node_set_down(struct redis *redis, struct redis_node *node, enum redis_node_state state,
			 const char *errmsg);
void redis_node_set_up(struct redis *redis, struct redis_node *node, const union address *address);
void redis_node_release(struct redis *redis, struct redis_node *node);

/* A copy of what is under the lock. */
struct redis_node_info {
	bool unused;
	struct config_endpoint endpoint;
	union address address;
	enum redis_node_state state;
	struct errmsg errmsg;
	int64_t redirected_at, hold_down_until;
	unsigned generation;
};

struct redis_node_info redis_node_info(struct redis *redis, const struct redis_node *node);

void redis_node_count_sent(struct redis *redis, struct redis_node *node, size_t size);

/* Whether so much has been written that the node should be asked for its memory again. */
bool redis_node_memory_is_stale(const struct redis_node *node);

/* Has the lookout look now. */
void redis_node_wake_monitor(struct redis *redis);

#endif
