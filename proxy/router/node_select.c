#include "proxy/router/node_select.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "proxy/lib/memory.h"

/* An owner is full once each of its links has this many seconds of work queued. */
#define FULL_BACKLOG_SECONDS 1.0

/* A link serves about this many small calls at the same time. */
#define SMALL_CALL_CONCURRENCY 8

/* This is the worker's copy of where a link leads, so that it need not take the link's lock. */
struct link_node {
	const struct config_server *server; /* NULL if the link has been removed */
	union address address;
	uint32_t node;
	uint64_t node_key; /* the same on every host */
};

/* This caches which links a rule names. */
struct rule_owners {
	const struct config_rule *rule;
	bool links[CONFIG_MAX_LINKS];
};

#define OWNER_CACHE_SIZE 8

struct node_selector {
	const struct export *export;
	struct routing_view *view;

	unsigned generation;
	unsigned link_count;
	bool multi_node;
	struct link_node *link_nodes; /* indexed by link */
	struct rule_owners owners[OWNER_CACHE_SIZE];
};

struct node_selector *
node_select_new(const struct export *export, struct routing_view *view)
{
	struct node_selector *selector = NEW(struct node_selector);

	selector->export = export;
	selector->view = view;
	return selector;
}

void
node_select_free(struct node_selector *selector)
{
	free(selector->link_nodes);
	free(selector);
}

static uint64_t
address_key(const union address *address)
{
	if (address->any.sa_family == AF_INET)
		return XXH3_64bits(&address->v4.sin_addr, sizeof(address->v4.sin_addr));
	return XXH3_64bits(&address->v6.sin6_addr, sizeof(address->v6.sin6_addr));
}

/*
 * A node's key is the lowest key of its current addresses, so it depends neither on their order in
 * the conf file nor on addresses that have been removed.
 */
static void
load_links(struct node_selector *selector)
{
	const struct linkset *links = &selector->export->links;
	struct link_node *link_nodes;

	selector->generation = links->generation;
	selector->link_count = links->count;
	selector->multi_node = false;
	link_nodes = selector->link_nodes = must(
		reallocarray(selector->link_nodes, selector->link_count + 1, sizeof(*link_nodes)));
	for (unsigned i = 0; i < selector->link_count; i++) {
		link_nodes[i].server = link_server(links->links[i], &link_nodes[i].address);
		link_nodes[i].node = links->links[i]->node;
		link_nodes[i].node_key = address_key(&link_nodes[i].address);
		selector->multi_node |= link_nodes[i].node != link_nodes[0].node;
	}
	for (unsigned i = 0; i < selector->link_count; i++)
		for (unsigned j = 0; j < selector->link_count; j++)
			if (link_nodes[j].server != NULL &&
			    link_nodes[j].node == link_nodes[i].node &&
			    link_nodes[j].node_key < link_nodes[i].node_key)
				link_nodes[i].node_key = link_nodes[j].node_key;
	memset(selector->owners, 0, sizeof(selector->owners));
}

static void
load_links_if_changed(struct node_selector *selector)
{
	if (selector->generation != selector->export->links.generation)
		load_links(selector);
}

bool
node_select_is_multi_node(struct node_selector *selector)
{
	load_links_if_changed(selector);
	return selector->multi_node;
}

uint64_t
node_select_node_key(struct node_selector *selector, uint32_t node)
{
	load_links_if_changed(selector);
	for (unsigned i = 0; i < selector->link_count; i++)
		if (selector->link_nodes[i].server != NULL && selector->link_nodes[i].node == node)
			return selector->link_nodes[i].node_key;
	return 0;
}

uint32_t
node_select_find_node(struct node_selector *selector, uint64_t key)
{
	load_links_if_changed(selector);
	for (unsigned i = 0; i < selector->link_count; i++)
		if (selector->link_nodes[i].server != NULL &&
		    selector->link_nodes[i].node_key == key)
			return selector->link_nodes[i].node;
	return 0;
}

/* Returns a flag for each link. A rule that names one address of a node names all its links. */
static const bool *
owners_of(struct node_selector *selector, const struct config_rule *rule)
{
	struct rule_owners *owners =
		&selector->owners[(uintptr_t)rule / sizeof(*rule) % OWNER_CACHE_SIZE];

	if (owners->rule == rule)
		return owners->links;
	*owners = (struct rule_owners){ .rule = rule };
	for (const struct link_node *named = selector->link_nodes;
	     named < selector->link_nodes + selector->link_count; named++)
		if (config_servers_contain(rule->servers, rule->server_count, named->server,
					   &named->address))
			for (unsigned i = 0; i < selector->link_count; i++)
				owners->links[i] |= selector->link_nodes[i].node == named->node;
	return owners->links;
}

static bool
needs_subtree_map(const struct node_selector *selector)
{
	return selector->view->subtree_count > 0 ||
	       routing_view_policy(selector->view, selector->export->config) == ROUTING_ADAPTIVE;
}

struct route_hint
node_select_hint(struct node_selector *selector, const struct call *call)
{
	enum config_routing routing = routing_view_policy(selector->view, selector->export->config);
	struct route_hint hint = { 0 };

	if (!node_select_is_multi_node(selector) || call->proc->id == NFS3_NULL)
		return hint;
	if (needs_subtree_map(selector)) {
		hint.subtree = subtree_map_find(selector->view->subtree_map, &call->args.handle);
		hint.by_rule = routing_view_find_rule(selector->view, hint.subtree.digest) != NULL;
	}
	hint.by_affinity = routing == ROUTING_AFFINITY;
	hint.strict = selector->view->incoherent;
	hint.handle_hash = hint.by_affinity ? handle_hash(&call->args.handle) : 0;
	if (proc_is_readdir(call->proc) || call_name((struct call *)call, 0) != NULL)
		node_select_mark_dir(&hint);
	hint.by_latency = routing == ROUTING_ADAPTIVE && !hint.by_rule;
	hint.timed = hint.by_latency && !proc_mutates(call->proc) && !proc_is_readdir(call->proc) &&
		     meter_call_cost(call).io_class == IO_CLASS_SMALL;
	return hint;
}

static bool
is_full(const struct link_candidate *candidate, struct call_cost cost)
{
	return candidate->rate > 0 && cost.io_class != IO_CLASS_COMMIT &&
	       (double)candidate->outstanding >
		       FULL_BACKLOG_SECONDS * candidate->rate *
			       (cost.io_class == IO_CLASS_SMALL ? SMALL_CALL_CONCURRENCY : 1);
}

/*
 * A higher score is better. The owners that a rule names come first, and the rendezvous hash
 * decides among equals.
 */
static uint64_t
link_score(const struct node_selector *selector, const struct route_hint *hint, const bool *owners,
	   unsigned link)
{
	uint64_t seed = hint->handle_hash ^ selector->link_nodes[link].node_key;
	uint64_t score = hint->by_affinity ? XXH3_64bits_withSeed("", 0, seed) >> 1 : 0;

	if (owners != NULL && owners[link])
		score |= UINT64_C(1) << 63;
	return score;
}

/* Keeps the best candidates that are not full. If all are full, the call waits at its owner. */
static unsigned
filter_by_owner(struct node_selector *selector, const struct route_hint *hint,
		struct call_cost cost, bool owner_only, struct link_candidate *candidates,
		unsigned count)
{
	const struct config_rule *rule =
		hint->by_rule ? routing_view_find_rule(selector->view, hint->subtree.digest) : NULL;
	const bool *owners = rule != NULL ? owners_of(selector, rule) : NULL;
	uint64_t scores[CONFIG_MAX_LINKS], best = 0, best_with_room = 0;
	bool has_room = false;
	unsigned kept = 0;

	for (unsigned i = 0; i < count; i++) {
		scores[i] = link_score(selector, hint, owners, candidates[i].link);
		best = scores[i] > best ? scores[i] : best;
		if (!is_full(&candidates[i], cost) && scores[i] >= best_with_room) {
			best_with_room = scores[i];
			has_room = true;
		}
	}
	for (unsigned link = 0; owner_only && link < selector->link_count; link++)
		if (selector->export->links.links[link]->use == LINK_USE_NORMAL &&
		    link_score(selector, hint, owners, link) > best)
			return 0;
	for (unsigned i = 0; i < count; i++)
		if (scores[i] == (has_room && !owner_only && !hint->strict ? best_with_room : best))
			candidates[kept++] = candidates[i];
	return kept;
}

static void
list_nodes(const struct node_selector *selector, const struct link_candidate *candidates,
	   unsigned count, struct node_list *nodes)
{
	uint64_t seen = 0;

	nodes->count = 0;
	for (unsigned i = 0; i < count; i++) {
		uint32_t node = selector->link_nodes[candidates[i].link].node;
		uint64_t bit = UINT64_C(1) << node_latency_index(node);

		if ((seen & bit) == 0)
			nodes->nodes[nodes->count++] = node;
		seen |= bit;
	}
}

static unsigned
filter_by_latency(struct node_selector *selector, const struct route_hint *hint,
		  struct call_cost cost, bool owner_only, struct link_candidate *candidates,
		  float *delays, unsigned count, int64_t now)
{
	/*
	 * link_select_best() assumes that small calls run one after another, which overstates their
	 * queue. The delay is scaled to match.
	 */
	float overlap = cost.io_class == IO_CLASS_SMALL ? SMALL_CALL_CONCURRENCY : 1;
	struct latency_estimate estimate;
	struct node_list nodes;
	unsigned kept = 0;

	list_nodes(selector, candidates, count, &nodes);
	node_latency_estimate(selector->view->latency, hint->subtree, &nodes,
			      hint->timed && !owner_only, now, &estimate);
	for (unsigned i = 0; i < count; i++) {
		uint32_t node = selector->link_nodes[candidates[i].link].node;

		if (estimate.trial_node != 0 && node != estimate.trial_node)
			continue;
		if (estimate.has_slow_node)
			delays[kept] = estimate.delays[node_latency_index(node)] * overlap;
		candidates[kept++] = candidates[i];
	}
	return kept;
}

unsigned
node_select_filter(struct node_selector *selector, const struct route_hint *hint,
		   struct call_cost cost, bool owner_only, struct link_candidate *candidates,
		   float *delays, unsigned count, int64_t now)
{
	memset(delays, 0, count * sizeof(*delays));
	/* A link may have been added since the hint was computed. */
	if (selector->generation != selector->export->links.generation ||
	    candidates[count - 1].link >= selector->link_count)
		load_links(selector);
	if (hint->by_latency)
		return filter_by_latency(selector, hint, cost, owner_only, candidates, delays,
					 count, now);
	if (hint->by_affinity || hint->by_rule)
		return filter_by_owner(selector, hint, cost, owner_only, candidates, count);
	return count;
}

void
node_select_learn(struct node_selector *selector, const struct route_hint *hint,
		  const struct call *call, struct reply *reply, uint32_t node, int64_t elapsed,
		  int64_t now)
{
	if (selector->multi_node && needs_subtree_map(selector))
		subtree_map_learn(selector->view->subtree_map, call, reply);
	if (hint->timed)
		node_latency_record(selector->view->latency, hint->subtree, node, elapsed, now);
}
