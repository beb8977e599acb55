#include "proxy/meta/meta.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "nfs/path.h"
#include "proxy/base/clock.h"
#include "proxy/base/memory.h"
#include "proxy/meta/keeper.h"
#include "proxy/meta/stage.h"

#define CROWDED_MEMORY (10 * MINUTE)
#define WORTH_FREEING 100000

_Static_assert(CONFIG_FOREVER == META_FOREVER && SECOND == META_SECOND, "times pass as they are");

struct tally {
	struct meta_counters counters;
	struct tally *next;
};

struct meta {
	struct metacache *cache;
	struct flights *flights;
	struct keeper *keeper;
	const struct export *exports;
	struct volume *volumes[CONFIG_MAX_EXPORTS];
	_Atomic(struct tally *) tallies; /* one for each stage */
};

/* The wall clock at the start, moved on by the monotonic one. Set before any worker starts. */
static int64_t clock_offset;

/* Kept in sight of leak checkers. */
static struct metacache *volatile left_to_exit;

int64_t
meta_now(void)
{
	return meta_time(clock_now());
}

int64_t
meta_time(int64_t clock)
{
	return clock + clock_offset;
}

static void
set_up_volume(struct meta *meta, const struct config *config, size_t index)
{
	const struct config_export *export = &config->exports[index];
	struct subtree_rule *rules = must(calloc(config->rule_count + 1, sizeof(*rules)));
	struct policy policy = { export->cache, export->ttl, export->dir_ttl };
	struct volume **volume = &meta->volumes[index];
	bool cached = export->cache;
	size_t count = 0;

	for (size_t at = 0; at < config->rule_count; at++) {
		const struct config_rule *rule = &config->rules[at];

		if (rule->export != index)
			continue;
		rules[count++] = (struct subtree_rule){ path_below(rule->path, export->name),
							{ rule->cache, rule->ttl, rule->dir_ttl } };
		cached |= rule->cache;
	}
	if (*volume != NULL) {
		if (!metacache_set_rules(*volume, policy, rules, count, meta_now()))
			must(NULL);
	} else if (cached) {
		*volume = must(metacache_add_volume(meta->cache, meta->exports[index].id,
						    meta->exports[index].clock, policy, rules,
						    count));
		meta_note_root(&meta->exports[index], *volume);
	}
	free(rules);
}

void
meta_update(struct meta *meta, const struct config *config, uint64_t limit)
{
	metacache_set_limit(meta->cache, limit);
	for (size_t i = 0; i < config->export_count; i++)
		set_up_volume(meta, config, i);
}

bool
meta_loaded(const struct meta *meta)
{
	return keeper_loaded(meta->keeper);
}

struct meta *
meta_open(const struct config *config, struct export *exports, uint64_t limit)
{
	struct meta *meta = NEW(struct meta);
	struct timespec wall;

	clock_gettime(CLOCK_REALTIME, &wall);
	clock_offset = wall.tv_sec * SECOND + wall.tv_nsec - clock_now();
	meta->cache = must(metacache_new(limit));
	meta->flights = flights_new();
	meta->exports = exports;
	meta_update(meta, config, limit);
	meta->keeper = keeper_open(config->state_dir, meta->cache);
	return meta;
}

void
meta_begin_saving(struct meta *meta)
{
	keeper_begin_saving(meta->keeper);
}

bool
meta_saving(const struct meta *meta)
{
	return keeper_saving(meta->keeper);
}

void
meta_close(struct meta *meta)
{
	struct tally *tally, *next;

	/* Freeing millions of nodes one by one would only put off the restart. */
	if (!keeper_close(meta->keeper) || metacache_stats(meta->cache).files > WORTH_FREEING)
		left_to_exit = meta->cache;
	else
		metacache_free(meta->cache);
	for (tally = meta->tallies; tally != NULL; tally = next) {
		next = tally->next;
		free(tally);
	}
	flights_free(meta->flights);
	free(meta);
}

struct stage *
meta_add_stage(struct meta *meta, const struct export *export, struct event_base *base,
	       struct stage *next)
{
	struct volume *volume = meta_volume(meta, export);
	struct tally *tally;

	if (volume == NULL)
		return next;
	tally = must(aligned_alloc(_Alignof(struct tally), sizeof(*tally)));
	*tally = (struct tally){ .next = meta->tallies };
	meta->tallies = tally;
	return meta_stage_new(
		(struct meta_stage_parts){ export, volume, meta->flights, &tally->counters }, base,
		next);
}

struct meta_stats
meta_stats(const struct meta *meta)
{
	struct metacache_stats cache = metacache_stats(meta->cache);
	struct meta_stats stats = { .files = cache.files,
				    .bytes = cache.bytes,
				    .limit = cache.limit,
				    .crowded = meta_now() - cache.crowded_at < CROWDED_MEMORY };

	for (const struct tally *tally = meta->tallies; tally != NULL; tally = tally->next) {
		stats.hits += tally->counters.hits;
		stats.misses += tally->counters.misses;
	}
	return stats;
}

struct volume *
meta_volume(const struct meta *meta, const struct export *export)
{
	return meta->volumes[export - meta->exports];
}

struct metacache *
meta_cache(const struct meta *meta)
{
	return meta->cache;
}
