#include "proxy/blocks/preload.h"

#include <stdlib.h>

#include "proxy/blocks/admit.h"
#include "proxy/blocks/block_fill.h"
#include "proxy/blocks/disks.h"
#include "proxy/lib/clock.h"
#include "proxy/lib/memory.h"

/*
 * Preloads may queue this much transfer time on a link. The limit is short while clients are
 * reading, because a prefetch would delay the very readers that it is for.
 */
#define MAX_QUEUE_IDLE (60 * MILLISECOND)
#define MAX_QUEUE_WITH_CLIENTS (5 * MILLISECOND)

/* Clients count as active for this long after their last READ to the NAS. */
#define CLIENT_ACTIVE_WINDOW (250 * MILLISECOND)

/* However busy the links are, a stage starts one fill for its preloads this often. */
#define MAX_FETCH_INTERVAL (250 * MILLISECOND)

struct preload {
	TAILQ_ENTRY(preload) entry;
	struct blocks_stage *stage;
	struct cache_load *load;
	uint64_t version, next_offset; /* the range is cached at `version` up to `next_offset` */
	bool revalidated;
	struct fill_reservation reservation; /* from the latest admit_reserve() */
};

bool
preload_has_bandwidth(const struct linkset *links, enum request_purpose purpose,
		      bool clients_active)
{
	int64_t queue = clients_active ? MAX_QUEUE_WITH_CLIENTS : MAX_QUEUE_IDLE;
	unsigned usable = 0, idle = 0, with_room = 0;

	for (unsigned i = 0, count = links->count; i < count; i++) {
		const struct link *link = links->links[i];
		const struct link_gauge *gauge = &link->gauges[IO_CLASS_READ];

		if (link->use != LINK_USE_NORMAL)
			continue;
		usable++;
		idle += gauge->outstanding == 0;
		/* Two round trips' worth of bytes keep a link busy, and `queue` comes on top. */
		with_room += gauge->outstanding == 0 ||
			     (double)gauge->outstanding <
				     gauge->rate * clock_seconds(2 * link->min_rtt + queue);
	}
	if (!clients_active || purpose == PURPOSE_PREFETCH)
		return with_room > 0;
	/* A warm-up leaves half of the links idle for clients, so never takes the only one. */
	return idle > (usable + 1) / 2;
}

static void run_or_queue(struct preload *preload);

static void
finish_preload(struct preload *preload, struct load_result result)
{
	struct cache_load *load = preload->load;

	free(preload);
	cache_load_complete(load, result);
}

static void
finish_with_status(struct preload *preload, enum load_status status)
{
	finish_preload(preload, (struct load_result){ .status = status });
}

static void
on_filled(void *context, struct load_result result)
{
	struct preload *preload = context;
	struct blocks_stage *stage = preload->stage;

	if (result.status == LOAD_CACHED) {
		preload->next_offset = range_end(preload->reservation.range);
		run_or_queue(preload);
	} else {
		finish_preload(preload, result);
	}
	if (result.status != LOAD_STOPPED)
		preload_advance(stage);
}

static void
on_revalidated(struct request *request, void *preload)
{
	if (request_succeeded(request))
		run_or_queue(preload);
	else
		finish_preload(preload, cache_load_failure(request));
}

static void
on_woken(struct request *request, void *preload)
{
	if (request->outcome == OUTCOME_STOPPED)
		finish_with_status(preload, LOAD_STOPPED);
	else
		run_or_queue(preload);
}

static bool
may_fetch(const struct blocks_stage *stage, enum request_purpose purpose)
{
	int64_t now = clock_now();

	return !disks_congested(stage->shared->disks) &&
	       (now - stage->preloaded_at >= MAX_FETCH_INTERVAL ||
		preload_has_bandwidth(&stage->export->links, purpose,
				      now - stage->nas_traffic->client_read_at <
					      CLIENT_ACTIVE_WINDOW));
}

/*
 * Starts a fill, and sets *status. Returns false if the preload must wait for bandwidth or room.
 * After RESERVE_OK, the fill may already have ended and freed `preload`.
 */
static bool
start_fetch(struct preload *preload, struct fill_spec spec, enum reserve_status *status)
{
	struct blocks_stage *stage = preload->stage;

	if (!may_fetch(stage, preload->load->args.purpose))
		return false;
	*status = block_fill_start(stage, &preload->load->parent, spec, &preload->reservation,
				   on_filled, preload);
	if (*status == RESERVE_OK)
		stage->preloaded_at = clock_now();
	return *status != RESERVE_NO_ROOM;
}

/*
 * Works through the range until it is cached or a fill must be waited for. Only the preload that is
 * `first_in_queue` may start a fill. Returns false if the preload must wait in its queue.
 */
static bool
load_range(struct preload *preload, struct cache_range range, const struct file_label *label,
	   bool first_in_queue)
{
	struct blocks_stage *stage = preload->stage;
	struct request *request = &preload->load->parent;
	struct fill_reservation *reservation = &preload->reservation;
	bool warm = request->origin.purpose == PURPOSE_WARM;

	while (preload->next_offset < range_end(range)) {
		struct fill_spec spec = {
			.range = range_in_block(range, preload->next_offset, range_end(range)),
			.label = *label,
			.reason = FILL_PRELOAD,
			.datasets = preload->load->args.dataset_mask,
			.is_warm = warm,
			.is_written = request->origin.purpose == PURPOSE_WRITTEN,
			.needs_disk = warm && admit_uses_disk(stage->shared, label)
		};
		enum reserve_status status =
			admit_reserve(stage->shared->index, &spec, msec32_now(), reservation);

		if (status == RESERVE_NO_ROOM && !warm &&
		    !admit_has_free_space(stage->shared, label, reservation->range.size)) {
			finish_with_status(preload, LOAD_NOT_CACHED);
			return true;
		}
		if (status == RESERVE_NO_ROOM &&
		    !(first_in_queue && start_fetch(preload, spec, &status)))
			return false;
		if (status == RESERVE_OK ||
		    (status == RESERVE_LOADING &&
		     block_fill_wait(stage, reservation->fill_id, request, on_woken, preload)))
			return true;
		if (status == RESERVE_NOT_ON_DISK)
			admit_to_disk(stage->shared, reservation->range, label, EVICT_UNPROTECTED);
		if (status != RESERVE_LOADING)
			preload->next_offset = range_end(
				status == RESERVE_NOT_ON_DISK ? reservation->range : spec.range);
	}
	finish_with_status(preload, LOAD_CACHED);
	return true;
}

/*
 * Checks the file's version, and continues the preload. Returns false if it must wait in its queue.
 * After a true return, `preload` may have been freed.
 */
static bool
try_preload(struct preload *preload, bool first_in_queue)
{
	struct blocks_stage *stage = preload->stage;
	struct request *request = &preload->load->parent;
	struct file_view view;
	struct file_label label;
	struct cache_range range;

	metacache_view(stage->meta_export, &request->call.args.handle, NULL, meta_now(), &view);
	if (view.cacheable && !file_view_is_recent(&view, meta_now()) && !preload->revalidated) {
		preload->revalidated = true;
		request_submit(request, stage->access_batcher, on_revalidated, preload);
		return true;
	}
	range = block_fill_read_range(stage, request, &view);
	if (!view.cacheable || !view.settled ||
	    (preload->version != 0 && preload->version != range.version)) {
		finish_with_status(preload, LOAD_TOO_YOUNG);
		return true;
	}
	preload->version = range.version;
	label = label_from_view(stage->shared->labels, stage->export, &view);
	return load_range(preload, range, &label, first_in_queue);
}

static void
run_or_queue(struct preload *preload)
{
	struct blocks_stage *stage = preload->stage;
	struct preload_queue *queue = preload->load->args.purpose == PURPOSE_PREFETCH
					      ? &stage->prefetches
					      : &stage->warmups;

	if (!try_preload(preload, TAILQ_EMPTY(queue)))
		TAILQ_INSERT_TAIL(queue, preload, entry);
}

void
preload_start(struct blocks_stage *stage, struct cache_load *load)
{
	struct preload *preload = NEW(struct preload);

	preload->stage = stage;
	preload->load = load;
	preload->next_offset = load->args.offset;
	run_or_queue(preload);
}

/* Preloads that their user's rate limit holds back let the others pass, but keep their places. */
static void
advance_queue(struct blocks_stage *stage, struct preload_queue *queue)
{
	struct preload_queue throttled = TAILQ_HEAD_INITIALIZER(throttled);
	struct preload *preload;

	while ((preload = TAILQ_FIRST(queue)) != NULL) {
		TAILQ_REMOVE(queue, preload, entry);
		if (stage->stopping || *preload->load->args.cancelled) {
			finish_with_status(preload, LOAD_STOPPED);
		} else if (!block_fill_user_has_room(stage, &preload->load->parent)) {
			TAILQ_INSERT_TAIL(&throttled, preload, entry);
		} else if (!may_fetch(stage, preload->load->args.purpose) ||
			   !try_preload(preload, true)) {
			TAILQ_INSERT_HEAD(queue, preload, entry);
			break;
		}
	}
	TAILQ_CONCAT(&throttled, queue, entry);
	TAILQ_CONCAT(queue, &throttled, entry);
}

void
preload_advance(struct blocks_stage *stage)
{
	advance_queue(stage, &stage->prefetches);
	advance_queue(stage, &stage->warmups);
}
