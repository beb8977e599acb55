#include "proxy/meta/meta_background.h"

#include <stdlib.h>
#include <string.h>

#include "proxy/lib/clock.h"
#include "proxy/lib/memory.h"
#include "proxy/meta/meta.h"

/*
 * These bound the background work of one stage. Work beyond them is skipped, which only costs
 * misses.
 */
#define MAX_LISTINGS 16
#define MAX_REVALIDATIONS 4096

/* The queue of revalidations is unsorted, so it is scanned less often than the stage ticks. */
#define SCAN_INTERVAL (50 * MILLISECOND)
#define FSINFO_INTERVAL SECOND

struct meta_background_call {
	struct meta_background *background;
	struct handle dir;
	struct request request;
};

/* A meta_revalidation is a GETATTR of a directory, to be sent at `due`. */
struct meta_revalidation {
	TAILQ_ENTRY(meta_revalidation) entry;
	int64_t due;
	struct handle dir;
	struct credential caller;
};

struct meta_background {
	struct stage *stage;
	struct meta_export *export;
	struct inflight_table *inflight;
	unsigned listing_count;
	TAILQ_HEAD(, meta_revalidation) revalidations;
	unsigned revalidation_count; /* queued or in flight */
	int64_t scanned_at;
	int64_t next_fsinfo_at; /* INT64_MAX while an FSINFO is in flight */
};

struct meta_background *
meta_background_new(struct stage *stage, struct meta_export *export,
		    struct inflight_table *inflight)
{
	struct meta_background *background = NEW(struct meta_background);

	background->stage = stage;
	background->export = export;
	background->inflight = inflight;
	TAILQ_INIT(&background->revalidations);
	return background;
}

void
meta_background_free(struct meta_background *background)
{
	struct meta_revalidation *revalidation, *next;

	for (revalidation = TAILQ_FIRST(&background->revalidations); revalidation != NULL;
	     revalidation = next) {
		next = TAILQ_NEXT(revalidation, entry);
		free(revalidation);
	}
	free(background);
}

static struct meta_background_call *
new_call(struct meta_background *background, unsigned proc, const nfs_fh3 *dir,
	 const struct credential *caller)
{
	struct meta_background_call *bg_call = NEW(struct meta_background_call);

	bg_call->background = background;
	handle_set(&bg_call->dir, dir);
	request_init(&bg_call->request, proc, caller);
	bg_call->request.call.args.handle = handle_view(&bg_call->dir);
	bg_call->request.bypass_cache = true;
	return bg_call;
}

static void
free_call(struct meta_background_call *bg_call)
{
	request_clear(&bg_call->request);
	free(bg_call);
}

/* Returns the in-flight key that keeps two workers from listing the same directory. */
static uint64_t
listing_key(const struct meta_background *background, const nfs_fh3 *dir)
{
	return handle_hash(dir) ^ (uintptr_t)background->export;
}

/*
 * Sets the arguments for the next page. Returns false after the last page, or if the cookie is
 * stuck.
 */
static bool
advance_cookie(struct request *request)
{
	READDIRPLUS3args *args = &request->call.args.readdirplus;
	const struct listing *listing = &request->reply.results.listing;
	uint64_t start = args->cookie;
	struct listing_cursor cursor;
	struct listing_entry entry;

	listing_open(&cursor, listing, true);
	while (listing_next(&cursor, &entry))
		args->cookie = entry.cookie;
	memcpy(args->cookieverf, listing->verifier, sizeof(args->cookieverf));
	return !cursor.eof && args->cookie != start;
}

static void
on_readdir_reply(struct request *request, void *context)
{
	struct meta_background_call *bg_call = context;
	struct meta_background *background = bg_call->background;

	if (request_succeeded(request) && request->page_cached && advance_cookie(request)) {
		request_reset(request);
		request_submit(request, background->stage, on_readdir_reply, bg_call);
		return;
	}
	inflight_end(background->inflight, listing_key(background, &request->call.args.handle));
	background->listing_count--;
	free_call(bg_call);
}

void
meta_background_list(struct meta_background *background, const struct call *call)
{
	struct meta_background_call *bg_call;

	if (background->listing_count == MAX_LISTINGS ||
	    !inflight_try_begin(background->inflight, listing_key(background, &call->args.handle)))
		return;
	background->listing_count++;
	bg_call = new_call(background, NFS3_READDIRPLUS, &call->args.handle, &call->caller);
	bg_call->request.call.args.readdirplus.dircount = META_PAGE_SIZE;
	bg_call->request.call.args.readdirplus.maxcount = META_PAGE_SIZE;
	request_submit(&bg_call->request, background->stage, on_readdir_reply, bg_call);
}

void
meta_background_revalidate(struct meta_background *background, const struct handle *dir,
			   const struct credential *caller, int64_t due)
{
	struct meta_revalidation *revalidation;

	if (background->revalidation_count == MAX_REVALIDATIONS)
		return;
	revalidation = must(malloc(sizeof(*revalidation)));
	revalidation->due = due;
	revalidation->caller = *caller;
	revalidation->dir = *dir;
	TAILQ_INSERT_TAIL(&background->revalidations, revalidation, entry);
	background->revalidation_count++;
}

static void
on_getattr_reply(struct request *request, void *context)
{
	struct meta_background_call *bg_call = context;

	(void)request;
	bg_call->background->revalidation_count--;
	free_call(bg_call);
}

static void
on_fsinfo_reply(struct request *request, void *context)
{
	struct meta_background_call *bg_call = context;

	(void)request;
	bg_call->background->next_fsinfo_at = meta_now() + FSINFO_INTERVAL;
	free_call(bg_call);
}

void
meta_background_fsinfo(struct meta_background *background, const struct call *call, int64_t now)
{
	struct meta_background_call *bg_call;

	if (now < background->next_fsinfo_at)
		return;
	background->next_fsinfo_at = INT64_MAX;
	bg_call = new_call(background, NFS3_FSINFO, &call->args.handle, &call->caller);
	request_submit(&bg_call->request, background->stage, on_fsinfo_reply, bg_call);
}

void
meta_background_tick(struct meta_background *background, int64_t now)
{
	struct meta_revalidation *revalidation, *next;

	if (now - background->scanned_at < SCAN_INTERVAL)
		return;
	background->scanned_at = now;
	for (revalidation = TAILQ_FIRST(&background->revalidations); revalidation != NULL;
	     revalidation = next) {
		nfs_fh3 dir = handle_view(&revalidation->dir);
		struct meta_background_call *bg_call;

		next = TAILQ_NEXT(revalidation, entry);
		if (now < revalidation->due)
			continue;
		bg_call = new_call(background, NFS3_GETATTR, &dir, &revalidation->caller);
		TAILQ_REMOVE(&background->revalidations, revalidation, entry);
		free(revalidation);
		request_submit(&bg_call->request, background->stage, on_getattr_reply, bg_call);
	}
}
