/* What an export's workers share about which node owns what. Any thread, once it is made. */
#ifndef PROXY_VIEW_VIEW_H
#define PROXY_VIEW_VIEW_H

#include "proxy/view/regions.h"

struct owned_subtree {
	struct path_digest top;
	const struct config_rule *rule;
};

struct view {
	struct atlas *atlas;
	struct regions *regions;
	atomic_bool incoherent; /* its nodes disagree, so each file is kept on one of them */

	/* All of the export's rules if any names servers, the deepest first; else none. */
	struct owned_subtree *subtrees;
	size_t subtree_count;
};

/* The volume may be NULL. */
struct view *view_new(const struct config *config, const struct export *export,
		      struct meta_export *volume);
void view_free(struct view *view);

/* While the workers pause, and together with monitor_update(). */
void view_update(struct view *view, const struct config *config, const struct export *export);

/* The routing that is in force. */
enum config_routing view_routing(const struct view *view, const struct config_export *config);

/* The rule that names a subtree's owners, or NULL. */
const struct config_rule *view_rule(const struct view *view, struct path_digest lineage);

#endif
