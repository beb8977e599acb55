/*
 * How fast each node answers small calls for each subtree in use, from which it is inferred who
 * owns it. A node's time is the least of its last few, as queues and disks only ever add. Any
 * thread.
 */
#ifndef PROXY_ROUTER_NODE_LATENCY_H
#define PROXY_ROUTER_NODE_LATENCY_H

#include "proxy/router/subtree_map.h"

/* Nodes whose numbers are this far apart share a place, and then neither is learned of. */
#define NODE_LATENCY_MAX_NODES 64

struct node_latency;

struct node_list {
	uint32_t nodes[NODE_LATENCY_MAX_NODES];
	unsigned count;
};

/* What is known of a subtree. */
struct latency_estimate {
	bool has_slow_node;                   /* some node is slower than another */
	float delays[NODE_LATENCY_MAX_NODES]; /* in seconds, beyond the fastest; see
						 node_latency_index() */
	uint32_t trial_node;                  /* the node that this call should try, or 0 */
};

struct latency_report {
	struct subtree_id subtree;
	uint64_t calls;
	bool complete; /* all the nodes have been timed */
	struct {
		uint32_t node;
		int64_t time; /* 0 if it has not */
		bool is_owner;
	} nodes[NODE_LATENCY_MAX_NODES];
};

struct node_latency *node_latency_new(size_t size);
void node_latency_free(struct node_latency *table);

void node_latency_record(struct node_latency *table, struct subtree_id subtree, uint32_t node,
			 int64_t elapsed, int64_t now);

/* The nodes are those that can be used. Only a call that will be timed can be a trial. */
void node_latency_estimate(struct node_latency *table, struct subtree_id subtree,
			   const struct node_list *nodes, bool timed, int64_t now,
			   struct latency_estimate *estimate);

/* Reports on the next one in use from *cursor, which starts at 0. False after the last. */
bool node_latency_next(struct node_latency *table, size_t *cursor, const struct node_list *nodes,
		       int64_t now, struct latency_report *report);

static inline unsigned
node_latency_index(uint32_t node)
{
	return node % NODE_LATENCY_MAX_NODES;
}

#endif
