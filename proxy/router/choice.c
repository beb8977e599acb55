#include "proxy/router/choice.h"

#include "proxy/base/clock.h"

/* After an outage of all links, how long the first one back waits for the other nodes. */
#define NODE_GRACE (3 * SECOND)

/* Orders links by health. One that is being eased in and has its fill ranks below its peers. */
static unsigned
rank_of(const struct link *link, enum link_use use)
{
	return 2 * use + (link->in_flight < link->allowance);
}

bool
choose_link(struct chooser *chooser, const struct demand *demand, struct candidate *chosen,
	    int64_t now)
{
	struct candidate candidates[CONFIG_MAX_LINKS];
	enum lane lane = demand->load.lane;
	unsigned count = 0, best = 0;

	for (unsigned i = 0, links = chooser->links->count; i < links; i++) {
		const struct link *link = chooser->links->links[i];
		const struct link_gauge *gauge = &link->gauges[lane];
		enum link_use use = link->use;
		unsigned rank = rank_of(link, use);

		if (use < demand->least || rank < best || i == demand->except ||
		    (demand->node != NODE_ANY && link->node != demand->node) ||
		    !pool_ready(chooser->pool, i, now))
			continue;
		if (rank > best) {
			best = rank;
			count = 0;
		}
		candidates[count++] = (struct candidate){ i, gauge->outstanding, gauge->rate,
							  gauge->measured_at };
	}
	if (count == 0)
		return false;
	chosen->link = pick_link(chooser->routing, candidates, count, demand->load.bytes,
				 chooser->turns[lane]++, now);
	for (unsigned i = 0; i < count; i++)
		if (candidates[i].link == chosen->link)
			*chosen = candidates[i];
	return true;
}

bool
any_link_is_usable(const struct linkset *links)
{
	for (unsigned i = 0, count = links->count; i < count; i++)
		if (links->links[i]->use >= USE_LAST_RESORT)
			return true;
	return false;
}

bool
any_link_is_prompt(const struct linkset *links)
{
	for (unsigned i = 0, count = links->count; i < count; i++)
		if (links->links[i]->use == USE_FREELY && links->links[i]->prompt)
			return true;
	return false;
}

bool
node_is_gone(const struct linkset *links, uint32_t node, int64_t now)
{
	int64_t up_since = links->up_since;

	if (node == NODE_ANY || up_since == 0 || now - up_since < NODE_GRACE)
		return false;
	for (unsigned i = 0, count = links->count; i < count; i++)
		if (links->links[i]->node == node && links->links[i]->use != USE_NONE)
			return false;
	return true;
}
