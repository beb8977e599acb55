/* Steers one worker's calls toward the nodes that own their files. Its worker's thread. */
#ifndef PROXY_ROUTER_NODE_SELECT_H
#define PROXY_ROUTER_NODE_SELECT_H

#include "proxy/link/link.h"
#include "proxy/router/routing_view.h"

struct node_selector;

/* A link that may take the call, as measured in the call's lane. */
struct link_candidate {
	unsigned link;
	uint64_t outstanding;
	double rate; /* 0 if unknown */
	int64_t measured_at;
};

/* Where one call should go. All zeros is anywhere. */
struct route_hint {
	bool by_rule;     /* a rule names its owners */
	bool by_affinity; /* `routing = affinity`: its owner follows from `file` */
	bool strict;      /* it waits for an owner that is full, as the nodes are not coherent */
	bool by_latency;  /* `routing = adaptive`: it goes by the times of its region */
	bool timed;       /* its time says how near the node is to the file */
	uint64_t handle_hash; /* the hash of its handle */
	struct subtree_id subtree;
};

/* Nodes that are not coherent must not share directories, as a RENAME can change any two. */
static inline void
node_select_mark_dir(struct route_hint *hint)
{
	if (hint->strict)
		hint->handle_hash = 0;
}

struct node_selector *node_select_new(const struct export *export, struct routing_view *view);
void node_select_free(struct node_selector *selector);

bool node_select_is_multi_node(struct node_selector *selector);

/* A name for the node that is the same in every run and on every host; 0 if it has no link. */
uint64_t node_select_node_key(struct node_selector *selector, uint32_t node);

/* Returns 0 if no node has that key. */
uint32_t node_select_find_node(struct node_selector *selector, uint64_t key);

/* Once for a call. The course may be kept across a reload. */
struct route_hint node_select_hint(struct node_selector *selector, const struct call *call);

/*
 * Keeps the candidates that the call should take, unless those are all full, and returns how many.
 * With `loyal` it keeps none rather than leave an owner that is well. Sets the delay of each.
 */
unsigned node_select_filter(struct node_selector *selector, const struct route_hint *hint,
			    struct call_cost cost, bool owner_only,
			    struct link_candidate *candidates, float *delays, unsigned count,
			    int64_t now);

/* For each reply, which that node took so long to give. */
void node_select_learn(struct node_selector *selector, const struct route_hint *hint,
		       const struct call *call, struct reply *reply, uint32_t node, int64_t elapsed,
		       int64_t now);

#endif
