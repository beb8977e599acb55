/*
 * The routing view is what an export's workers share about which node owns what. `nfsplus-status
 * --view` prints it.
 *
 * The main thread creates and updates the view. Any thread may read it.
 */
#ifndef PROXY_ROUTER_ROUTING_VIEW_H
#define PROXY_ROUTER_ROUTING_VIEW_H

#include "proxy/router/node_latency.h"

struct owned_subtree {
	struct path_digest top;
	const struct config_rule *rule;
};

struct routing_view {
	struct subtree_map *subtree_map;
	struct node_latency *latency;
	atomic_bool incoherent; /* the nodes disagree, so each file is kept on one node */

	/* This has the export's rules, deepest first. It is empty if none names servers. */
	struct owned_subtree *subtrees;
	size_t subtree_count;
};

/* `cache` is NULL for an export that is not cached. */
struct routing_view *routing_view_new(const struct config *config, const struct export *export,
				      struct meta_export *cache);
void routing_view_free(struct routing_view *view);

/* This must be called while the workers are paused, in the same pause as monitor_update(). */
void routing_view_update(struct routing_view *view, const struct config *config,
			 const struct export *export);

/* Returns the configured routing, or ROUTING_AFFINITY if the nodes are not coherent. */
enum config_routing routing_view_policy(const struct routing_view *view,
					const struct config_export *config);

/* Returns the innermost rule that covers `digest` if that rule names servers, or else NULL. */
const struct config_rule *routing_view_find_rule(const struct routing_view *view,
						 struct path_digest digest);

#endif
