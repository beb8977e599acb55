/* What an export's workers share about which node owns what. Any thread, once it is made. */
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
	atomic_bool incoherent; /* its nodes disagree, so each file is kept on one of them */

	/* All of the export's rules if any names servers, the deepest first; else none. */
	struct owned_subtree *subtrees;
	size_t subtree_count;
};

/* The volume may be NULL. */
struct routing_view *routing_view_new(const struct config *config, const struct export *export,
				      struct meta_export *cache);
void routing_view_free(struct routing_view *view);

/* While the workers pause, and together with monitor_update(). */
void routing_view_update(struct routing_view *view, const struct config *config,
			 const struct export *export);

/* The routing that is in force. */
enum config_routing routing_view_policy(const struct routing_view *view,
					const struct config_export *config);

/* The rule that names a subtree's owners, or NULL. */
const struct config_rule *routing_view_find_rule(const struct routing_view *view,
						 struct path_digest digest);

#endif
