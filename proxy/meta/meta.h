/*
 * The daemon's side of the metadata cache. It owns the one cache that all exports share, configures
 * it, and creates the metadata stages. Between runs the cache is kept in state_dir, in the two
 * files of snapshot.h, which a thread of its own loads and saves while the workers serve calls.
 * Only the main thread may call these functions, except where noted.
 */
#ifndef PROXY_META_META_H
#define PROXY_META_META_H

#include "metacache/metacache.h"
#include "proxy/core/meta_clock.h"
#include "proxy/core/request.h"
#include "proxy/export/export.h"
#include "proxy/lib/mailbox.h"

struct meta;

struct meta_stats {
	uint64_t hits, misses;
	uint64_t files, bytes, limit;
	bool recently_full; /* something in use did not fit lately */
};

/*
 * Creates the cache with a limit in bytes, and starts to load what the last run saved. It waits
 * briefly for the load, which may continue in the background.
 */
struct meta *meta_open(const struct config *config, struct export *exports, uint64_t limit);

/*
 * meta_update() applies a new conf file. Call it only while the workers are paused, and once
 * meta_loaded() is true. An export that had no metadata stage does not get one.
 */
bool meta_loaded(const struct meta *meta);
void meta_update(struct meta *meta, const struct config *config, uint64_t limit);

/*
 * Starts to save the cache while it is still in use. Then poll meta_saving(), which returns false
 * once the snapshot is written, or after 30 s. If time runs short, only a part is saved.
 */
void meta_begin_saving(struct meta *meta);
bool meta_saving(struct meta *meta);

/* Writes the seal that makes the saved cache valid, and frees `meta`. No stage may be left. */
void meta_close(struct meta *meta);

/*
 * Returns a new metadata stage in front of `next`, or `next` itself if the export is not cached.
 * `imports` says that `next` answers calls from the shared tier.
 */
struct stage *meta_add_stage(struct meta *meta, const struct export *export, bool imports,
			     struct mailbox *mailbox, struct stage *next);

/* Any thread may call the functions below. */

struct meta_stats meta_stats(const struct meta *meta);

/* Returns NULL if no part of the export is cached. */
struct meta_export *meta_find_export(const struct meta *meta, const struct export *export);
struct metacache *meta_cache(const struct meta *meta);

#endif
