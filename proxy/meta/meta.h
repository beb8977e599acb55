/* The daemon's metadata cache: one for all exports, with its counters and files. Main thread. */
#ifndef PROXY_META_META_H
#define PROXY_META_META_H

#include <event2/event.h>

#include "metacache/metacache.h"
#include "proxy/core/request.h"
#include "proxy/export/export.h"

struct meta;

struct meta_stats {
	uint64_t hits, misses;
	uint64_t files, bytes, limit;
	bool recently_full; /* lately, what is in use has not fitted */
};

/* Begins to load what the last run saved, and waits a moment for that. `limit` is in bytes. */
struct meta *meta_open(const struct config *config, struct export *exports, uint64_t limit);

/* Once it is loaded, and while the workers pause. An export that had no caches still has none. */
bool meta_loaded(const struct meta *meta);
void meta_update(struct meta *meta, const struct config *config, uint64_t limit);

/* Saves the cache while it is still in use. meta_saving() says when that is over. */
void meta_begin_saving(struct meta *meta);
bool meta_saving(const struct meta *meta);

/* Once no stage is left. Vouches for what was saved. */
void meta_close(struct meta *meta);

/* Puts a stage in front of `next`, unless the export is not cached at all. */
struct stage *meta_add_stage(struct meta *meta, const struct export *export,
			     struct event_base *base, struct stage *next);

/* Any thread, from here on. */

struct meta_stats meta_stats(const struct meta *meta);

/* NULL for an export that is not cached at all. */
struct meta_export *meta_find_export(const struct meta *meta, const struct export *export);
struct metacache *meta_cache(const struct meta *meta);

/* The time as the cache counts it. */
int64_t meta_now(void);
int64_t meta_time(int64_t clock);

#endif
