/* What all threads share of the engine: its nodes, the verdict on each, and who has which slot. */
#ifndef PROXY_CLUSTER_NODES_H
#define PROXY_CLUSTER_NODES_H

#include <pthread.h>
#include <stdatomic.h>

#include "proxy/cluster/replies.h"
#include "proxy/cluster/wire.h"

#define ENGINE_MAX_NODES 1024

/* It is freed only with the engine. Once vacant, it may come to stand for another server. */
struct engine_node {
	unsigned index;
	atomic_bool in_use;
	_Atomic unsigned era; /* goes up whenever it leaves use; older connections are given up */
	_Atomic uint64_t used, limit; /* of its memory, as it last said */
	_Atomic uint64_t written;     /* by this host since */
	_Atomic int64_t refused_at;   /* a write, for lack of memory; or 0 */

	/* Under the engine's lock. */
	bool vacant;
	struct config_endpoint endpoint;
	union address address;
	enum trouble trouble;
	struct errmsg reason;
	int64_t wanted_at; /* by a redirect, or 0 */
	int64_t admitted_at, held_until, penalty;
};

struct engine {
	struct wire_terms terms; /* they change only while the workers rest */
	struct lookout *lookout;
	struct mailbox *mailbox; /* the lookout's */
	void (*look)(void *engine);
	atomic_bool roused, map_is_stale;

	pthread_mutex_t lock;
	struct engine_node *nodes[ENGINE_MAX_NODES];
	_Atomic unsigned node_count;
	struct errmsg complaint; /* the last refusal of a command that its admin must hear of */
	int64_t complained_at;

	_Atomic(struct engine_node *) owners[SLOT_COUNT];
	_Atomic uint64_t commands, unanswered, skipped, errors, redirects;
};

/* Adds it if it is new. Returns NULL if there is no room. */
struct engine_node *nodes_find(struct engine *engine, const struct config_endpoint *endpoint,
			       bool wanted);

/* For what a connection of that era has met. A node that fails again stays out for longer. */
void nodes_blame(struct engine *engine, struct engine_node *node, unsigned era,
		 enum trouble trouble, const char *reason);

/* The lookout's verdicts. A node is not admitted while it is held out. */
void nodes_exclude(struct engine *engine, struct engine_node *node, enum trouble trouble,
		   const char *reason);
void nodes_admit(struct engine *engine, struct engine_node *node, const union address *address);
void nodes_vacate(struct engine *engine, struct engine_node *node);

/* A copy of what is under the lock. */
struct node_state {
	bool vacant;
	struct config_endpoint endpoint;
	union address address;
	enum trouble trouble;
	struct errmsg reason;
	int64_t wanted_at, held_until;
	unsigned era;
};

struct node_state nodes_state(struct engine *engine, const struct engine_node *node);

void nodes_count_written(struct engine *engine, struct engine_node *node, size_t size);

/* Whether so much has been written that the node should be asked for its memory again. */
bool nodes_is_outdated(const struct engine_node *node);

/* Has the lookout look now. */
void nodes_rouse(struct engine *engine);

#endif
