/*
 * Infers which node owns a subtree from how fast each node answers small calls for it.
 *
 * A node's latency is the minimum of its last few samples, because queues and disks only ever add
 * time. A node that is clearly slower than the fastest gets the difference as a delay in link
 * selection, so it is still used when the owner is down or busy. Now and then a call is sent to the
 * least recently sampled node as a *trial*, so that a change of owner is noticed. A directory with
 * too few samples uses those of its ancestors.
 *
 * Any thread may call these functions.
 */
#ifndef PROXY_ROUTER_NODE_LATENCY_H
#define PROXY_ROUTER_NODE_LATENCY_H

#include "proxy/router/subtree_map.h"

/* Nodes whose numbers differ by a multiple of this share an index, and neither is then learned. */
#define NODE_LATENCY_MAX_NODES 64

struct node_latency;

struct node_list {
	uint32_t nodes[NODE_LATENCY_MAX_NODES];
	unsigned count;
};

struct latency_estimate {
	bool has_slow_node; /* if false, `delays` is not valid */
	/* These are the seconds beyond the fastest node, by node_latency_index(). */
	float delays[NODE_LATENCY_MAX_NODES];
	uint32_t trial_node; /* the node that this call should try, or 0 */
};

struct latency_report {
	struct subtree_id subtree;
	uint64_t calls;
	bool complete; /* all nodes have enough samples */
	struct {
		uint32_t node;
		int64_t time; /* 0 if the node has no sample */
		bool is_owner;
	} nodes[NODE_LATENCY_MAX_NODES];
};

/* `size` is the number of subtrees to remember. */
struct node_latency *node_latency_new(size_t size);
void node_latency_free(struct node_latency *table);

void node_latency_record(struct node_latency *table, struct subtree_id subtree, uint32_t node,
			 int64_t elapsed, int64_t now);

/* `nodes` lists the usable nodes. Only a call that is `timed` can become a trial. */
void node_latency_estimate(struct node_latency *table, struct subtree_id subtree,
			   const struct node_list *nodes, bool timed, int64_t now,
			   struct latency_estimate *estimate);

/* Reports the next subtree in use. *cursor starts at 0. Returns false after the last one. */
bool node_latency_next(struct node_latency *table, size_t *cursor, const struct node_list *nodes,
		       int64_t now, struct latency_report *report);

static inline unsigned
node_latency_index(uint32_t node)
{
	return node % NODE_LATENCY_MAX_NODES;
}

#endif
