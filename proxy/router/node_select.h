/*
 * Directs calls to the nodes that own their files. A call's owner comes from one of these:
 * - A `[rule]` with `servers` names the owners of a subtree.
 * - `routing = affinity` uses rendezvous hashing of the file's handle and the nodes' addresses. All
 *   hosts thus agree, and losing a node moves only that node's files.
 * - `routing = adaptive` adds a delay to the nodes that are slow for the subtree (see
 *   node_latency.h).
 *
 * Every node can serve every file, so a call goes elsewhere while its owner is down or full.
 *
 * A selector belongs to one worker's thread.
 */
#ifndef PROXY_ROUTER_NODE_SELECT_H
#define PROXY_ROUTER_NODE_SELECT_H

#include "proxy/link/link.h"
#include "proxy/router/routing_view.h"

struct node_selector;

/* This is a link that may take a call, with its measurements for the call's I/O class. */
struct link_candidate {
	unsigned link;
	uint64_t outstanding;
	double rate; /* bytes per second; 0 if unknown */
	int64_t measured_at;
	int64_t steady_since; /* see struct meter */
};

/* A hint says where one call should go. All zeros means anywhere. */
struct route_hint {
	bool by_rule;     /* a rule names the owners */
	bool by_affinity; /* `routing = affinity`: the owner follows from `handle_hash` */
	bool strict;      /* wait for a full owner, as the nodes are not coherent */
	bool by_latency;  /* `routing = adaptive`: use the latencies of `subtree` */
	bool timed;       /* the call's latency is a sample for node_latency.h */
	uint64_t handle_hash;
	struct subtree_id subtree;
};

/*
 * Marks the call as one on a directory. If the nodes are not coherent, all directories get the same
 * owner, because a RENAME can change any two.
 */
static inline void
node_select_mark_dir(struct route_hint *hint)
{
	if (hint->strict)
		hint->handle_hash = 0;
}

struct node_selector *node_select_new(const struct export *export, struct routing_view *view);
void node_select_free(struct node_selector *selector);

bool node_select_is_multi_node(struct node_selector *selector);

/* Returns a key for `node` that is the same in all runs on all hosts, or 0 if it has no link. */
uint64_t node_select_node_key(struct node_selector *selector, uint32_t node);

/* Returns the node with `key`, or 0 if there is none. */
uint32_t node_select_find_node(struct node_selector *selector, uint64_t key);

/* Computes the hint for `call`. A hint holds no pointers, so it may be kept across a reload. */
struct route_hint node_select_hint(struct node_selector *selector, const struct call *call);

/*
 * Reduces `candidates` to those that the call should use, fills in `delays`, and returns the new
 * count. `count` must be at least 1. A full owner is passed over if another candidate has room.
 * With `owner_only`, which is for hedges, it returns 0 rather than leave an owner that is healthy.
 */
unsigned node_select_filter(struct node_selector *selector, const struct route_hint *hint,
			    struct call_cost cost, bool owner_only,
			    struct link_candidate *candidates, float *delays, unsigned count,
			    int64_t now);

/* Learns from a reply that `node` gave after `elapsed`. */
void node_select_learn(struct node_selector *selector, const struct route_hint *hint,
		       const struct call *call, struct reply *reply, uint32_t node, int64_t elapsed,
		       int64_t now);

#endif
