#include "proxy/view/helm.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "proxy/base/memory.h"

/* An owner is full once each of its links has this many seconds of work. */
#define FULL_AFTER 1.0

/* Small calls overlap on a link, about so many at a time. */
#define SMALL_OVERLAP 8

/* Where a link leads. */
struct berth {
	const struct config_server *server; /* NULL once the link has gone */
	union address address;
	uint32_t node;
	uint64_t node_key; /* the same on every client */
};

/* The links that a rule names, remembered for a few rules. */
struct owners {
	const struct config_rule *rule;
	bool links[CONFIG_MAX_LINKS];
};

#define OWNERS_KEPT 8

struct helm {
	const struct export *export;
	struct view *view;

	unsigned generation;
	unsigned count;
	bool several_nodes;
	struct berth *berths; /* by link */
	struct owners owners[OWNERS_KEPT];
};

struct helm *
helm_new(const struct export *export, struct view *view)
{
	struct helm *helm = NEW(struct helm);

	helm->export = export;
	helm->view = view;
	return helm;
}

void
helm_free(struct helm *helm)
{
	free(helm->berths);
	free(helm);
}

static uint64_t
key_of(const union address *address)
{
	if (address->any.sa_family == AF_INET)
		return XXH3_64bits(&address->v4.sin_addr, sizeof(address->v4.sin_addr));
	return XXH3_64bits(&address->v6.sin6_addr, sizeof(address->v6.sin6_addr));
}

/*
 * A node goes by the lowest key of its present addresses, so neither the order in the conf file nor
 * what was once there plays a part.
 */
static void
survey(struct helm *helm)
{
	const struct linkset *links = &helm->export->links;
	struct berth *berths;

	helm->generation = links->generation;
	helm->count = links->count;
	helm->several_nodes = false;
	berths = helm->berths = must(reallocarray(helm->berths, helm->count + 1, sizeof(*berths)));
	for (unsigned i = 0; i < helm->count; i++) {
		berths[i].server = link_server(links->links[i], &berths[i].address);
		berths[i].node = links->links[i]->node;
		berths[i].node_key = key_of(&berths[i].address);
		helm->several_nodes |= berths[i].node != berths[0].node;
	}
	for (unsigned i = 0; i < helm->count; i++)
		for (unsigned j = 0; j < helm->count; j++)
			if (berths[j].server != NULL && berths[j].node == berths[i].node &&
			    berths[j].node_key < berths[i].node_key)
				berths[i].node_key = berths[j].node_key;
	memset(helm->owners, 0, sizeof(helm->owners));
}

static void
survey_if_changed(struct helm *helm)
{
	if (helm->generation != helm->export->links.generation)
		survey(helm);
}

bool
helm_has_several_nodes(struct helm *helm)
{
	survey_if_changed(helm);
	return helm->several_nodes;
}

uint64_t
helm_node_key(struct helm *helm, uint32_t node)
{
	survey_if_changed(helm);
	for (unsigned i = 0; i < helm->count; i++)
		if (helm->berths[i].server != NULL && helm->berths[i].node == node)
			return helm->berths[i].node_key;
	return 0;
}

uint32_t
helm_find_node(struct helm *helm, uint64_t key)
{
	survey_if_changed(helm);
	for (unsigned i = 0; i < helm->count; i++)
		if (helm->berths[i].server != NULL && helm->berths[i].node_key == key)
			return helm->berths[i].node;
	return 0;
}

/* To name one address of a node is to name all its links. */
static const bool *
owners_of(struct helm *helm, const struct config_rule *rule)
{
	struct owners *owners = &helm->owners[(uintptr_t)rule / sizeof(*rule) % OWNERS_KEPT];

	if (owners->rule == rule)
		return owners->links;
	*owners = (struct owners){ .rule = rule };
	for (const struct berth *named = helm->berths; named < helm->berths + helm->count; named++)
		if (config_servers_name(rule->servers, rule->server_count, named->server,
					&named->address))
			for (unsigned i = 0; i < helm->count; i++)
				owners->links[i] |= helm->berths[i].node == named->node;
	return owners->links;
}

static bool
needs_atlas(const struct helm *helm)
{
	return helm->view->subtree_count > 0 ||
	       view_routing(helm->view, helm->export->config) == ROUTING_ADAPTIVE;
}

struct course
helm_plot(struct helm *helm, const struct call *call)
{
	enum config_routing routing = view_routing(helm->view, helm->export->config);
	struct course course = { 0 };

	if (!helm_has_several_nodes(helm) || call->proc->id == NFS3_NULL)
		return course;
	if (needs_atlas(helm)) {
		course.locus = atlas_find(helm->view->atlas, &call->args.handle);
		course.owned = view_rule(helm->view, course.locus.lineage) != NULL;
	}
	course.affine = routing == ROUTING_AFFINITY;
	course.strict = helm->view->incoherent;
	course.file = course.affine ? handle_hash(&call->args.handle) : 0;
	if (proc_is_readdir(call->proc) || call_name((struct call *)call, 0) != NULL)
		course_for_directory(&course);
	course.learns = routing == ROUTING_ADAPTIVE && !course.owned;
	course.timed = course.learns && !proc_mutates(call->proc) && !proc_is_readdir(call->proc) &&
		       meter_call_cost(call).io_class == IO_CLASS_SMALL;
	return course;
}

static bool
is_full(const struct candidate *candidate, struct call_cost call_cost)
{
	return candidate->rate > 0 && call_cost.io_class != IO_CLASS_COMMIT &&
	       (double)candidate->outstanding >
		       FULL_AFTER * candidate->rate *
			       (call_cost.io_class == IO_CLASS_SMALL ? SMALL_OVERLAP : 1);
}

/* How much the call wants a link: the named owners above all others, and then by rendezvous. */
static uint64_t
score_of(const struct helm *helm, const struct course *course, const bool *owners, unsigned link)
{
	uint64_t score = 0;

	if (course->affine)
		score = XXH3_64bits_withSeed("", 0, course->file ^ helm->berths[link].node_key) >>
			1;
	if (owners != NULL && owners[link])
		score |= UINT64_C(1) << 63;
	return score;
}

/* If all are full, the call may as well wait where it belongs. */
static unsigned
keep_owners(struct helm *helm, const struct course *course, struct call_cost call_cost, bool loyal,
	    struct candidate *candidates, unsigned count)
{
	const struct config_rule *rule =
		course->owned ? view_rule(helm->view, course->locus.lineage) : NULL;
	const bool *owners = rule != NULL ? owners_of(helm, rule) : NULL;
	uint64_t scores[CONFIG_MAX_LINKS], best = 0, best_with_room = 0;
	bool has_room = false;
	unsigned kept = 0;

	for (unsigned i = 0; i < count; i++) {
		scores[i] = score_of(helm, course, owners, candidates[i].link);
		best = scores[i] > best ? scores[i] : best;
		if (!is_full(&candidates[i], call_cost) && scores[i] >= best_with_room) {
			best_with_room = scores[i];
			has_room = true;
		}
	}
	for (unsigned link = 0; loyal && link < helm->count; link++)
		if (helm->export->links.links[link]->use == LINK_USE_NORMAL &&
		    score_of(helm, course, owners, link) > best)
			return 0;
	for (unsigned i = 0; i < count; i++)
		if (scores[i] == (has_room && !loyal && !course->strict ? best_with_room : best))
			candidates[kept++] = candidates[i];
	return kept;
}

static void
list_nodes(const struct helm *helm, const struct candidate *candidates, unsigned count,
	   struct node_list *nodes)
{
	uint64_t places = 0;

	nodes->count = 0;
	for (unsigned i = 0; i < count; i++) {
		uint32_t node = helm->berths[candidates[i].link].node;
		uint64_t place = UINT64_C(1) << region_place(node);

		if ((places & place) == 0)
			nodes->nodes[nodes->count++] = node;
		places |= place;
	}
}

static unsigned
follow_advice(struct helm *helm, const struct course *course, struct call_cost call_cost,
	      bool loyal, struct candidate *candidates, float *delays, unsigned count, int64_t now)
{
	/* The link's measure has each small call wait for all before it. */
	float overlap = call_cost.io_class == IO_CLASS_SMALL ? SMALL_OVERLAP : 1;
	struct advice_on_nodes advice;
	struct node_list nodes;
	unsigned kept = 0;

	list_nodes(helm, candidates, count, &nodes);
	regions_advise(helm->view->regions, course->locus, &nodes, course->timed && !loyal, now,
		       &advice);
	for (unsigned i = 0; i < count; i++) {
		uint32_t node = helm->berths[candidates[i].link].node;

		if (advice.trial != 0 && node != advice.trial)
			continue;
		if (advice.steers)
			delays[kept] = advice.delays[region_place(node)] * overlap;
		candidates[kept++] = candidates[i];
	}
	return kept;
}

unsigned
helm_narrow(struct helm *helm, const struct course *course, struct call_cost call_cost, bool loyal,
	    struct candidate *candidates, float *delays, unsigned count, int64_t now)
{
	memset(delays, 0, count * sizeof(*delays));
	/* A link may have come since the course was set. */
	if (helm->generation != helm->export->links.generation ||
	    candidates[count - 1].link >= helm->count)
		survey(helm);
	if (course->learns)
		return follow_advice(helm, course, call_cost, loyal, candidates, delays, count,
				     now);
	if (course->affine || course->owned)
		return keep_owners(helm, course, call_cost, loyal, candidates, count);
	return count;
}

void
helm_learn(struct helm *helm, const struct course *course, const struct call *call,
	   struct reply *reply, uint32_t node, int64_t took, int64_t now)
{
	if (helm->several_nodes && needs_atlas(helm))
		atlas_learn(helm->view->atlas, call, reply);
	if (course->timed)
		regions_note(helm->view->regions, course->locus, node, took, now);
}
