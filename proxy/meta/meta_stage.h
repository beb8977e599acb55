/*
 * The metadata stage. It answers calls from the metadata cache, and gives the cache every reply and
 * every mutation that passes. On a miss it may wait for an identical call, or revalidate the
 * directory and retry, before it passes the call on.
 *
 * In the background it lists a directory whose LOOKUPs keep missing, revalidates a directory in use
 * before its attributes expire, and fetches the NAS's `time_delta`. Each such call carries the
 * credential of the user who caused it. Only the stage's worker may call it.
 */
#ifndef PROXY_META_META_STAGE_H
#define PROXY_META_META_STAGE_H

#include "metacache/metacache.h"
#include "proxy/core/inflight.h"
#include "proxy/core/request.h"
#include "proxy/export/export.h"
#include "proxy/lib/mailbox.h"

/*
 * A listing that will be cached is fetched in pages of this size, whatever the client asked for.
 * The fsinfo stage lowers it to what the NAS allows.
 */
#define LISTING_PAGE_SIZE 131072U

/* One stage writes these counters, and any thread may read them. */
struct meta_counters {
	_Alignas(64) _Atomic uint64_t hits, misses;
	struct meta_counters *next;
};

struct meta_stage_params {
	const struct export *export;
	struct meta_export *meta_export;
	struct inflight_table *inflight;
	struct meta_counters *counters;
	bool imports; /* a stage below answers calls from the shared tier */
};

struct stage *meta_stage_new(struct meta_stage_params params, struct mailbox *mailbox,
			     struct stage *next);

/* Gives the cache the export's root handle, if that is known yet. Any thread may call this. */
void meta_note_root(const struct export *export, struct meta_export *meta_export);

#endif
