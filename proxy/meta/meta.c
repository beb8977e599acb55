#include "proxy/meta/meta.h"

#include <stdlib.h>
#include <string.h>

#include "nfs/path.h"
#include "proxy/lib/clock.h"
#include "proxy/lib/memory.h"
#include "proxy/meta/meta_persist.h"
#include "proxy/meta/meta_stage.h"

/* Status warns for this long after something did not fit in the cache. */
#define FULL_WINDOW (10 * MINUTE)
#define MAX_FILES_TO_FREE 100000

_Static_assert(CONFIG_FOREVER == META_FOREVER && SECOND == META_SECOND,
	       "the conf file and the cache must use the same time unit");

struct meta_counters_entry {
	struct meta_counters counters;
	struct meta_counters_entry *next;
};

struct meta {
	struct metacache *cache;
	struct inflight_table *inflight;
	struct meta_persist *persist;
	const struct export *exports;
	struct meta_export *meta_exports[CONFIG_MAX_EXPORTS];
	_Atomic(struct meta_counters_entry *) counters; /* one for each stage */
};

/*
 * A cache that meta_close() does not free stays reachable from here, so that leak checkers accept
 * it.
 */
static struct metacache *volatile unfreed_cache;

/* Gives the cache the rules of one export, and adds the export if any part of it is cached. */
static void
configure_export(struct meta *meta, const struct config *config, size_t index)
{
	const struct config_export *export = &config->exports[index];
	struct subtree_rule *rules = must(calloc(config->rule_count + 1, sizeof(*rules)));
	struct meta_policy policy = { export->cache, export->ttl, export->dir_ttl };
	struct meta_export **meta_export = &meta->meta_exports[index];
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
	if (*meta_export != NULL) {
		if (!metacache_set_rules(*meta_export, policy, rules, count, meta_now()))
			must(NULL);
	} else if (cached) {
		*meta_export = must(metacache_add_export(meta->cache, meta->exports[index].id,
							 meta->exports[index].clock, policy, rules,
							 count));
		meta_note_root(&meta->exports[index], *meta_export);
	}
	free(rules);
}

void
meta_update(struct meta *meta, const struct config *config, uint64_t limit)
{
	metacache_set_limit(meta->cache, limit);
	for (size_t i = 0; i < config->export_count; i++)
		configure_export(meta, config, i);
}

bool
meta_loaded(const struct meta *meta)
{
	return meta_persist_loaded(meta->persist);
}

struct meta *
meta_open(const struct config *config, struct export *exports, uint64_t limit)
{
	struct meta *meta = NEW(struct meta);

	meta_clock_init();
	meta->cache = must(metacache_new(limit));
	meta->inflight = inflight_new();
	meta->exports = exports;
	meta_update(meta, config, limit);
	meta->persist = meta_persist_open(config->state_dir, meta->cache);
	return meta;
}

void
meta_begin_saving(struct meta *meta)
{
	meta_persist_begin_saving(meta->persist);
}

bool
meta_saving(const struct meta *meta)
{
	return meta_persist_saving(meta->persist);
}

void
meta_close(struct meta *meta)
{
	struct meta_counters_entry *entry, *next;

	/* Freeing millions of inodes one by one would only delay the restart. */
	if (!meta_persist_close(meta->persist) ||
	    metacache_stats(meta->cache).files > MAX_FILES_TO_FREE)
		unfreed_cache = meta->cache;
	else
		metacache_free(meta->cache);
	for (entry = meta->counters; entry != NULL; entry = next) {
		next = entry->next;
		free(entry);
	}
	inflight_free(meta->inflight);
	free(meta);
}

struct stage *
meta_add_stage(struct meta *meta, const struct export *export, struct mailbox *mailbox,
	       struct stage *next)
{
	struct meta_export *meta_export = meta_find_export(meta, export);
	struct meta_counters_entry *entry;

	if (meta_export == NULL)
		return next;
	entry = must(aligned_alloc(_Alignof(struct meta_counters_entry), sizeof(*entry)));
	*entry = (struct meta_counters_entry){ .next = meta->counters };
	meta->counters = entry;
	return meta_stage_new(
		(struct meta_stage_params){ export, meta_export, meta->inflight, &entry->counters },
		mailbox, next);
}

struct meta_stats
meta_stats(const struct meta *meta)
{
	struct metacache_stats cache = metacache_stats(meta->cache);
	struct meta_stats stats = { .files = cache.files,
				    .bytes = cache.bytes,
				    .limit = cache.limit,
				    .recently_full = meta_now() - cache.full_at < FULL_WINDOW };

	for (const struct meta_counters_entry *entry = meta->counters; entry != NULL;
	     entry = entry->next) {
		stats.hits += entry->counters.hits;
		stats.misses += entry->counters.misses;
	}
	return stats;
}

struct meta_export *
meta_find_export(const struct meta *meta, const struct export *export)
{
	return meta->meta_exports[export - meta->exports];
}

struct metacache *
meta_cache(const struct meta *meta)
{
	return meta->cache;
}
