/* Which links may take a call now, and which of them should. One worker's thread. */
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
	unsigned node_rotation; /* for calls to a given node, which must not upset the others' turns
				 */
};

struct link_filter {
	struct call_cost cost;
	uint32_t node;         /* or NODE_ANY */
	enum link_use min_use; /* the worst health that will do */
	unsigned except_link;  /* or NO_LINK */
	const struct route_hint *hint;
	bool owner_only;      /* see node_select_filter() */
	uint32_t except_node; /* or NODE_ANY */
};

/* Picks among the healthiest links that meet the demand. Returns false if none does. */
bool link_select(struct link_selector *selector, const struct link_filter *filter,
		 struct link_candidate *chosen, int64_t now);

/*
 * There must be a candidate. `delays`, unless NULL, has the seconds that each takes on top. `turn`
 * grows with each call, and breaks ties.
 */
const struct link_candidate *link_select_best(enum config_routing routing,
					      const struct link_candidate *candidates,
					      const float *delays, unsigned count, uint32_t bytes,
					      unsigned rotation, int64_t now);

/* Of the links that a call should take, those that are idle and not much slower than the best. */
unsigned link_select_count_idle(struct link_selector *selector, const struct call *call,
				int64_t now);

/* Whether some link of the node may be used freely. */
bool link_select_node_is_healthy(const struct linkset *links, uint32_t node);

bool link_select_any_usable(const struct linkset *links);
bool link_select_any_responsive(const struct linkset *links);

/*
 * Whether the link is unresponsive while another has stayed well, and has promptly answered a probe
 * that was sent since. If none has, it may be the whole NAS that is slow or is just coming back,
 * and sending its calls again would only add to its load.
 */
bool link_select_link_fails_alone(const struct linkset *links, const struct link *link);

/* The same for all links of a node. */
bool link_select_node_fails_alone(const struct linkset *links, uint32_t node);

/* Whether no link leads to the node, while others have been serving for a while. */
bool link_select_node_is_gone(const struct linkset *links, uint32_t node, int64_t now);

#endif
