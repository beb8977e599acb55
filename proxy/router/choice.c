#include "proxy/router/choice.h"

#include <sys/param.h>

#include "proxy/base/clock.h"

/* After an outage of all links, how long the first one back waits for the other nodes. */
#define NODE_GRACE (3 * SECOND)

#define MUCH_SLOWER 3

/* Orders links by health. One that is being eased in and has its fill ranks below its peers. */
static unsigned
rank_of(const struct link *link, enum link_use use)
{
	return 2 * use + (link->in_flight < link->max_in_flight);
}

static unsigned
find_candidates(struct chooser *chooser, const struct link_demand *demand,
		struct candidate *candidates, float *delays, int64_t now)
{
	unsigned count = 0, best = 0;

	for (unsigned i = 0, links = chooser->links->count; i < links; i++) {
		const struct link *link = chooser->links->links[i];
		const struct link_gauge *gauge = &link->gauges[demand->load.io_class];
		enum link_use use = link->use;
		unsigned rank = rank_of(link, use);

		if (use < demand->least || rank < best || i == demand->except ||
		    (demand->node != NODE_ANY && link->node != demand->node) ||
		    (demand->except_node != NODE_ANY && link->node == demand->except_node) ||
		    !conn_pool_ready(chooser->pool, i, now))
			continue;
		if (rank > best) {
			best = rank;
			count = 0;
		}
		candidates[count++] = (struct candidate){ i, gauge->outstanding, gauge->rate,
							  gauge->measured_at };
	}
	return count > 0 ? helm_narrow(chooser->helm, demand->course, demand->load, demand->loyal,
				       candidates, delays, count, now)
			 : 0;
}

bool
choose_link(struct chooser *chooser, const struct link_demand *demand, struct candidate *chosen,
	    int64_t now)
{
	struct candidate candidates[CONFIG_MAX_LINKS];
	float delays[CONFIG_MAX_LINKS];
	unsigned count = find_candidates(chooser, demand, candidates, delays, now);
	unsigned *turn = demand->node != NODE_ANY ? &chooser->node_turn
						  : &chooser->turns[demand->load.io_class];

	if (count > 0)
		*chosen = *pick_link(chooser->export->config->routing, candidates, delays, count,
				     demand->load.bytes, (*turn)++, now);
	return count > 0;
}

unsigned
count_idle_links(struct chooser *chooser, const struct call *call, int64_t now)
{
	struct course course = helm_plot(chooser->helm, call);
	struct link_demand demand = { .load = meter_call_cost(call),
				      .least = LINK_USE_NORMAL,
				      .except = NO_LINK,
				      .course = &course };
	struct candidate candidates[CONFIG_MAX_LINKS];
	float delays[CONFIG_MAX_LINKS];
	unsigned count = find_candidates(chooser, &demand, candidates, delays, now), idle = 0;
	double best = 0;

	for (unsigned i = 0; i < count; i++)
		best = MAX(best, candidates[i].rate);
	/* A node that does not own the file is of use if its detour is under half the call. */
	for (unsigned i = 0; i < count; i++)
		idle += candidates[i].outstanding == 0 &&
			delays[i] * best < demand.load.bytes / 2.0 &&
			(candidates[i].rate == 0 || candidates[i].rate >= best / MUCH_SLOWER);
	return idle;
}

bool
node_is_well(const struct linkset *links, uint32_t node)
{
	for (unsigned i = 0, count = links->count; i < count; i++)
		if (links->links[i]->node == node && links->links[i]->use == LINK_USE_NORMAL)
			return true;
	return false;
}

bool
any_link_is_usable(const struct linkset *links)
{
	for (unsigned i = 0, count = links->count; i < count; i++)
		if (links->links[i]->use >= LINK_USE_COMMIT_ONLY)
			return true;
	return false;
}

bool
any_link_is_prompt(const struct linkset *links)
{
	for (unsigned i = 0, count = links->count; i < count; i++)
		if (links->links[i]->use == LINK_USE_NORMAL && links->links[i]->prompt)
			return true;
	return false;
}

bool
link_fails_alone(const struct linkset *links, const struct link *link)
{
	int64_t since = link->unresponsive_since;

	for (unsigned i = 0, count = links->count; since != 0 && i < count; i++) {
		const struct link *other = links->links[i];

		if (other->use == LINK_USE_NORMAL && other->prompt && other->recovered_at < since &&
		    other->prompt_probe_at >= since)
			return true;
	}
	return false;
}

bool
node_fails_alone(const struct linkset *links, uint32_t node)
{
	for (unsigned i = 0, count = links->count; i < count; i++)
		if (links->links[i]->node == node && !link_fails_alone(links, links->links[i]))
			return false;
	return true;
}

bool
node_is_gone(const struct linkset *links, uint32_t node, int64_t now)
{
	int64_t up_since = links->up_since;

	if (node == NODE_ANY || up_since == 0 || now - up_since < NODE_GRACE)
		return false;
	for (unsigned i = 0, count = links->count; i < count; i++)
		if (links->links[i]->node == node && links->links[i]->use != LINK_USE_NONE)
			return false;
	return true;
}
