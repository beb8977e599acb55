#include "proxy/cluster/nodes.h"

#include <stdlib.h>
#include <sys/param.h>

#include "proxy/base/clock.h"
#include "proxy/base/mailbox.h"
#include "proxy/base/memory.h"
#include "proxy/cluster/engine.h"

/* A node may pass each probe and yet fail under load, at the cost of a timeout each time. */
#define FIRST_PENALTY (250 * MILLISECOND)
#define MAX_PENALTY (16 * SECOND)
#define PROBATION (10 * SECOND)

#define REFUSAL_LASTS SECOND

void
nodes_rouse(struct engine *engine)
{
	if (!atomic_exchange(&engine->roused, true))
		mailbox_post(engine->mailbox, engine->look, engine);
}

static struct engine_node *
find(struct engine *engine, const struct config_endpoint *endpoint)
{
	struct engine_node *node = NULL;

	for (unsigned i = 0; i < engine->node_count; i++) {
		if (engine->nodes[i]->vacant)
			node = engine->nodes[i];
		else if (endpoint_equal(&engine->nodes[i]->endpoint, endpoint))
			return engine->nodes[i];
	}
	if (node == NULL && engine->node_count == ENGINE_MAX_NODES)
		return NULL;
	if (node == NULL) {
		node = NEW(struct engine_node);
		node->index = engine->node_count;
		engine->nodes[node->index] = node;
		engine->node_count++;
	}
	node->vacant = false;
	node->endpoint = *endpoint;
	node->trouble = TROUBLE_UNTRIED;
	node->reason.text[0] = '\0';
	node->wanted_at = node->held_until = node->penalty = 0;
	node->used = node->limit = node->written = 0;
	node->refused_at = 0;
	return node;
}

struct engine_node *
nodes_find(struct engine *engine, const struct config_endpoint *endpoint, bool wanted)
{
	struct engine_node *node;

	pthread_mutex_lock(&engine->lock);
	if ((node = find(engine, endpoint)) != NULL && wanted)
		node->wanted_at = clock_now();
	pthread_mutex_unlock(&engine->lock);
	return node;
}

static void
exclude(struct engine_node *node, enum trouble trouble, const char *reason)
{
	if (atomic_exchange(&node->in_use, false))
		node->era++;
	node->trouble = trouble;
	errmsg_set(&node->reason, "%s", reason);
}

void
nodes_blame(struct engine *engine, struct engine_node *node, unsigned era, enum trouble trouble,
	    const char *reason)
{
	int64_t now = clock_now();

	pthread_mutex_lock(&engine->lock);
	if (node->in_use && node->era == era) {
		exclude(node, trouble, reason);
		if (node->penalty == 0 || now - node->admitted_at > PROBATION)
			node->penalty = FIRST_PENALTY;
		else
			node->penalty = MIN(2 * node->penalty, MAX_PENALTY);
		node->held_until = now + node->penalty;
	}
	pthread_mutex_unlock(&engine->lock);
	nodes_rouse(engine);
}

void
nodes_exclude(struct engine *engine, struct engine_node *node, enum trouble trouble,
	      const char *reason)
{
	pthread_mutex_lock(&engine->lock);
	exclude(node, trouble, reason);
	pthread_mutex_unlock(&engine->lock);
}

void
nodes_admit(struct engine *engine, struct engine_node *node, const union address *address)
{
	int64_t now = clock_now();

	pthread_mutex_lock(&engine->lock);
	if (node->in_use && !address_equal(&node->address, address))
		node->era++;
	node->address = *address;
	if (!node->in_use && now >= node->held_until) {
		node->trouble = TROUBLE_NONE;
		node->reason.text[0] = '\0';
		node->admitted_at = now;
		node->in_use = true;
	}
	pthread_mutex_unlock(&engine->lock);
}

void
nodes_vacate(struct engine *engine, struct engine_node *node)
{
	pthread_mutex_lock(&engine->lock);
	exclude(node, TROUBLE_UNTRIED, "");
	node->vacant = true;
	pthread_mutex_unlock(&engine->lock);
}

struct node_state
nodes_state(struct engine *engine, const struct engine_node *node)
{
	struct node_state state;

	pthread_mutex_lock(&engine->lock);
	state = (struct node_state){ .vacant = node->vacant,
				     .endpoint = node->endpoint,
				     .address = node->address,
				     .trouble = node->trouble,
				     .reason = node->reason,
				     .wanted_at = node->wanted_at,
				     .held_until = node->held_until,
				     .era = node->era };
	pthread_mutex_unlock(&engine->lock);
	return state;
}

void
nodes_count_written(struct engine *engine, struct engine_node *node, size_t size)
{
	bool was_outdated = nodes_is_outdated(node);

	node->written += size;
	if (!was_outdated && nodes_is_outdated(node))
		nodes_rouse(engine);
}

bool
nodes_is_outdated(const struct engine_node *node)
{
	return node->limit > 0 && node->written > node->limit / 100;
}

double
engine_fullness(struct engine *engine, const char *key)
{
	const struct engine_node *node = engine->owners[slot_of(key)];
	uint64_t limit = node != NULL ? node->limit : 0, taken;

	if (limit == 0 || (node->refused_at != 0 && clock_now() - node->refused_at < REFUSAL_LASTS))
		return 1;
	taken = node->written;
	taken += node->used;
	return (double)MIN(taken, limit) / (double)limit;
}
