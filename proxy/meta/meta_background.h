/*
 * The background calls of a metadata stage. It lists a directory whose LOOKUPs keep missing,
 * revalidates a directory in use before its attributes expire, and fetches the NAS's `time_delta`.
 * Each call carries the credential of the user who caused it. Only the stage's worker may call
 * these functions.
 */
#ifndef PROXY_META_META_BACKGROUND_H
#define PROXY_META_META_BACKGROUND_H

#include "metacache/metacache.h"
#include "proxy/core/inflight.h"
#include "proxy/core/request.h"

/* A listing that will be cached is fetched in pages of this size, whatever the client asked for. */
#define META_PAGE_SIZE 131072U

struct meta_background;

/*
 * The calls are submitted to `stage`, the metadata stage itself, so that it caches their replies.
 */
struct meta_background *meta_background_new(struct stage *stage, struct meta_export *export,
					    struct inflight_table *inflight);

/* All calls must have completed. */
void meta_background_free(struct meta_background *background);

/*
 * These list the directory of `call`, and queue a GETATTR of `dir` for the time `due`. Both do
 * nothing if too many such calls are pending.
 */
void meta_background_list(struct meta_background *background, const struct call *call);
void meta_background_revalidate(struct meta_background *background, const struct handle *dir,
				const struct credential *caller, int64_t due);

/* Sends an FSINFO for the handle of `call`, but at most one a second. */
void meta_background_fsinfo(struct meta_background *background, const struct call *call,
			    int64_t now);

void meta_background_tick(struct meta_background *background, int64_t now);

#endif
