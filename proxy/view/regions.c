#include "proxy/view/regions.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <xxhash.h>

#include "proxy/base/clock.h"
#include "proxy/base/memory.h"

#define WAYS 2
#define LOCKS 64

/* A directory that is seldom used goes by its ancestors at these depths. */
#define LEVELS 3

/* A node's time is the least of its last full window and of the one since. */
#define WINDOW 4
#define MIN_SAMPLES 3

/* A smaller difference is noise. */
#define SLOWER_FACTOR 1.5
#define SLOWER_BY_US 100

/* One call in so many may be a trial: while nothing is known, and after that. */
#define EAGER_TRIALS 4
#define STEADY_TRIALS 32
#define TRIAL_INTERVAL_MS 250

/* A region keeps its place against newcomers, and is reported, for so long after its last use. */
#define TENURE (10 * SECOND)
#define MEMORY (10 * MINUTE)

struct timing {
	uint32_t node;
	uint32_t last_us, latest_us; /* the least of each window */
	uint32_t at_ms;
	uint32_t samples;
};

struct region {
	struct locus locus;
	int64_t used_at;
	uint64_t calls;
	unsigned since_trial;
	bool judged; /* when it was last asked about a timed call */
	struct timing timings[REGIONS_MAX_NODES];
};

struct regions {
	size_t set_count;
	struct region **slots; /* each NULL until it is needed */
	pthread_mutex_t locks[LOCKS];
};

struct regions *
regions_new(size_t size)
{
	struct regions *regions = NEW(struct regions);

	regions->set_count = size / WAYS;
	regions->slots = must(calloc(size, sizeof(struct region *)));
	for (size_t i = 0; i < LOCKS; i++)
		pthread_mutex_init(&regions->locks[i], NULL);
	return regions;
}

void
regions_free(struct regions *regions)
{
	for (size_t i = 0; i < regions->set_count * WAYS; i++)
		free(regions->slots[i]);
	for (size_t i = 0; i < LOCKS; i++)
		pthread_mutex_destroy(&regions->locks[i]);
	free(regions->slots);
	free(regions);
}

/* The directory itself, and then its ancestors. Returns how many. */
static unsigned
levels_of(struct path_digest lineage, struct path_digest levels[LEVELS])
{
	unsigned count = 1;

	levels[0] = lineage;
	for (unsigned depth = LEVELS - 1; depth > 0 && path_digest_is_known(lineage); depth--)
		if (depth < path_digest_depth(lineage))
			levels[count++] = path_digest_truncate(lineage, depth);
	return count;
}

/* Locks the lineage's set, and returns its region or NULL. */
static struct region *
enter(struct regions *regions, struct path_digest lineage, size_t *set)
{
	*set = XXH3_64bits(&lineage, sizeof(lineage)) % regions->set_count;
	pthread_mutex_lock(&regions->locks[*set % LOCKS]);
	for (size_t way = 0; way < WAYS; way++) {
		struct region *region = regions->slots[*set * WAYS + way];

		if (region != NULL && path_digest_equal(region->locus.lineage, lineage))
			return region;
	}
	return NULL;
}

static void
leave(struct regions *regions, size_t set)
{
	pthread_mutex_unlock(&regions->locks[set % LOCKS]);
}

/* An ancestor stands for many, so it may take the place of what lies deeper. */
static struct region *
settle(struct regions *regions, size_t set, struct path_digest lineage, int64_t now)
{
	for (struct region **slot = &regions->slots[set * WAYS];
	     slot < &regions->slots[(set + 1) * WAYS]; slot++) {
		if (*slot == NULL)
			return *slot = NEW(struct region);
		if (now - (*slot)->used_at > TENURE ||
		    path_digest_depth((*slot)->locus.lineage) >
			    MAX(path_digest_depth(lineage), LEVELS - 1))
			return memset(*slot, 0, sizeof(**slot));
	}
	return NULL;
}

static void
add_sample(struct timing *timing, uint32_t node, int64_t took, int64_t now)
{
	uint32_t us = (uint32_t)MIN(MAX(took / MICROSECOND, 1), UINT32_MAX);

	if (timing->node != node)
		*timing = (struct timing){ node, UINT32_MAX, UINT32_MAX, 0, 0 };
	timing->latest_us = MIN(timing->latest_us, us);
	timing->at_ms = (uint32_t)(now / MILLISECOND);
	if (++timing->samples % WINDOW == 0) {
		timing->samples = WINDOW;
		timing->last_us = timing->latest_us;
		timing->latest_us = UINT32_MAX;
	}
}

/*
 * A sample goes up to the first region that is judged by itself, and no further, or that region's
 * owner would pass for its parent's.
 */
void
regions_note(struct regions *regions, struct locus locus, uint32_t node, int64_t took, int64_t now)
{
	struct path_digest levels[LEVELS];
	bool judged = false;

	for (unsigned i = 0, count = levels_of(locus.lineage, levels); i < count && !judged; i++) {
		size_t set;
		struct region *region = enter(regions, levels[i], &set);

		if (region != NULL || (region = settle(regions, set, levels[i], now)) != NULL) {
			region->locus = (struct locus){ levels[i], locus.directory };
			region->used_at = now;
			region->calls++;
			add_sample(&region->timings[region_place(node)], node, took, now);
			judged = region->judged;
		}
		leave(regions, set);
	}
}

static unsigned
samples_of(const struct region *region, uint32_t node)
{
	const struct timing *timing = &region->timings[region_place(node)];

	return timing->node == node ? MIN(timing->samples, MIN_SAMPLES) : 0;
}

static uint32_t
time_of(const struct region *region, uint32_t node)
{
	const struct timing *timing = &region->timings[region_place(node)];

	return MIN(timing->last_us, timing->latest_us);
}

/* Returns false unless all the nodes have been timed. */
static bool
judge(const struct region *region, const struct node_list *nodes, struct advice_on_nodes *advice)
{
	uint32_t best = UINT32_MAX;

	for (unsigned i = 0; i < nodes->count; i++) {
		if (samples_of(region, nodes->nodes[i]) < MIN_SAMPLES)
			return false;
		best = MIN(best, time_of(region, nodes->nodes[i]));
	}
	memset(advice->delays, 0, sizeof(advice->delays));
	for (unsigned i = 0; i < nodes->count; i++) {
		uint32_t time = time_of(region, nodes->nodes[i]);

		if (time > SLOWER_FACTOR * best && time - best >= SLOWER_BY_US) {
			advice->delays[region_place(nodes->nodes[i])] = (float)(time - best) / 1e6F;
			advice->steers = true;
		}
	}
	return true;
}

/* The node of which least is known, or 0 if all have been timed lately. */
static uint32_t
find_stranger(const struct region *region, const struct node_list *nodes, int64_t now)
{
	uint32_t stranger = 0;
	uint64_t most = TRIAL_INTERVAL_MS;

	for (unsigned i = 0; i < nodes->count; i++) {
		uint32_t node = nodes->nodes[i];
		uint32_t age =
			(uint32_t)(now / MILLISECOND) - region->timings[region_place(node)].at_ms;
		uint64_t ignorance = (uint64_t)(MIN_SAMPLES - samples_of(region, node)) << 32 |
				     (age < INT32_MAX ? age : 0);

		if (ignorance > most) {
			most = ignorance;
			stranger = node;
		}
	}
	return stranger;
}

/* Trials are for the deepest region that there is. */
static uint32_t
offer_trial(struct regions *regions, struct path_digest lineage, const struct node_list *nodes,
	    unsigned one_in, int64_t now)
{
	uint32_t trial = 0;
	size_t set;
	struct region *region = enter(regions, lineage, &set);

	if (region != NULL && ++region->since_trial >= one_in) {
		region->since_trial = 0;
		trial = find_stranger(region, nodes, now);
	}
	leave(regions, set);
	return trial;
}

void
regions_advise(struct regions *regions, struct locus locus, const struct node_list *nodes,
	       bool timed, int64_t now, struct advice_on_nodes *advice)
{
	struct path_digest levels[LEVELS];
	unsigned count = levels_of(locus.lineage, levels), deepest = count;
	bool judged = false;

	advice->steers = false;
	advice->trial = 0;
	for (unsigned i = 0; i < count && !judged; i++) {
		size_t set;
		struct region *region = enter(regions, levels[i], &set);

		if (region != NULL) {
			deepest = MIN(deepest, i);
			judged = judge(region, nodes, advice);
			if (timed)
				region->judged = judged;
		}
		leave(regions, set);
	}
	if (timed && deepest < count)
		advice->trial =
			offer_trial(regions, levels[deepest], nodes,
				    judged || !path_digest_is_known(locus.lineage) ? STEADY_TRIALS
										   : EAGER_TRIALS,
				    now);
}

static void
describe(const struct region *region, const struct node_list *nodes, struct region_report *report)
{
	struct advice_on_nodes advice = { 0 };

	report->locus = region->locus;
	report->calls = region->calls;
	report->complete = judge(region, nodes, &advice);
	for (unsigned i = 0; i < nodes->count; i++) {
		uint32_t node = nodes->nodes[i];

		report->nodes[i].node = node;
		report->nodes[i].time =
			samples_of(region, node) > 0 ? time_of(region, node) * MICROSECOND : 0;
		report->nodes[i].is_near = advice.steers && advice.delays[region_place(node)] == 0;
	}
}

bool
regions_next(struct regions *regions, size_t *cursor, const struct node_list *nodes, int64_t now,
	     struct region_report *report)
{
	bool found = false;

	for (; !found && *cursor < regions->set_count * WAYS; ++*cursor) {
		const struct region *region;

		pthread_mutex_lock(&regions->locks[*cursor / WAYS % LOCKS]);
		region = regions->slots[*cursor];
		found = region != NULL && now - region->used_at < MEMORY;
		if (found)
			describe(region, nodes, report);
		leave(regions, *cursor / WAYS);
	}
	return found;
}
