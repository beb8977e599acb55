/*
 * What the metadata stage does in the background, each time for the user who caused it: listing a
 * directory that keeps missing, checking one in use before its time is up, and asking how long the
 * ticks of the NAS's clock are. Its worker's thread.
 */
#ifndef PROXY_META_META_BACKGROUND_H
#define PROXY_META_META_BACKGROUND_H

#include "metacache/metacache.h"
#include "proxy/core/inflight.h"
#include "proxy/core/request.h"

/* What is asked for when a listing is to be kept. */
#define META_PAGE_SIZE 131072U

struct meta_background;

/* Its calls enter at `stage`, so that the cache learns from them. */
struct meta_background *meta_background_new(struct stage *stage, struct meta_export *export,
					    struct inflight_table *inflight);

/* Its calls must have completed. */
void meta_background_free(struct meta_background *background);

/* These two do nothing when there is too much to do already. */
void meta_background_list(struct meta_background *background, const struct call *call);
void meta_background_revalidate(struct meta_background *background, const struct handle *dir,
				const struct credential *caller, int64_t due);

/* Sends an FSINFO for the call's handle, but no more than one a second. */
void meta_background_fsinfo(struct meta_background *background, const struct call *call,
			    int64_t now);

void meta_background_tick(struct meta_background *background, int64_t now);

#endif
