#include "proxy/view/view.h"

#include <stdlib.h>
#include <sys/param.h>

#include "nfs/path.h"
#include "proxy/base/memory.h"

/* Over all exports: 6 MiB and 5 MiB when full. */
#define HANDLES 262144U
#define REGIONS 4096U

static int
deeper_first(const void *a, const void *b)
{
	return (int)path_digest_depth(((const struct owned_subtree *)b)->top) -
	       (int)path_digest_depth(((const struct owned_subtree *)a)->top);
}

void
view_update(struct view *view, const struct config *config, const struct export *export)
{
	bool owned = false;

	free(view->subtrees);
	view->subtree_count = 0;
	view->subtrees = must(calloc(config->rule_count + 1, sizeof(*view->subtrees)));
	for (size_t at = 0; at < config->rule_count; at++) {
		const struct config_rule *rule = &config->rules[at];

		if (&config->exports[rule->export] != export->config)
			continue;
		view->subtrees[view->subtree_count++] = (struct owned_subtree){
			path_digest_of_path(path_below(rule->path, export->config->name)), rule
		};
		owned |= rule->server_count > 0;
	}
	if (!owned)
		view->subtree_count = 0;
	qsort(view->subtrees, view->subtree_count, sizeof(*view->subtrees), deeper_first);
}

struct view *
view_new(const struct config *config, const struct export *export, struct meta_export *volume)
{
	struct view *view = NEW(struct view);

	view->atlas = atlas_new(export, volume, HANDLES / config->export_count);
	view->regions = regions_new(REGIONS / config->export_count);
	view_update(view, config, export);
	return view;
}

void
view_free(struct view *view)
{
	atlas_free(view->atlas);
	regions_free(view->regions);
	free(view->subtrees);
	free(view);
}

enum config_routing
view_routing(const struct view *view, const struct config_export *config)
{
	return view->incoherent ? ROUTING_AFFINITY : config->routing;
}

const struct config_rule *
view_rule(const struct view *view, struct path_digest lineage)
{
	for (size_t i = 0; i < view->subtree_count; i++)
		if (path_digest_is_within(lineage, view->subtrees[i].top))
			return view->subtrees[i].rule->server_count > 0 ? view->subtrees[i].rule
									: NULL;
	return NULL;
}
