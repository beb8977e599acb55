#include "proxy/router/routing_view.h"

#include <stdlib.h>

#include "nfs/path.h"
#include "proxy/lib/memory.h"

/* The exports share these numbers of entries equally. When full, they take 6 MiB and 5 MiB. */
#define TOTAL_HANDLES 262144U
#define TOTAL_SUBTREES 4096U

static int
deeper_first(const void *a, const void *b)
{
	return (int)path_digest_depth(((const struct owned_subtree *)b)->top) -
	       (int)path_digest_depth(((const struct owned_subtree *)a)->top);
}

void
routing_view_update(struct routing_view *view, const struct config *config,
		    const struct export *export)
{
	bool has_owners = false;

	free(view->subtrees);
	view->subtree_count = 0;
	view->subtrees = must(calloc(config->rule_count + 1, sizeof(*view->subtrees)));
	for (size_t i = 0; i < config->rule_count; i++) {
		const struct config_rule *rule = &config->rules[i];

		if (&config->exports[rule->export] != export->config)
			continue;
		view->subtrees[view->subtree_count++] = (struct owned_subtree){
			path_digest_of_path(path_below(rule->path, export->config->name)), rule
		};
		has_owners |= rule->server_count > 0;
	}
	if (!has_owners)
		view->subtree_count = 0;
	qsort(view->subtrees, view->subtree_count, sizeof(*view->subtrees), deeper_first);
}

struct routing_view *
routing_view_new(const struct config *config, const struct export *export,
		 struct meta_export *cache)
{
	struct routing_view *view = NEW(struct routing_view);

	view->subtree_map = subtree_map_new(export, cache, TOTAL_HANDLES / config->export_count);
	view->latency = node_latency_new(TOTAL_SUBTREES / config->export_count);
	routing_view_update(view, config, export);
	return view;
}

void
routing_view_free(struct routing_view *view)
{
	subtree_map_free(view->subtree_map);
	node_latency_free(view->latency);
	free(view->subtrees);
	free(view);
}

enum config_routing
routing_view_policy(const struct routing_view *view, const struct config_export *config)
{
	return view->incoherent ? ROUTING_AFFINITY : config->routing;
}

const struct config_rule *
routing_view_find_rule(const struct routing_view *view, struct path_digest digest)
{
	for (size_t i = 0; i < view->subtree_count; i++)
		if (path_digest_is_within(digest, view->subtrees[i].top))
			return view->subtrees[i].rule->server_count > 0 ? view->subtrees[i].rule
									: NULL;
	return NULL;
}
