/* The stage that answers from the metadata cache, and shows it every reply. Its worker's thread. */
#ifndef PROXY_META_META_STAGE_H
#define PROXY_META_META_STAGE_H

#include <event2/event.h>

#include "metacache/metacache.h"
#include "proxy/core/inflight.h"
#include "proxy/core/request.h"
#include "proxy/export/export.h"

/* Written by one stage, and read by anyone. */
struct meta_counters {
	_Alignas(64) _Atomic uint64_t hits, misses;
};

struct meta_stage_params {
	const struct export *export;
	struct meta_export *meta_export;
	struct inflight_table *inflight;
	struct meta_counters *counters;
};

struct stage *meta_stage_new(struct meta_stage_params params, struct event_base *base,
			     struct stage *next);

/* Tells the cache of the export's root, once that is known. Any thread. */
void meta_note_root(const struct export *export, struct meta_export *meta_export);

#endif
