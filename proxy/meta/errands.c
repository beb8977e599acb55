#include "proxy/meta/errands.h"

#include <stdlib.h>
#include <string.h>

#include "proxy/base/clock.h"
#include "proxy/base/memory.h"
#include "proxy/meta/meta.h"

#define MAX_LISTINGS 16
#define MAX_CHECKS 4096
#define CHECK_INTERVAL (50 * MILLISECOND)
#define FSINFO_INTERVAL SECOND

struct errand {
	struct errands *errands;
	struct handle directory;
	struct request request;
};

struct check {
	TAILQ_ENTRY(check) entry;
	int64_t due;
	struct handle directory;
	struct credential caller;
};

struct errands {
	struct stage *stage;
	struct volume *volume;
	struct flights *flights;
	unsigned listings;
	TAILQ_HEAD(, check) checks;
	unsigned check_count; /* waiting or in flight */
	int64_t checked_at;
	int64_t next_fsinfo_at; /* INT64_MAX while one is in flight */
};

struct errands *
errands_new(struct stage *stage, struct volume *volume, struct flights *flights)
{
	struct errands *errands = NEW(struct errands);

	errands->stage = stage;
	errands->volume = volume;
	errands->flights = flights;
	TAILQ_INIT(&errands->checks);
	return errands;
}

void
errands_free(struct errands *errands)
{
	struct check *check, *next;

	for (check = TAILQ_FIRST(&errands->checks); check != NULL; check = next) {
		next = TAILQ_NEXT(check, entry);
		free(check);
	}
	free(errands);
}

static struct errand *
new_errand(struct errands *errands, unsigned proc, const nfs_fh3 *directory,
	   const struct credential *caller)
{
	struct errand *errand = NEW(struct errand);

	errand->errands = errands;
	handle_set(&errand->directory, directory);
	errand->request.call.proc = &procs[proc];
	errand->request.call.caller = *caller;
	errand->request.call.args.handle = handle_view(&errand->directory);
	errand->request.bypass_cache = true;
	return errand;
}

static void
free_errand(struct errand *errand)
{
	request_clear(&errand->request);
	free(errand);
}

/* Marks a directory as being listed, for all workers. */
static uint64_t
listing_key(const struct errands *errands, const nfs_fh3 *directory)
{
	return handle_hash(directory) ^ (uintptr_t)errands->volume;
}

/* Sets the arguments for the next page. Returns false after the last. */
static bool
turn_page(struct request *request)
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
	request->xid = 0;
	return !cursor.eof && args->cookie != start;
}

static void
on_page(struct request *request, void *context)
{
	struct errand *errand = context;
	struct errands *errands = errand->errands;

	if (request_succeeded(request) && request->cached && turn_page(request)) {
		request_submit(request, errands->stage, on_page, errand);
		return;
	}
	flights_land(errands->flights, listing_key(errands, &request->call.args.handle));
	errands->listings--;
	free_errand(errand);
}

void
errands_list(struct errands *errands, const struct call *call)
{
	struct errand *errand;

	if (errands->listings == MAX_LISTINGS ||
	    !flights_lead(errands->flights, listing_key(errands, &call->args.handle)))
		return;
	errands->listings++;
	errand = new_errand(errands, NFS3_READDIRPLUS, &call->args.handle, &call->caller);
	errand->request.call.args.readdirplus.dircount = META_PAGE_SIZE;
	errand->request.call.args.readdirplus.maxcount = META_PAGE_SIZE;
	request_submit(&errand->request, errands->stage, on_page, errand);
}

void
errands_check(struct errands *errands, const struct handle *directory,
	      const struct credential *caller, int64_t due)
{
	struct check *check;

	if (errands->check_count == MAX_CHECKS)
		return;
	check = must(malloc(sizeof(*check)));
	check->due = due;
	check->caller = *caller;
	check->directory = *directory;
	TAILQ_INSERT_TAIL(&errands->checks, check, entry);
	errands->check_count++;
}

static void
on_checked(struct request *request, void *context)
{
	struct errand *errand = context;

	(void)request;
	errand->errands->check_count--;
	free_errand(errand);
}

static void
on_fsinfo(struct request *request, void *context)
{
	struct errand *errand = context;

	(void)request;
	errand->errands->next_fsinfo_at = meta_now() + FSINFO_INTERVAL;
	free_errand(errand);
}

void
errands_ask_fsinfo(struct errands *errands, const struct call *call, int64_t now)
{
	struct errand *errand;

	if (now < errands->next_fsinfo_at)
		return;
	errands->next_fsinfo_at = INT64_MAX;
	errand = new_errand(errands, NFS3_FSINFO, &call->args.handle, &call->caller);
	request_submit(&errand->request, errands->stage, on_fsinfo, errand);
}

void
errands_tick(struct errands *errands, int64_t now)
{
	struct check *check, *next;

	if (now - errands->checked_at < CHECK_INTERVAL)
		return;
	errands->checked_at = now;
	for (check = TAILQ_FIRST(&errands->checks); check != NULL; check = next) {
		nfs_fh3 directory = handle_view(&check->directory);
		struct errand *errand;

		next = TAILQ_NEXT(check, entry);
		if (now < check->due)
			continue;
		errand = new_errand(errands, NFS3_GETATTR, &directory, &check->caller);
		TAILQ_REMOVE(&errands->checks, check, entry);
		free(check);
		request_submit(&errand->request, errands->stage, on_checked, errand);
	}
}
