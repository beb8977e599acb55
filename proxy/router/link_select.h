/*
 * Selects the link for a call, in three steps:
 *
 * 1. Of the links that pass the caller's filter, only the healthiest are candidates.
 * 2. node_select.h narrows the candidates to the nodes that own the file, or adds a delay to the
 *    others.
 * 3. link_select_best() takes the candidate that will finish the call first, which is after
 *    (outstanding bytes + the call's bytes) / rate + delay. With `routing = round-robin`, it takes
 *    each in turn instead.
 *
 * A selector belongs to one worker's thread. Any thread may call the functions that take a linkset.
 */
#ifndef PROXY_ROUTER_LINK_SELECT_H
#define PROXY_ROUTER_LINK_SELECT_H

#include "proxy/link/conn_pool.h"
#include "proxy/router/node_select.h"

#define NO_LINK CONFIG_MAX_LINKS

struct link_selector {
	const struct export *export;
	struct linkset *links;
	struct node_selector *node_selector;
	struct conn_pool *pool;
	unsigned rotation[IO_CLASS_COUNT];
	/* Calls for a given node rotate separately, so that they do not skew `rotation`. */
	unsigned node_rotation;
};

struct link_filter {
	struct call_cost cost;
	uint32_t node;         /* or NODE_ANY */
	enum link_use min_use; /* the worst health that is acceptable */
	unsigned except_link;  /* or NO_LINK */
	const struct route_hint *hint;
	bool owner_only;      /* see node_select_filter() */
	uint32_t except_node; /* or NODE_ANY */
};

/* Selects a link that passes `filter`. Returns false if there is none. */
bool link_select(struct link_selector *selector, const struct link_filter *filter,
		 struct link_candidate *chosen, int64_t now);

/*
 * `count` must be at least 1. `delays`, unless NULL, has each candidate's extra delay in seconds.
 * The caller increments `rotation` for each call, which breaks ties.
 */
const struct link_candidate *link_select_best(enum config_routing routing,
					      const struct link_candidate *candidates,
					      const float *delays, unsigned count, uint32_t bytes,
					      unsigned rotation, int64_t now);

/* Returns how many of the candidates for `call` are idle and not much slower than the fastest. */
unsigned link_select_count_idle(struct link_selector *selector, const struct call *call,
				int64_t now);

/* Returns whether some link of `node` is in LINK_USE_NORMAL. */
bool link_select_node_is_healthy(const struct linkset *links, uint32_t node);

/*
 * These return whether some link can carry at least COMMITs, and whether some healthy link answers
 * its probes promptly.
 */
bool link_select_any_usable(const struct linkset *links);
bool link_select_any_responsive(const struct linkset *links);

/*
 * Returns whether `link` is unresponsive, while another link has stayed healthy and has promptly
 * answered a probe sent since then. Without such a link, the whole NAS may be slow or just coming
 * back, and resending calls would only add to its load.
 */
bool link_select_link_fails_alone(const struct linkset *links, const struct link *link);

/* Returns whether link_select_link_fails_alone() is true for every link of `node`. */
bool link_select_node_fails_alone(const struct linkset *links, uint32_t node);

/* Returns whether `node` has no usable link although other links have been up for a while. */
bool link_select_node_is_gone(const struct linkset *links, uint32_t node, int64_t now);

#endif
