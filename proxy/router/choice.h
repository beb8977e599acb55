/* Which links may take a call now, and which of them should. One worker's thread. */
#ifndef PROXY_ROUTER_CHOICE_H
#define PROXY_ROUTER_CHOICE_H

#include "proxy/link/pool.h"
#include "proxy/router/pick.h"
#include "proxy/view/helm.h"

#define NO_LINK CONFIG_MAX_LINKS

struct chooser {
	const struct export *export;
	struct linkset *links;
	struct helm *helm;
	struct conn_pool *pool;
	unsigned turns[IO_CLASS_COUNT];
	unsigned node_turn; /* for calls to a given node, which must not upset the others' turns */
};

struct link_demand {
	struct call_cost load;
	uint32_t node;       /* or NODE_ANY */
	enum link_use least; /* the worst health that will do */
	unsigned except;     /* or NO_LINK */
	const struct course *course;
	bool loyal;           /* see helm_narrow() */
	uint32_t except_node; /* or NODE_ANY */
};

/* Picks among the healthiest links that meet the demand. Returns false if none does. */
bool choose_link(struct chooser *chooser, const struct link_demand *demand,
		 struct candidate *chosen, int64_t now);

/* Of the links that a call should take, those that are idle and not much slower than the best. */
unsigned count_idle_links(struct chooser *chooser, const struct call *call, int64_t now);

/* Whether some link of the node may be used freely. */
bool node_is_well(const struct linkset *links, uint32_t node);

bool any_link_is_usable(const struct linkset *links);
bool any_link_is_prompt(const struct linkset *links);

/*
 * Whether the link is unresponsive while another has stayed well, and has promptly answered a probe
 * that was sent since. If none has, it may be the whole NAS that is slow or is just coming back,
 * and sending its calls again would only add to its load.
 */
bool link_fails_alone(const struct linkset *links, const struct link *link);

/* The same for all links of a node. */
bool node_fails_alone(const struct linkset *links, uint32_t node);

/* Whether no link leads to the node, while others have been serving for a while. */
bool node_is_gone(const struct linkset *links, uint32_t node, int64_t now);

#endif
