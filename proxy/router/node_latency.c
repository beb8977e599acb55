#include "proxy/router/node_latency.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <xxhash.h>

#include "proxy/lib/clock.h"
#include "proxy/lib/memory.h"

#define WAYS 2
#define LOCK_COUNT 64

/* A sample counts for up to three subtrees: its directory, and the ancestors at depths 2 and 1. */
#define LEVELS 3

/*
 * A node's latency is the minimum over its last full window of samples and the current one. It is
 * used once the node has MIN_SAMPLES.
 */
#define SAMPLE_WINDOW 4
#define MIN_SAMPLES 3

/* A node is slow only if it exceeds the fastest by both margins. Smaller differences are noise. */
#define SLOWER_FACTOR 1.5
#define SLOWER_BY_US 100

/*
 * One timed call in this many may be a trial, before and after all nodes have enough samples. A
 * node with enough samples gets no trial within TRIAL_INTERVAL_MS of its last sample.
 */
#define INITIAL_TRIAL_PERIOD 4
#define LATER_TRIAL_PERIOD 32
#define TRIAL_INTERVAL_MS 250

/*
 * After its last use, an entry is safe from eviction by its peers for MIN_IDLE_TO_EVICT, and is
 * reported for REPORT_WINDOW.
 */
#define MIN_IDLE_TO_EVICT (10 * SECOND)
#define REPORT_WINDOW (10 * MINUTE)

struct node_timing {
	uint32_t node;
	uint32_t previous_min_us, current_min_us; /* the minimum of each window */
	uint32_t sampled_at_ms;
	uint32_t samples;
};

struct subtree_latency {
	struct subtree_id subtree;
	int64_t used_at;
	uint64_t calls;
	unsigned since_trial;
	bool complete; /* all nodes had enough samples at the last timed call */
	struct node_timing timings[NODE_LATENCY_MAX_NODES];
};

struct node_latency {
	size_t set_count;
	struct subtree_latency **entries; /* WAYS for each set, allocated on first use */
	pthread_mutex_t locks[LOCK_COUNT];
};

struct node_latency *
node_latency_new(size_t size)
{
	struct node_latency *table = NEW(struct node_latency);

	table->set_count = size / WAYS;
	table->entries = must(calloc(size, sizeof(struct subtree_latency *)));
	for (size_t i = 0; i < LOCK_COUNT; i++)
		pthread_mutex_init(&table->locks[i], NULL);
	return table;
}

void
node_latency_free(struct node_latency *table)
{
	for (size_t i = 0; i < table->set_count * WAYS; i++)
		free(table->entries[i]);
	for (size_t i = 0; i < LOCK_COUNT; i++)
		pthread_mutex_destroy(&table->locks[i]);
	free(table->entries);
	free(table);
}

/* Lists the directory itself and then its ancestors, and returns their number. */
static unsigned
levels_of(struct path_digest digest, struct path_digest levels[LEVELS])
{
	unsigned count = 1;

	levels[0] = digest;
	for (unsigned depth = LEVELS - 1; depth > 0 && path_digest_is_known(digest); depth--)
		if (depth < path_digest_depth(digest))
			levels[count++] = path_digest_truncate(digest, depth);
	return count;
}

/* Locks the set of `digest`, and returns its entry or NULL. The set stays locked in both cases. */
static struct subtree_latency *
lock_and_find(struct node_latency *table, struct path_digest digest, size_t *set)
{
	*set = XXH3_64bits(&digest, sizeof(digest)) % table->set_count;
	pthread_mutex_lock(&table->locks[*set % LOCK_COUNT]);
	for (size_t way = 0; way < WAYS; way++) {
		struct subtree_latency *entry = table->entries[*set * WAYS + way];

		if (entry != NULL && path_digest_equal(entry->subtree.digest, digest))
			return entry;
	}
	return NULL;
}

static void
unlock_set(struct node_latency *table, size_t set)
{
	pthread_mutex_unlock(&table->locks[set % LOCK_COUNT]);
}

/*
 * Returns a zeroed entry in `set`, or NULL if all are in use. An ancestor serves many directories,
 * so it may evict a deep directory that is still in use.
 */
static struct subtree_latency *
alloc_entry(struct node_latency *table, size_t set, struct path_digest digest, int64_t now)
{
	for (struct subtree_latency **way = &table->entries[set * WAYS];
	     way < &table->entries[(set + 1) * WAYS]; way++) {
		if (*way == NULL)
			return *way = NEW(struct subtree_latency);
		if (now - (*way)->used_at > MIN_IDLE_TO_EVICT ||
		    path_digest_depth((*way)->subtree.digest) >
			    MAX(path_digest_depth(digest), LEVELS - 1))
			return memset(*way, 0, sizeof(**way));
	}
	return NULL;
}

static void
add_sample(struct node_timing *timing, uint32_t node, int64_t elapsed, int64_t now)
{
	uint32_t us = (uint32_t)MIN(MAX(elapsed / MICROSECOND, 1), UINT32_MAX);

	if (timing->node != node)
		*timing = (struct node_timing){ node, UINT32_MAX, UINT32_MAX, 0, 0 };
	timing->current_min_us = MIN(timing->current_min_us, us);
	timing->sampled_at_ms = (uint32_t)(now / MILLISECOND);
	if (++timing->samples % SAMPLE_WINDOW == 0) {
		timing->samples = SAMPLE_WINDOW;
		timing->previous_min_us = timing->current_min_us;
		timing->current_min_us = UINT32_MAX;
	}
}

/*
 * A sample goes up only as far as the first subtree that is `complete`. Otherwise that subtree's
 * owner would be mistaken for the owner of its parent.
 */
void
node_latency_record(struct node_latency *table, struct subtree_id subtree, uint32_t node,
		    int64_t elapsed, int64_t now)
{
	struct path_digest levels[LEVELS];
	bool complete = false;

	for (unsigned i = 0, count = levels_of(subtree.digest, levels); i < count && !complete;
	     i++) {
		size_t set;
		struct subtree_latency *entry = lock_and_find(table, levels[i], &set);

		if (entry != NULL || (entry = alloc_entry(table, set, levels[i], now)) != NULL) {
			entry->subtree = (struct subtree_id){ levels[i], subtree.dir_key };
			entry->used_at = now;
			entry->calls++;
			add_sample(&entry->timings[node_latency_index(node)], node, elapsed, now);
			complete = entry->complete;
		}
		unlock_set(table, set);
	}
}

static unsigned
sample_count(const struct subtree_latency *entry, uint32_t node)
{
	const struct node_timing *timing = &entry->timings[node_latency_index(node)];

	return timing->node == node ? MIN(timing->samples, MIN_SAMPLES) : 0;
}

static uint32_t
min_latency_us(const struct subtree_latency *entry, uint32_t node)
{
	const struct node_timing *timing = &entry->timings[node_latency_index(node)];

	return MIN(timing->previous_min_us, timing->current_min_us);
}

/* Fills in `estimate`. Returns false instead if some node has too few samples. */
static bool
compute_delays(const struct subtree_latency *entry, const struct node_list *nodes,
	       struct latency_estimate *estimate)
{
	uint32_t best = UINT32_MAX;

	for (unsigned i = 0; i < nodes->count; i++) {
		if (sample_count(entry, nodes->nodes[i]) < MIN_SAMPLES)
			return false;
		best = MIN(best, min_latency_us(entry, nodes->nodes[i]));
	}
	memset(estimate->delays, 0, sizeof(estimate->delays));
	for (unsigned i = 0; i < nodes->count; i++) {
		uint32_t time = min_latency_us(entry, nodes->nodes[i]);

		if (time > SLOWER_FACTOR * best && time - best >= SLOWER_BY_US) {
			estimate->delays[node_latency_index(nodes->nodes[i])] =
				(float)(time - best) / 1e6F;
			estimate->has_slow_node = true;
		}
	}
	return true;
}

/* Returns the node with the fewest samples, or else the oldest, or 0 if all are well sampled. */
static uint32_t
least_sampled_node(const struct subtree_latency *entry, const struct node_list *nodes, int64_t now)
{
	uint32_t chosen = 0;
	uint64_t max_priority = TRIAL_INTERVAL_MS;

	for (unsigned i = 0; i < nodes->count; i++) {
		uint32_t node = nodes->nodes[i];
		uint32_t age = (uint32_t)(now / MILLISECOND) -
			       entry->timings[node_latency_index(node)].sampled_at_ms;
		uint64_t priority = (uint64_t)(MIN_SAMPLES - sample_count(entry, node)) << 32 |
				    (age < INT32_MAX ? age : 0);

		if (priority > max_priority) {
			max_priority = priority;
			chosen = node;
		}
	}
	return chosen;
}

/*
 * Returns a node for a trial on every `period`th call, and otherwise 0. `digest` is the call's
 * deepest subtree that has an entry.
 */
static uint32_t
pick_trial_node(struct node_latency *table, struct path_digest digest,
		const struct node_list *nodes, unsigned period, int64_t now)
{
	uint32_t trial = 0;
	size_t set;
	struct subtree_latency *entry = lock_and_find(table, digest, &set);

	if (entry != NULL && ++entry->since_trial >= period) {
		entry->since_trial = 0;
		trial = least_sampled_node(entry, nodes, now);
	}
	unlock_set(table, set);
	return trial;
}

void
node_latency_estimate(struct node_latency *table, struct subtree_id subtree,
		      const struct node_list *nodes, bool timed, int64_t now,
		      struct latency_estimate *estimate)
{
	struct path_digest levels[LEVELS];
	unsigned count = levels_of(subtree.digest, levels), deepest = count;
	bool complete = false;

	estimate->has_slow_node = false;
	estimate->trial_node = 0;
	for (unsigned i = 0; i < count && !complete; i++) {
		size_t set;
		struct subtree_latency *entry = lock_and_find(table, levels[i], &set);

		if (entry != NULL) {
			deepest = MIN(deepest, i);
			complete = compute_delays(entry, nodes, estimate);
			if (timed)
				entry->complete = complete;
		}
		unlock_set(table, set);
	}
	if (timed && deepest < count)
		estimate->trial_node = pick_trial_node(
			table, levels[deepest], nodes,
			complete || !path_digest_is_known(subtree.digest) ? LATER_TRIAL_PERIOD
									  : INITIAL_TRIAL_PERIOD,
			now);
}

static void
fill_report(const struct subtree_latency *entry, const struct node_list *nodes,
	    struct latency_report *report)
{
	struct latency_estimate estimate = { 0 };

	report->subtree = entry->subtree;
	report->calls = entry->calls;
	report->complete = compute_delays(entry, nodes, &estimate);
	for (unsigned i = 0; i < nodes->count; i++) {
		uint32_t node = nodes->nodes[i];

		report->nodes[i].node = node;
		report->nodes[i].time = sample_count(entry, node) > 0
						? min_latency_us(entry, node) * MICROSECOND
						: 0;
		report->nodes[i].is_owner =
			estimate.has_slow_node && estimate.delays[node_latency_index(node)] == 0;
	}
}

bool
node_latency_next(struct node_latency *table, size_t *cursor, const struct node_list *nodes,
		  int64_t now, struct latency_report *report)
{
	bool found = false;

	for (; !found && *cursor < table->set_count * WAYS; ++*cursor) {
		const struct subtree_latency *entry;

		pthread_mutex_lock(&table->locks[*cursor / WAYS % LOCK_COUNT]);
		entry = table->entries[*cursor];
		found = entry != NULL && now - entry->used_at < REPORT_WINDOW;
		if (found)
			fill_report(entry, nodes, report);
		unlock_set(table, *cursor / WAYS);
	}
	return found;
}
