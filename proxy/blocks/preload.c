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
	struct request *request;
	uint64_t version, next_offset; /* the range is cached at `version` up to `next_offset` */
	bool revalidated;
};

static bool
link_is_idle(const struct link *link)
{
	return link->gauges[IO_CLASS_READ].outstanding == 0;
}

/*
 * Two round trips' worth of bytes keep a link busy. `queue` is the time that may be queued beyond
 * that.
 */
static bool
link_queue_has_room(const struct link *link, int64_t queue)
{
	const struct link_gauge *gauge = &link->gauges[IO_CLASS_READ];

	return link_is_idle(link) ||
	       (double)gauge->outstanding < gauge->rate * clock_seconds(2 * link->min_rtt + queue);
}

bool
preload_has_bandwidth(const struct linkset *links, enum request_purpose purpose,
		      bool clients_active)
{
	unsigned usable = 0, idle = 0, with_room = 0;

	for (unsigned i = 0, count = links->count; i < count; i++) {
		const struct link *link = links->links[i];

		if (link->use != LINK_USE_NORMAL)
			continue;
		usable++;
		idle += link_is_idle(link);
		with_room += link_queue_has_room(link, clients_active ? MAX_QUEUE_WITH_CLIENTS
								      : MAX_QUEUE_IDLE);
	}
	if (!clients_active || purpose == PURPOSE_PREFETCH)
		return with_room > 0;
	/*
	 * A warm-up leaves half of the links idle for the clients, so it never takes the only link.
	 */
	return idle > (usable + 1) / 2;
}

static void run_or_queue(struct preload *load);

static void
finish_preload(struct preload *load, struct block_fill_result result)
{
	struct request *request = load->request;

	free(load);
	reply_set_status(&request->reply, result.status);
	request->cached = result.kept;
	request_complete(request, result.outcome);
}

static void
finish_with_status(struct preload *load, nfsstat3 status, bool kept)
{
	finish_preload(load, (struct block_fill_result){ OUTCOME_REPLIED, status, kept });
}

static void
on_filled(void *context, struct block_fill_result result)
{
	struct preload *load = context;
	struct blocks_stage *stage = load->stage;

	if (result.kept)
		run_or_queue(load);
	else
		finish_preload(load, result);
	if (result.outcome == OUTCOME_REPLIED)
		preload_advance(stage);
}

static void
on_revalidated(struct request *request, void *load)
{
	if (request_succeeded(request))
		run_or_queue(load);
	else
		finish_preload(load,
			       (struct block_fill_result){ request->outcome,
							   reply_status(&request->reply), false });
}

static void
on_woken(struct request *request, void *load)
{
	if (request->outcome == OUTCOME_STOPPED)
		finish_preload(load, (struct block_fill_result){ .outcome = OUTCOME_STOPPED });
	else
		run_or_queue(load);
}

static struct preload_queue *
queue_of(const struct preload *load)
{
	return load->request->purpose == PURPOSE_WARM ? &load->stage->warmups
						      : &load->stage->prefetches;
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

static bool
is_cancelled(const struct preload *load)
{
	return load->request->cancelled != NULL && *load->request->cancelled;
}

/* Starts a fill, and sets *status. Returns false if the preload must wait for bandwidth or room. */
static bool
start_fetch(struct preload *load, struct fill_spec spec, struct fill_reservation *reservation,
	    enum reserve_status *status)
{
	struct blocks_stage *stage = load->stage;

	if (!may_fetch(stage, load->request->purpose))
		return false;
	*status = block_fill_start(stage, load->request, spec, reservation, on_filled, load);
	if (*status == RESERVE_OK) {
		stage->preloaded_at = clock_now();
		load->next_offset = range_end(reservation->range);
	}
	return *status != RESERVE_NO_ROOM;
}

/*
 * Works through the range until it is cached or a fill must be waited for. Only the preload that is
 * `first_in_queue` may start a fill. Returns false if the preload must wait in its queue.
 */
static bool
load_range(struct preload *load, struct cache_range range, const struct file_label *label,
	   bool first_in_queue)
{
	struct blocks_stage *stage = load->stage;
	struct request *request = load->request;
	bool warm = request->purpose == PURPOSE_WARM;

	while (load->next_offset < range_end(range)) {
		struct fill_spec spec = {
			.range = range_in_block(range, load->next_offset, range_end(range)),
			.label = *label,
			.reason = FILL_PRELOAD,
			.datasets = request->dataset_mask,
			.needs_disk = warm && admit_uses_disk(stage->shared, label)
		};
		struct fill_reservation reservation;
		enum reserve_status status =
			admit_reserve(stage->shared->index, &spec, msec32_now(), &reservation);

		if (status == RESERVE_NO_ROOM && !warm &&
		    !admit_has_free_space(stage->shared, label, reservation.range.size)) {
			finish_with_status(load, NFS3_OK, false);
			return true;
		}
		if (status == RESERVE_NO_ROOM &&
		    !(first_in_queue && start_fetch(load, spec, &reservation, &status)))
			return false;
		if (status == RESERVE_OK ||
		    (status == RESERVE_LOADING &&
		     block_fill_wait(stage, reservation.fill_id, request, on_woken, load)))
			return true;
		if (status == RESERVE_NOT_ON_DISK)
			admit_to_disk(stage->shared, reservation.range, label, EVICT_UNPROTECTED);
		if (status != RESERVE_LOADING)
			load->next_offset = range_end(
				status == RESERVE_NOT_ON_DISK ? reservation.range : spec.range);
	}
	finish_with_status(load, NFS3_OK, true);
	return true;
}

/*
 * Checks the file's version, and continues the preload. Returns false if it must wait in its queue.
 * After a true return, `load` may have been freed.
 */
static bool
try_preload(struct preload *load, bool first_in_queue)
{
	struct blocks_stage *stage = load->stage;
	struct request *request = load->request;
	struct file_view view;
	struct file_label label;
	struct cache_range range;

	metacache_view(stage->meta_export, &request->call.args.handle, NULL, meta_now(), &view);
	if (view.cacheable && !file_view_is_recent(&view, meta_now()) && !load->revalidated) {
		load->revalidated = true;
		request_submit(request, stage->access_batcher, on_revalidated, load);
		return true;
	}
	range = block_fill_read_range(stage, request, &view);
	if (!view.cacheable || !view.settled ||
	    (load->version != 0 && load->version != range.version)) {
		finish_with_status(load, NFS3ERR_JUKEBOX, false);
		return true;
	}
	load->version = range.version;
	label = label_from_view(stage->shared->labels, stage->export, &view);
	return load_range(load, range, &label, first_in_queue);
}

static void
run_or_queue(struct preload *load)
{
	struct preload_queue *queue = queue_of(load);

	if (!try_preload(load, TAILQ_EMPTY(queue)))
		TAILQ_INSERT_TAIL(queue, load, entry);
}

void
preload_start(struct blocks_stage *stage, struct request *request)
{
	struct preload *load = NEW(struct preload);

	load->stage = stage;
	load->request = request;
	load->next_offset = request->call.args.read.offset;
	run_or_queue(load);
}

/* Preloads that their user's rate limit holds back let the others pass, but keep their places. */
static void
advance_queue(struct blocks_stage *stage, struct preload_queue *queue)
{
	struct preload_queue throttled = TAILQ_HEAD_INITIALIZER(throttled);
	struct preload *load;

	while ((load = TAILQ_FIRST(queue)) != NULL) {
		TAILQ_REMOVE(queue, load, entry);
		if (stage->stopping || is_cancelled(load)) {
			finish_preload(load,
				       (struct block_fill_result){ .outcome = OUTCOME_STOPPED });
		} else if (!block_fill_user_has_room(stage, load->request)) {
			TAILQ_INSERT_TAIL(&throttled, load, entry);
		} else if (!may_fetch(stage, load->request->purpose) || !try_preload(load, true)) {
			TAILQ_INSERT_HEAD(queue, load, entry);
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
