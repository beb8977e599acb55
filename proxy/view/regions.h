/*
 * How fast each node answers small calls for each subtree in use, from which it is inferred who
 * owns it. A node's time is the least of its last few, as queues and disks only ever add. Any
 * thread.
 */
#ifndef PROXY_VIEW_REGIONS_H
#define PROXY_VIEW_REGIONS_H

#include "proxy/view/atlas.h"

/* Nodes whose numbers are this far apart share a place, and then neither is learned of. */
#define REGIONS_MAX_NODES 64

struct regions;

struct node_list {
	uint32_t nodes[REGIONS_MAX_NODES];
	unsigned count;
};

/* What is known of a subtree. */
struct advice_on_nodes {
	bool steers;                     /* some node is slower than another */
	float delays[REGIONS_MAX_NODES]; /* in seconds, beyond the fastest; see region_place() */
	uint32_t trial;                  /* the node that this call should try, or 0 */
};

struct region_report {
	struct locus locus;
	uint64_t calls;
	bool complete; /* all the nodes have been timed */
	struct {
		uint32_t node;
		int64_t time; /* 0 if it has not */
		bool is_near;
	} nodes[REGIONS_MAX_NODES];
};

struct regions *regions_new(size_t size);
void regions_free(struct regions *regions);

void regions_note(struct regions *regions, struct locus locus, uint32_t node, int64_t took,
		  int64_t now);

/* The nodes are those that can be used. Only a call that will be timed can be a trial. */
void regions_advise(struct regions *regions, struct locus locus, const struct node_list *nodes,
		    bool timed, int64_t now, struct advice_on_nodes *advice);

/* Reports on the next one in use from *cursor, which starts at 0. False after the last. */
bool regions_next(struct regions *regions, size_t *cursor, const struct node_list *nodes,
		  int64_t now, struct region_report *report);

static inline unsigned
region_place(uint32_t node)
{
	return node % REGIONS_MAX_NODES;
}

#endif
