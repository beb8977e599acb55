#include "proxy/router/link_select.h"

#include <sys/param.h>

#include "proxy/lib/clock.h"

/* After an outage of all links, the other nodes get this long to follow the first one back. */
#define NODE_RETURN_TIMEOUT (3 * SECOND)

/* A link with under 1/3 of the best rate would delay a sliced call, so it never counts as idle. */
#define MAX_IDLE_SLOWDOWN 3

/* A rate this close to the best counts as equal to it, since the difference is mostly noise. */
#define EQUAL_RATE_RATIO 0.8

/*
 * A link that is idle because it was slow gets a trial call now and then, to measure it again. Such
 * calls take at most 1/20 of its time. The first ones come sooner, as a rate that has only just
 * changed may stem from one burst of congestion.
 */
#define TRIAL_TIME_DIVISOR 20
#define MIN_TRIAL_INTERVAL (250 * MILLISECOND)

static bool
is_trial_due(const struct link_candidate *candidate, uint32_t bytes, int64_t now)
{
	double call_time = bytes / candidate->rate;
	double steady_for = clock_seconds(candidate->measured_at - candidate->steady_since);
	int64_t idle = now - candidate->measured_at;

	return candidate->outstanding == 0 && idle >= MIN_TRIAL_INTERVAL &&
	       clock_seconds(idle) >=
		       MIN(TRIAL_TIME_DIVISOR * call_time, call_time + 2 * steady_for);
}

static double
expected_rate(const struct link_candidate *candidate, double best, uint32_t bytes, int64_t now)
{
	if (candidate->rate == 0 || candidate->rate >= EQUAL_RATE_RATIO * best ||
	    is_trial_due(candidate, bytes, now))
		return best;
	return candidate->rate;
}

const struct link_candidate *
link_select_best(enum config_routing routing, const struct link_candidate *candidates,
		 const float *delays, unsigned count, uint32_t bytes, unsigned rotation,
		 int64_t now)
{
	const struct link_candidate *chosen = &candidates[rotation % count];
	double best_rate = 1, earliest = 0;

	if (routing == ROUTING_ROUND_ROBIN)
		return chosen;
	for (unsigned i = 0; i < count; i++)
		best_rate = MAX(best_rate, candidates[i].rate);
	for (unsigned i = 0; i < count; i++) {
		unsigned index = (rotation % count + i) % count;
		const struct link_candidate *candidate = &candidates[index];
		double finish = (double)(candidate->outstanding + bytes) /
					expected_rate(candidate, best_rate, bytes, now) +
				(delays != NULL ? delays[index] : 0);

		if (i == 0 || finish < earliest) {
			chosen = candidate;
			earliest = finish;
		}
	}
	return chosen;
}

/*
 * Orders links by health. One that is at its limit of calls in slow start, or at its limit of
 * connections, ranks below its peers.
 */
static unsigned
health_rank(const struct link_selector *selector, const struct link *link, enum link_use use)
{
	return 2 * use + (use != LINK_USE_NONE && link->in_flight < link->max_in_flight &&
			  conn_pool_has_room(selector->pool, link->shared));
}

static unsigned
find_candidates(struct link_selector *selector, const struct link_filter *filter,
		struct link_candidate *candidates, float *delays, int64_t now)
{
	unsigned count = 0, best = 0;

	for (unsigned i = 0, links = selector->links->count; i < links; i++) {
		const struct link *link = selector->links->links[i];
		const struct link_gauge *gauge = &link->gauges[filter->cost.io_class];
		enum link_use use = link->use;
		unsigned rank = health_rank(selector, link, use);

		if (use < filter->min_use || rank < best || i == filter->except_link ||
		    (filter->node != NODE_ANY && link->node != filter->node) ||
		    (filter->except_node != NODE_ANY && link->node == filter->except_node) ||
		    !conn_pool_ready(selector->pool, link->shared, now))
			continue;
		/* Hedges would keep a link that is in a loss test from ever becoming idle. */
		if (filter->except_link != NO_LINK && link->max_in_flight == 0)
			continue;
		if (rank > best) {
			best = rank;
			count = 0;
		}
		candidates[count++] =
			(struct link_candidate){ i, gauge->outstanding, gauge->rate,
						 gauge->measured_at, gauge->steady_since };
	}
	return count > 0 ? node_select_filter(selector->node_selector, filter->hint, filter->cost,
					      filter->owner_only, candidates, delays, count, now)
			 : 0;
}

/* Returns the seconds that the link needs for the large READs and WRITEs that it has in flight. */
static float
bulk_backlog(const struct link *link)
{
	double seconds = 0;

	for (enum io_class io_class = IO_CLASS_READ; io_class <= IO_CLASS_WRITE; io_class++) {
		double rate = link->gauges[io_class].rate;

		if (rate > 0)
			seconds += (double)link->gauges[io_class].outstanding / rate;
	}
	return (float)seconds;
}

bool
link_select(struct link_selector *selector, const struct link_filter *filter,
	    struct link_candidate *chosen, int64_t now)
{
	struct link_candidate candidates[CONFIG_MAX_LINKS];
	float delays[CONFIG_MAX_LINKS];
	unsigned count = find_candidates(selector, filter, candidates, delays, now);
	unsigned *rotation = filter->node != NODE_ANY ? &selector->node_rotation
						      : &selector->rotation[filter->cost.io_class];

	/* Small calls have their own connection, but share the link's queues with large ones. */
	for (unsigned i = 0; filter->cost.io_class == IO_CLASS_SMALL && i < count; i++)
		delays[i] += bulk_backlog(selector->links->links[candidates[i].link]);
	if (count > 0)
		*chosen = *link_select_best(selector->export->config->routing, candidates, delays,
					    count, filter->cost.bytes, (*rotation)++, now);
	return count > 0;
}

unsigned
link_select_count_idle(struct link_selector *selector, const struct call *call, int64_t now)
{
	struct route_hint hint = node_select_hint(selector->node_selector, call);
	struct link_filter filter = { .cost = meter_call_cost(call),
				      .min_use = LINK_USE_NORMAL,
				      .except_link = NO_LINK,
				      .hint = &hint };
	struct link_candidate candidates[CONFIG_MAX_LINKS];
	float delays[CONFIG_MAX_LINKS];
	unsigned count = find_candidates(selector, &filter, candidates, delays, now), idle = 0;
	double best = 0;

	for (unsigned i = 0; i < count; i++)
		best = MAX(best, candidates[i].rate);
	/* A node other than the owner is useful if its delay is under half the call's time. */
	for (unsigned i = 0; i < count; i++)
		idle += candidates[i].outstanding == 0 &&
			delays[i] * best < filter.cost.bytes / 2.0 &&
			(candidates[i].rate == 0 || candidates[i].rate >= best / MAX_IDLE_SLOWDOWN);
	return idle;
}

bool
link_select_node_is_healthy(const struct linkset *links, uint32_t node)
{
	for (unsigned i = 0, count = links->count; i < count; i++)
		if (links->links[i]->node == node && links->links[i]->use == LINK_USE_NORMAL)
			return true;
	return false;
}

bool
link_select_any_usable(const struct linkset *links)
{
	for (unsigned i = 0, count = links->count; i < count; i++)
		if (links->links[i]->use >= LINK_USE_COMMIT_ONLY)
			return true;
	return false;
}

bool
link_select_any_responsive(const struct linkset *links)
{
	for (unsigned i = 0, count = links->count; i < count; i++)
		if (links->links[i]->use == LINK_USE_NORMAL && links->links[i]->prompt)
			return true;
	return false;
}

bool
link_select_link_fails_alone(const struct linkset *links, const struct link *link)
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
link_select_node_fails_alone(const struct linkset *links, uint32_t node)
{
	for (unsigned i = 0, count = links->count; i < count; i++)
		if (links->links[i]->node == node &&
		    !link_select_link_fails_alone(links, links->links[i]))
			return false;
	return true;
}

bool
link_select_node_is_gone(const struct linkset *links, uint32_t node, int64_t now)
{
	int64_t up_since = links->up_since;

	if (node == NODE_ANY || up_since == 0 || now - up_since < NODE_RETURN_TIMEOUT)
		return false;
	for (unsigned i = 0, count = links->count; i < count; i++)
		if (links->links[i]->node == node && links->links[i]->use != LINK_USE_NONE)
			return false;
	return true;
}
