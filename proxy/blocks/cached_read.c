#include "proxy/blocks/cached_read.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <xxhash.h>

#include "proxy/blocks/admit.h"
#include "proxy/blocks/block_fill.h"
#include "proxy/blocks/disk_read.h"
#include "proxy/blocks/prefetch_detect.h"
#include "proxy/blocks/read_plan.h"
#include "proxy/blocks/readahead.h"
#include "proxy/lib/clock.h"
#include "proxy/lib/memory.h"

#define MAX_WAITS 8

/* No ticket has it. */
#define SHARED_FLIGHT (UINT64_C(1) << 63)

/* All zeros is one that has not begun. */
struct read_gather {
	struct buffer *buffer; /* held; NULL if a piece could not be read */
	char *data;

	uint64_t offset;
	unsigned pending;
	bool failed;
	void (*done)(struct read_gather *gather);
};

struct cached_read {
	struct blocks_stage *stage;
	struct request *request;
	int64_t arrived_at; /* as the metadata cache counts time */
	unsigned waits;
	bool asked;      /* the NAS, with an ACCESS */
	bool followed;   /* another's call for the same thing */
	bool streamed;   /* the streams know of it */
	bool from_start; /* of the file, as part of a stream */
	bool missed, from_disk;
	uint64_t flight; /* that it leads; or 0 */

	/* Each is set before it is used. */
	struct file_view view;
	msec32_t now; /* when the view was taken */
	struct file_label label;
	struct cache_range range;

	union {
		struct {
			struct read_gather gather;
			struct disk_location
				whole; /* the record that it is all of, if it has a shelf */
		};
		struct {
			int64_t sent_at;
			struct fill_reservation lots[2]; /* a READ lies in two blocks at most */
			unsigned lot_count;
		};
	};
};

static void
release(struct read_gather *gather)
{
	if (--gather->pending > 0)
		return;
	if (gather->failed) {
		buffer_release(gather->buffer);
		gather->buffer = NULL;
	}
	gather->done(gather);
}

static void
on_piece(void *context, uint64_t offset, uint32_t size, struct buffer *buffer, char *data)
{
	struct read_gather *gather = context;

	if (buffer == NULL) {
		gather->failed = true;
	} else if (gather->buffer == NULL) {
		gather->buffer = buffer_hold(buffer);
		gather->data = data;
	} else {
		memcpy(gather->data + (offset - gather->offset), data, size);
	}
	release(gather);
}

static void
read_gather_start(struct read_gather *gather, struct disk_read_tracker *io, struct read_plan *plan,
		  struct cache_range range, void (*done)(struct read_gather *gather))
{
	*gather = (struct read_gather){ .offset = range.offset,
					.pending = plan->count + 1,
					.done = done };
	if (plan->count > 1) {
		gather->buffer = must(buffer_new(range.size));
		gather->data = gather->buffer->data;
	}
	for (const struct read_piece *piece = plan->pieces; piece < plan->pieces + plan->count;
	     piece++)
		if (piece->buffer != NULL || !disk_read_start(io, &piece->location, piece->offset,
							      piece->size, on_piece, gather))
			on_piece(gather, piece->offset, piece->size, piece->buffer, piece->data);
	read_plan_clear(plan);
	release(gather);
}

static void serve(struct cached_read *read);

/* A disk's fault shows at the next try as data that is absent, and is the better reason. */
static void
note_miss(struct cached_read *read, enum miss_reason reason)
{
	struct request_trace *note = &read->request->trace;

	if (note->miss != MISS_DISK_FAULT)
		note->miss = (uint8_t)reason;
}

/* Why what may be cached of a file cannot be served without asking. */
static enum miss_reason
doubt_of(const struct cached_read *read)
{
	const struct file_view *view = &read->view;

	if (!view->known)
		return MISS_UNKNOWN;
	if (!view->attrs_valid && view->checked_at < read->arrived_at)
		return view->no_ttl ? MISS_NO_TTL : MISS_EXPIRED;
	return view->readable ? MISS_TOO_YOUNG : MISS_NO_ACCESS;
}

static void
land(struct cached_read *read)
{
	if (read->flight != 0)
		inflight_end(read->stage->shared->inflight, read->flight);
	read->flight = 0;
}

static void
consider_prefetch(struct cached_read *read)
{
	struct blocks_stage *stage = read->stage;
	const struct prefetcher *prefetcher = &stage->prefetcher;
	const struct file_view *view = &read->view;
	struct handle dir;
	struct prefetch_dir *prefetch_dir;

	if (prefetcher->start == NULL || view->dir_key == 0 ||
	    (read->missed && !read->from_start && read->range.offset > 0))
		return;
	prefetch_dir = prefetch_detect_note_read(stage->shared->prefetch_detector,
						 view->dir_key ^ stage->export->id,
						 view->attributes.size, read->missed, clock_now());
	if (prefetch_dir != NULL &&
	    (!admit_has_free_space(stage->shared, &read->label, read->range.size) ||
	     !metacache_find_dir(stage->meta_export, view->dir_key, &dir) ||
	     !prefetcher->start(prefetcher->context, stage->export, &dir,
				&read->request->call.caller, prefetch_dir)))
		prefetch_detect_end(prefetch_dir);
}

static void
take_note(struct cached_read *read, msec32_t now)
{
	struct blocks_shared *shared = read->stage->shared;
	uint64_t page = read->range.offset / SEGMENT_PAGE;

	reuse_note_read(&shared->index->groups[read->label.group],
			XXH3_64bits_withSeed(&page, sizeof(page), read->range.file), now);
	if (range_end(read->range) == read->view.attributes.size &&
	    label_allows_prefetch(shared->labels, &read->label))
		consider_prefetch(read);
}

static void
end(struct cached_read *read, enum request_outcome outcome)
{
	struct blocks_counters *counters = read->stage->counters;
	struct request *request = read->request;

	land(read);
	request->fetched_indirectly |= read->missed || read->asked;
	if (outcome == OUTCOME_REPLIED && reply_status(&request->reply) == NFS3_OK) {
		counter_add(read->missed ? &counters->misses : &counters->hits, 1);
		counter_add(read->missed ? &counters->miss_bytes : &counters->hit_bytes,
			    request->reply.results.read.READ3res_u.resok.count);
	}
	free(read);
	request_complete(request, outcome);
}

/* Takes over a hold of the buffer. */
static void
answer(struct cached_read *read, struct buffer *buffer, char *data)
{
	struct reply *reply = &read->request->reply;
	const fattr3 *attributes = &read->view.attributes;
	uint32_t size = read->range.size;

	read->request->trace.source = read->missed      ? SOURCE_READ_AHEAD
				      : read->from_disk ? SOURCE_DISK
							: SOURCE_MEMORY;
	reply_set_status(reply, NFS3_OK);
	reply_set_record(reply, buffer);
	reply->results.read.READ3res_u.resok = (READ3resok){
		.file_attributes = { TRUE, { *attributes } },
		.count = size,
		.eof = read->range.offset + size >= attributes->size,
		.data = { size, data },
	};
	if (size > 0)
		take_note(read, read->now);
	end(read, OUTCOME_REPLIED);
}

static void
stake_lots(struct cached_read *read, int64_t sent_at)
{
	struct blocks_stage *stage = read->stage;
	struct fill_spec spec = { .label = read->label, .reason = FILL_CLIENT, .sent_at = sent_at };
	msec32_t now = msec32_now();

	land(read);
	spec.fill_id = read->flight =
		block_fill_register(stage, block_fill_throttle_id(stage, read->request));
	for (uint64_t offset = read->range.offset; offset < range_end(read->range);
	     offset = range_end(spec.range)) {
		spec.range = range_in_block(read->range, offset, range_end(read->range));
		if (admit_reserve(stage->shared->index, &spec, now, &read->lots[read->lot_count]) ==
		    RESERVE_OK)
			read->lot_count++;
	}
}

static void
abandon_lots(struct cached_read *read)
{
	while (read->lot_count > 0)
		admit_cancel(read->stage->shared->index, &read->lots[--read->lot_count]);
}

static void
keep_reply(struct cached_read *read)
{
	struct reply *reply = &read->request->reply;
	struct cache_range got = read->range;

	if (read->lot_count > 0 && read->lots[0].range.version != got.version)
		abandon_lots(read);
	if (read->lot_count == 0)
		stake_lots(read, read->sent_at);
	while (read->lot_count > 0) {
		struct fill_reservation *reservation = &read->lots[--read->lot_count];
		struct fill_data fill_data = { .buffer = reply->record };

		if (reservation->range.offset >= range_end(got)) {
			admit_cancel(read->stage->shared->index, reservation);
			continue;
		}
		fill_data.data = reply->results.read.READ3res_u.resok.data.data_val +
				 (reservation->range.offset - got.offset);
		fill_data.size = (uint32_t)MIN(reservation->range.size,
					       range_end(got) - reservation->range.offset);
		admit_data(read->stage->shared, reservation, fill_data, EVICT_IDLE);
	}
}

static void
on_reply(struct request *request, void *context)
{
	struct cached_read *read = context;
	struct blocks_stage *stage = read->stage;

	if (block_fill_check_reply(stage, request, read->sent_at, &read->view, &read->range)) {
		read->label = label_from_view(stage->shared->labels, stage->export, &read->view);
		if (read->view.settled && !read->view.mutating)
			keep_reply(read);
		take_note(read, msec32_now());
	} else if (request->outcome == OUTCOME_REPLIED &&
		   reply_status(&request->reply) == NFS3ERR_STALE) {
		index_invalidate_file(stage->shared->index,
				      label_file_key(stage->export, &request->call.args.handle),
				      meta_now());
	}
	abandon_lots(read);
	end(read, request->outcome);
}

/* With lots, equal misses wait for it. */
static void
send_down(struct cached_read *read, bool with_lots)
{
	struct blocks_stage *stage = read->stage;

	read->missed = true;
	read->lot_count = 0;
	if (with_lots)
		stake_lots(read, 0);
	stage->nas_traffic->client_read_at = clock_now();
	read->sent_at = meta_now();
	request_submit(read->request, stage->stage.next, on_reply, read);
}

static void
on_woken(struct request *request, void *read)
{
	if (request->outcome == OUTCOME_STOPPED)
		end(read, OUTCOME_STOPPED);
	else
		serve(read);
}

/* Returns true if it now waits for another that asks the same. Otherwise it may lead. */
static bool
follow(struct cached_read *read, uint64_t what)
{
	struct blocks_stage *stage = read->stage;
	uint64_t file = label_file_key(stage->export, &read->request->call.args.handle);
	uint64_t flight =
		XXH3_64bits_withSeed(&what, sizeof(what),
				     file + block_fill_throttle_id(stage, read->request)) |
		SHARED_FLIGHT;

	if (read->followed)
		return false;
	read->followed = true;
	if (waitq_wait_or_begin(stage->waitq, flight, read->request, on_woken, read)) {
		read->request->fetched_indirectly = true;
		return true;
	}
	read->flight = flight;
	return false;
}

static void
on_checked(struct request *request, void *read)
{
	if (request_succeeded(request))
		serve(read);
	else
		end(read, request->outcome);
}

/* The data may well be here. An ACCESS costs less than fetching it again. */
static void
check_version(struct cached_read *read)
{
	note_miss(read, doubt_of(read));
	if (read->asked) {
		send_down(read, false);
	} else {
		read->asked = true;
		request_submit(read->request, read->stage->access_batcher, on_checked, read);
	}
}

static void
promote(struct cached_read *read)
{
	struct blocks_shared *shared = read->stage->shared;
	struct fill_spec spec = { .range = read->range,
				  .label = read->label,
				  .reason = FILL_PROMOTE,
				  .record = &read->whole };
	struct fill_data fill_data = { .buffer = read->gather.buffer,
				       .data = read->gather.data,
				       .size = spec.range.size };
	struct fill_reservation reservation;

	spec.fill_id = block_fill_register(read->stage, 0);
	if (admit_reserve(shared->index, &spec, msec32_now(), &reservation) == RESERVE_OK)
		admit_data(shared, &reservation, fill_data, EVICT_IDLE);
	inflight_end(shared->inflight, spec.fill_id);
}

static void
on_gathered(struct read_gather *gather)
{
	struct cached_read *read = CONTAINER_OF(gather, struct cached_read, gather);

	if (gather->buffer != NULL) {
		if (read->whole.disk != NULL)
			promote(read);
		answer(read, gather->buffer, gather->data);
	} else if (read->stage->stopping) {
		end(read, OUTCOME_STOPPED);
	} else {
		note_miss(read, MISS_DISK_FAULT);
		read->waits++;
		serve(read);
	}
}

static void
take_hit(struct cached_read *read, struct read_plan *plan)
{
	struct blocks_stage *stage = read->stage;

	read->missed |= plan->from_nas;
	read->from_disk |= plan->on_disk;
	read->whole = plan->pieces[0].location;
	if (plan->count > 1 || read->whole.range.size != read->range.size ||
	    stage->shared->index->accounts[read->label.account].tier == TIER_DISK)
		read->whole.disk = NULL;
	for (unsigned i = 0; plan->needs_record && i < plan->count; i++)
		admit_to_disk(stage->shared, plan->pieces[i].location.range, &read->label,
			      EVICT_IDLE);
	read_gather_start(&read->gather, stage->disk_reads, plan, read->range, on_gathered);
}

/* Returns whether what it has begun to fetch may cover the READ itself. */
static bool
read_ahead(struct cached_read *read, const struct read_plan *plan, msec32_t now)
{
	struct blocks_stage *stage = read->stage;
	const struct file_view *view = &read->view;
	const struct mem_budget *budget = stage->shared->index->budget;
	bool missed = plan->status == PLAN_FOUND ? plan->on_disk : plan->status != PLAN_LOADING;
	struct readahead_range ahead;

	/* What is in memory for good needs no stream, and most hits are that. */
	if (read->streamed || (plan->status == PLAN_FOUND && !missed && !plan->unread))
		return false;
	read->streamed = true;
	ahead = readahead_note_read(stage->shared->readahead, read->range,
				    read->view.attributes.size, missed,
				    MIN(READAHEAD_MAX_WINDOW, budget->limit / 8), now);
	read->from_start = ahead.from_start;
	/* Data of a version that has not settled could be out of date by the time it is asked for.
	 */
	if (ahead.from >= ahead.to || !view->readable || !view->settled ||
	    !file_view_is_recent(view, read->arrived_at))
		return false;
	block_fill_ahead(stage, read->request, read->range, &read->label, ahead.from, ahead.to);
	return missed;
}

static void
serve_known(struct cached_read *read)
{
	struct blocks_stage *stage = read->stage;
	bool allowed = file_view_allows_read(&read->view, read->arrived_at);
	const struct file_label *taker = allowed ? &read->label : NULL;
	msec32_t now = read->now;
	struct read_plan plan;
	bool outdated, started_fill;

	read_plan_make(stage->shared->index, read->range, taker, now, &plan);
	outdated = plan.status == PLAN_OTHER_VERSION;
	/* Unless it is known to be of an earlier version, what is cached may be the present one. */
	if (!allowed && (plan.status == PLAN_FOUND ||
			 (outdated && !file_view_is_recent(&read->view, read->arrived_at)))) {
		check_version(read);
		return;
	}
	started_fill = read_ahead(read, &plan, now);
	if (started_fill) {
		read_plan_clear(&plan);
		read_plan_make(stage->shared->index, read->range, taker, now, &plan);
	}
	if (plan.status == PLAN_FOUND && allowed) {
		take_hit(read, &plan);
	} else if (plan.status == PLAN_FOUND) {
		check_version(read);
	} else if (plan.status != PLAN_LOADING) {
		note_miss(read, outdated              ? MISS_OTHER_VERSION
				: !read->view.settled ? MISS_TOO_YOUNG
						      : MISS_ABSENT);
		send_down(read, read->view.settled);
	} else if (!plan.loading_from_disk &&
		   block_fill_is_throttled(stage, plan.fill_id, read->request)) {
		send_down(read, false);
	} else {
		read->from_disk |= plan.loading_from_disk;
		if (!plan.loading_from_disk)
			note_miss(read, outdated ? MISS_OTHER_VERSION : MISS_ABSENT);
		read->waits++;
		read->missed |= !plan.loading_from_disk;
		/* A fill that was sent before this READ came says nothing of the version by now. */
		if (!allowed && !started_fill && !read->asked)
			check_version(read);
		else if (!block_fill_wait(stage, plan.fill_id, read->request, on_woken, read))
			serve(read);
	}
}

static void
serve_unknown(struct cached_read *read)
{
	const READ3args *args = &read->request->call.args.read;
	struct blocks_stage *stage = read->stage;

	note_miss(read, MISS_UNKNOWN);
	if (index_has_file(stage->shared->index, label_file_key(stage->export, &args->file)))
		check_version(read);
	else if (!follow(read, args->offset))
		send_down(read, false);
}

static void
serve(struct cached_read *read)
{
	struct blocks_stage *stage = read->stage;
	struct request *request = read->request;
	struct file_view *view = &read->view;
	int64_t now = clock_now();

	read->now = msec32_from_ns(now);
	metacache_view(stage->meta_export, &request->call.args.handle, &request->call.caller,
		       meta_time(now), view);
	if (!view->cacheable) {
		free(read);
		stage->nas_traffic->client_read_at = clock_now();
		request_submit(request, stage->stage.next, NULL, NULL);
	} else if (view->mutating || read->waits > MAX_WAITS) {
		note_miss(read, view->mutating ? MISS_CHANGING : MISS_ABSENT);
		send_down(read, false);
	} else if (!view->known) {
		serve_unknown(read);
	} else {
		read->label = label_from_view(stage->shared->labels, stage->export, view);
		read->range = block_fill_read_range(stage, request, view);
		if (read->range.size > 0) {
			serve_known(read);
		} else if (file_view_allows_read(view, read->arrived_at) && view->settled) {
			answer(read, NULL, NULL);
		} else {
			note_miss(read, doubt_of(read));
			send_down(read, false);
		}
	}
}

void
cached_read_start(struct blocks_stage *stage, struct request *request)
{
	struct cached_read *read = must(malloc(sizeof(*read)));

	memset(read, 0, offsetof(struct cached_read, view));
	read->stage = stage;
	read->request = request;
	read->arrived_at = meta_now();
	serve(read);
}
