#include "proxy/blocks/cached_read.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <xxhash.h>

#include "proxy/blocks/admit.h"
#include "proxy/blocks/block_fill.h"
#include "proxy/blocks/disk_read.h"
#include "proxy/blocks/fetch_ahead.h"
#include "proxy/blocks/prefetch_detect.h"
#include "proxy/blocks/read_plan.h"
#include "proxy/lib/clock.h"
#include "proxy/lib/memory.h"

/* After this many waits for a fill or failed disk reads, a READ goes to the NAS itself. */
#define MAX_RETRIES 8

/* This bit keeps the in-flight keys of READ_WAIT_ATTRS apart from fill ids, which never have it. */
#define UNKNOWN_FILE_KEY_BIT (UINT64_C(1) << 63)

/* cached_read.h describes each state. */
enum read_state {
	READ_HIT,
	READ_GATHER,
	READ_FETCH,
	READ_FORWARD,
	READ_BYPASS,
	READ_REVALIDATE,
	READ_WAIT_FILL,
	READ_WAIT_ATTRS,
};

/* What the read-ahead table has said about a READ. The table is told of each READ at most once. */
enum read_pattern {
	PATTERN_NOT_NOTED,
	PATTERN_FROM_START, /* the reader is going through the file from its start */
	PATTERN_OTHER,
};

/* The progress of READ_GATHER. */
struct read_gather {
	struct buffer *buffer; /* held; contains `data` */
	char *data;
	unsigned pending; /* pieces that have not arrived, plus one while they are being started */
	bool failed;
	struct disk_location promote; /* the record to copy into memory, unless `disk` is NULL */
};

/* The progress of READ_FETCH and READ_FORWARD. */
struct read_fetch {
	int64_t sent_at;       /* on the clock of meta_now() */
	uint64_t inflight_key; /* that other READs may be waiting for, or 0 */
	bool lost_reservation; /* start_fetch() has had the READ looked up again */
	unsigned reservation_count;
	struct fill_reservation reservations[2]; /* a READ spans at most two blocks */
};

struct cached_read {
	struct blocks_stage *stage;
	struct request *request;
	int64_t arrived_at; /* on the clock of meta_now() */

	enum read_state state;
	unsigned visited_states; /* a bit for each state that the READ has been in */
	unsigned retries;
	enum reply_source source; /* the slowest that the READ has depended on so far */
	enum read_pattern pattern;

	/* look_up() sets these. `label` and `range` are valid only if `view.known` is true. */
	msec32_t now;
	struct file_view view;
	struct file_label label;
	struct cache_range range;

	struct read_gather gather;
	struct read_fetch fetch;
};

static void retry(struct cached_read *read);

static bool
has_visited(const struct cached_read *read, enum read_state state)
{
	return (read->visited_states & 1U << state) != 0;
}

/* A READ is a miss if its data came from the NAS, whichever call fetched it. */
static bool
is_miss(const struct cached_read *read)
{
	return read->source == SOURCE_READ_AHEAD || read->source == SOURCE_NAS;
}

static void
note_source(struct cached_read *read, enum reply_source source)
{
	if (!is_miss(read))
		read->source = source;
}

/* MISS_DISK_FAULT is never replaced, as it is the cause of the MISS_NOT_IN_CACHE that follows. */
static void
note_miss(struct cached_read *read, enum miss_reason reason)
{
	struct request_trace *trace = &read->request->trace;

	if (trace->miss != MISS_DISK_FAULT)
		trace->miss = (uint8_t)reason;
}

/* Returns why the metadata cache does not allow a hit. */
static enum miss_reason
metadata_miss_reason(const struct cached_read *read)
{
	const struct file_view *view = &read->view;

	if (!view->known)
		return MISS_UNKNOWN;
	if (!view->attrs_valid && view->checked_at < read->arrived_at)
		return view->no_ttl ? MISS_NO_TTL : MISS_EXPIRED;
	return view->readable ? MISS_TOO_YOUNG : MISS_NO_ACCESS;
}

/* Most hits are on data that is simply cached in memory, and those need no read-ahead. */
static bool
is_found_in_memory(const struct read_plan *plan)
{
	return plan->status == PLAN_FOUND && !plan->on_disk && !plan->unread;
}

/*
 * Starts the fills that the READ calls for beyond its own bytes. Returns true if those may cover
 * the READ itself, which makes `plan` out of date.
 */
static bool
start_readahead(struct cached_read *read, const struct read_plan *plan)
{
	const struct file_view *view = &read->view;
	struct noted_read noted = {
		.request = read->request,
		.range = read->range,
		.label = &read->label,
		.file_size = view->attributes.size,
		.missed = plan->status == PLAN_FOUND ? plan->on_disk : plan->status != PLAN_LOADING,
		.no_ttl = view->no_ttl,
		/* Data of a version that has not settled could be out of date before it is read. */
		.may_fetch = view->readable && view->settled &&
			     file_view_is_recent(view, read->arrived_at),
		.now = read->now
	};
	struct fetch_ahead_result result;

	if (read->pattern != PATTERN_NOT_NOTED || is_found_in_memory(plan))
		return false;
	result = fetch_ahead(read->stage, &noted);
	read->pattern = result.from_start ? PATTERN_FROM_START : PATTERN_OTHER;
	return result.fetching && noted.missed;
}

static enum read_state
revalidate_or_forward(struct cached_read *read)
{
	note_miss(read, metadata_miss_reason(read));
	return has_visited(read, READ_REVALIDATE) ? READ_FORWARD : READ_REVALIDATE;
}

static bool
has_cached_data(const struct cached_read *read)
{
	const struct blocks_stage *stage = read->stage;

	return index_has_file(stage->shared->index,
			      label_file_key(stage->export, &read->request->call.args.handle));
}

/* Chooses the state for a file that the metadata cache has no attributes of. */
static enum read_state
look_up_unknown_file(struct cached_read *read)
{
	if (has_cached_data(read))
		return revalidate_or_forward(read);
	note_miss(read, MISS_UNKNOWN);
	return has_visited(read, READ_WAIT_ATTRS) ? READ_FORWARD : READ_WAIT_ATTRS;
}

/* Chooses the state for a READ that will return no data. */
static enum read_state
look_up_empty_range(struct cached_read *read)
{
	if (file_view_allows_read(&read->view, read->arrived_at) && read->view.settled)
		return READ_HIT;
	/* WRITEs that overlapped in time have left the metadata cache with an earlier size. */
	if (read->view.checked_at == 0 && has_cached_data(read))
		return revalidate_or_forward(read);
	/* If it were forwarded, a READ of no bytes would have the NAS read one. */
	if (read->request->call.args.read.count == 0 && has_cached_data(read))
		return revalidate_or_forward(read);
	note_miss(read, metadata_miss_reason(read));
	return READ_FORWARD;
}

/* Chooses the state for a READ of at least one byte of a known version. */
static enum read_state
look_up_data(struct cached_read *read, struct read_plan *plan)
{
	struct block_index *index = read->stage->shared->index;
	const struct file_view *view = &read->view;
	bool allowed = file_view_allows_read(view, read->arrived_at);
	const struct file_label *label = allowed ? &read->label : NULL;
	bool other_version, started_fill;

	read_plan_make(index, read->range, label, read->now, plan);
	if (allowed && is_found_in_memory(plan) && plan->count == 1)
		return READ_HIT;

	/* If the attributes are old, the cached data may be current even if they disagree. */
	other_version = plan->status == PLAN_OTHER_VERSION;
	if (!allowed && (plan->status == PLAN_FOUND ||
			 (other_version && !file_view_is_recent(view, read->arrived_at))))
		return revalidate_or_forward(read);

	if ((started_fill = start_readahead(read, plan))) {
		read_plan_clear(plan);
		read_plan_make(index, read->range, label, read->now, plan);
	}
	if (plan->status == PLAN_FOUND)
		return allowed ? READ_GATHER : revalidate_or_forward(read);
	if (plan->status != PLAN_LOADING) {
		note_miss(read, other_version   ? MISS_OTHER_VERSION
				: view->settled ? MISS_NOT_IN_CACHE
						: MISS_TOO_YOUNG);
		return view->settled ? READ_FETCH : READ_FORWARD;
	}

	if (plan->loading_from_disk) {
		note_source(read, SOURCE_DISK);
	} else {
		note_miss(read, other_version ? MISS_OTHER_VERSION : MISS_NOT_IN_CACHE);
		if (block_fill_is_throttled(read->stage, plan->fill_id, read->request))
			return READ_FORWARD;
		note_source(read, SOURCE_READ_AHEAD);
	}
	read->retries++;
	/* The reply to a fill that was sent before this READ arrived cannot revalidate it. */
	if (!allowed && !started_fill && !has_visited(read, READ_REVALIDATE))
		return revalidate_or_forward(read);
	return READ_WAIT_FILL;
}

/*
 * Looks the READ up in the metadata cache and the index, and returns its next state. `now` is from
 * clock_now(). `plan` holds buffers afterwards only for READ_HIT and READ_GATHER. No pointer to
 * `read` is kept, so it may be on the stack.
 */
static enum read_state
look_up(struct cached_read *read, int64_t now, struct read_plan *plan)
{
	const struct blocks_stage *stage = read->stage;
	const struct call *call = &read->request->call;
	struct file_view *view = &read->view;

	plan->status = PLAN_MISSING;
	plan->count = 0;
	read->now = msec32_from_ns(now);
	metacache_view(stage->meta_export, &call->args.handle, &call->caller, meta_time(now), view);
	if (!view->cacheable)
		return READ_BYPASS;
	if (view->mutating || read->retries > MAX_RETRIES) {
		note_miss(read, view->mutating ? MISS_CHANGING : MISS_NOT_IN_CACHE);
		return READ_FORWARD;
	}
	if (!view->known)
		return look_up_unknown_file(read);
	read->label = label_from_view(stage->shared->labels, stage->export, view);
	read->range = block_fill_read_range(stage, read->request, view);
	return read->range.size > 0 ? look_up_data(read, plan) : look_up_empty_range(read);
}

/* Counts a file that has been read to its end, and starts a prefetch of its directory if due. */
static void
consider_prefetch(const struct cached_read *read)
{
	const struct blocks_stage *stage = read->stage;
	const struct prefetcher *prefetcher = &stage->prefetcher;
	const struct file_view *view = &read->view;
	struct prefetch_dir *prefetch_dir;
	struct handle dir;

	/* A miss counts only if the whole file was read, and not just its end. */
	if (prefetcher->start == NULL || view->dir_key == 0 ||
	    (is_miss(read) && read->pattern != PATTERN_FROM_START && read->range.offset > 0))
		return;
	prefetch_dir = prefetch_detect_note_read(stage->shared->prefetch_detector,
						 view->dir_key ^ stage->export->id,
						 view->attributes.size, is_miss(read), clock_now());
	if (prefetch_dir != NULL &&
	    (!admit_has_free_space(stage->shared, &read->label, read->range.size) ||
	     !metacache_find_dir(stage->meta_export, view->dir_key, &dir) ||
	     !prefetcher->start(prefetcher->context, stage->export, &dir,
				&read->request->call.caller, prefetch_dir)))
		prefetch_detect_end(prefetch_dir);
}

/* Reports a READ that returned data to the eviction policy and the prefetch detector. */
static void
note_data_read(const struct cached_read *read, msec32_t now)
{
	struct blocks_shared *shared = read->stage->shared;
	uint64_t page = read->range.offset / SEGMENT_PAGE;

	reuse_note_read(&shared->index->groups[read->label.group],
			XXH3_64bits_withSeed(&page, sizeof(page), read->range.file), now);
	if (range_end(read->range) == read->view.attributes.size &&
	    label_allows_prefetch(shared->labels, &read->label))
		consider_prefetch(read);
}

/* Counts the READ as a hit or a miss, and completes its request. */
static void
complete_request(const struct cached_read *read, enum request_outcome outcome)
{
	struct blocks_counters *counters = read->stage->counters;
	struct request *request = read->request;
	bool miss = is_miss(read);

	request->fetched_indirectly |= miss || has_visited(read, READ_REVALIDATE);
	if (outcome == OUTCOME_REPLIED && reply_status(&request->reply) == NFS3_OK) {
		counter_add(miss ? &counters->misses : &counters->hits, 1);
		counter_add(miss ? &counters->miss_bytes : &counters->hit_bytes,
			    request->reply.results.read.READ3res_u.resok.count);
	}
	request_complete(request, outcome);
}

static void
complete_and_free(struct cached_read *read, enum request_outcome outcome)
{
	complete_request(read, outcome);
	free(read);
}

/*
 * Builds the reply from cached data, and completes the request. `data` has the bytes of
 * read->range. The reply takes over the caller's hold on `buffer`, which contains them.
 */
static void
reply_from_cache(const struct cached_read *read, struct buffer *buffer, char *data)
{
	const fattr3 *attributes = &read->view.attributes;
	uint32_t size = read->range.size;

	read->request->trace.source = (uint8_t)read->source;
	reply_set_read(&read->request->reply, attributes, buffer, data, size,
		       range_end(read->range) >= attributes->size);
	if (size > 0)
		note_data_read(read, read->now);
	complete_request(read, OUTCOME_REPLIED);
}

/* Gives data that is only in memory another chance of a record on a disk. */
static void
queue_missing_records(const struct cached_read *read, const struct read_plan *plan)
{
	struct blocks_shared *shared = read->stage->shared;

	if (!plan->needs_record || !admit_uses_disk(shared, &read->label))
		return;
	for (unsigned i = 0; i < plan->count; i++)
		admit_to_disk(shared, plan->pieces[i].location.range, &read->label, EVICT_IDLE);
}

/* Carries out READ_HIT. The plan's hold on its one buffer passes to the reply. */
static void
serve_hit(const struct cached_read *read, const struct read_plan *plan)
{
	if (plan->count == 0) {
		reply_from_cache(read, NULL, NULL);
		return;
	}
	queue_missing_records(read, plan);
	reply_from_cache(read, plan->pieces[0].buffer, plan->pieces[0].data);
}

/* Offers the memory tier a record that the READ has just read whole from a disk. */
static void
promote_record(const struct cached_read *read)
{
	struct blocks_shared *shared = read->stage->shared;
	struct fill_spec spec = { .range = read->gather.promote.range,
				  .label = read->label,
				  .reason = FILL_PROMOTE,
				  .record = &read->gather.promote,
				  .fill_id = block_fill_register(read->stage, 0) };
	struct fill_data fill_data = { .buffer = read->gather.buffer,
				       .data = read->gather.data,
				       .size = read->range.size };
	struct fill_reservation reservation;

	if (admit_reserve(shared->index, &spec, msec32_now(), &reservation) == RESERVE_OK)
		admit_data(shared, &reservation, fill_data, EVICT_IDLE);
	inflight_end(shared->inflight, spec.fill_id);
}

/* Counts gather.pending down. The last call ends READ_GATHER. */
static void
release_gather(struct cached_read *read)
{
	struct read_gather *gather = &read->gather;

	if (--gather->pending > 0)
		return;
	if (!gather->failed) {
		if (gather->promote.disk != NULL)
			promote_record(read);
		reply_from_cache(read, gather->buffer, gather->data);
		free(read);
		return;
	}
	buffer_release(gather->buffer);
	if (read->stage->stopping) {
		complete_and_free(read, OUTCOME_STOPPED);
		return;
	}
	note_miss(read, MISS_DISK_FAULT);
	read->retries++;
	retry(read);
}

static void
on_piece(void *context, uint64_t offset, uint32_t size, struct buffer *buffer, char *data)
{
	struct cached_read *read = context;
	struct read_gather *gather = &read->gather;

	if (buffer == NULL) {
		gather->failed = true;
	} else if (gather->buffer == NULL) {
		/* This is the only piece, so the reply can use its buffer without a copy. */
		gather->buffer = buffer_hold(buffer);
		gather->data = data;
	} else {
		memcpy(gather->data + (offset - read->range.offset), data, size);
	}
	release_gather(read);
}

/* Carries out READ_GATHER, and clears `plan`. */
static void
start_gather(struct cached_read *read, struct read_plan *plan)
{
	struct blocks_stage *stage = read->stage;
	struct read_gather *gather = &read->gather;

	if (plan->from_nas)
		note_source(read, SOURCE_READ_AHEAD);
	else if (plan->on_disk)
		note_source(read, SOURCE_DISK);
	queue_missing_records(read, plan);

	*gather = (struct read_gather){ .pending = plan->count + 1 };
	if (plan->count > 1) {
		gather->buffer = must(buffer_new(read->range.size));
		gather->data = gather->buffer->data;
	} else if (plan->pieces[0].location.range.size == read->range.size &&
		   stage->shared->index->accounts[read->label.account].tier != TIER_DISK) {
		gather->promote = plan->pieces[0].location;
	}
	for (unsigned i = 0; i < plan->count; i++) {
		const struct read_piece *piece = &plan->pieces[i];

		if (piece->buffer != NULL)
			on_piece(read, piece->offset, piece->size, piece->buffer, piece->data);
		else
			disk_read_start(stage->disk_reads, &piece->location, piece->offset,
					piece->size, on_piece, read);
	}
	read_plan_clear(plan);
	release_gather(read);
}

/* Wakes the READs that wait for this one, if any can. */
static void
end_inflight(struct cached_read *read)
{
	if (read->fetch.inflight_key != 0)
		inflight_end(read->stage->shared->inflight, read->fetch.inflight_key);
	read->fetch.inflight_key = 0;
}

/*
 * Reserves the missing part of each block of read->range, under a new fill id. `sent_at` is 0
 * unless the reply has already arrived; see struct fill_spec. Returns false if no part is missing.
 */
static bool
reserve_range(struct cached_read *read, int64_t sent_at)
{
	struct blocks_stage *stage = read->stage;
	struct read_fetch *fetch = &read->fetch;
	struct fill_spec spec = { .label = read->label, .reason = FILL_CLIENT, .sent_at = sent_at };
	uint64_t end = range_end(read->range);
	msec32_t now = msec32_now();
	bool any_missing = false;

	end_inflight(read);
	spec.fill_id = block_fill_register(stage, block_fill_throttle_id(stage, read->request));
	fetch->inflight_key = spec.fill_id;
	for (uint64_t offset = read->range.offset; offset < end; offset = range_end(spec.range)) {
		enum reserve_status status;

		spec.range = range_in_block(read->range, offset, end);
		status = admit_reserve(stage->shared->index, &spec, now,
				       &fetch->reservations[fetch->reservation_count]);
		fetch->reservation_count += status == RESERVE_OK;
		any_missing |= status != RESERVE_CACHED;
	}
	return any_missing;
}

static void
cancel_reservations(struct cached_read *read)
{
	struct read_fetch *fetch = &read->fetch;

	while (fetch->reservation_count > 0)
		admit_cancel(read->stage->shared->index,
			     &fetch->reservations[--fetch->reservation_count]);
}

/* Offers the cache the data in the reply, which read->range now describes. */
static void
cache_reply(struct cached_read *read)
{
	struct blocks_shared *shared = read->stage->shared;
	const struct reply *reply = &read->request->reply;
	char *data = reply->results.read.READ3res_u.resok.data.data_val;
	struct read_fetch *fetch = &read->fetch;
	uint64_t end = range_end(read->range);

	if (fetch->reservation_count > 0 &&
	    fetch->reservations[0].nas_version != read->range.version)
		cancel_reservations(read);
	if (fetch->reservation_count == 0)
		reserve_range(read, fetch->sent_at);
	while (fetch->reservation_count > 0) {
		struct fill_reservation *reservation =
			&fetch->reservations[--fetch->reservation_count];
		struct cache_range reserved = reservation->range;
		struct fill_data fill_data = { .buffer = reply->record,
					       .in_tier = read->request->kept_in_tier };

		/* A short reply may end before the reserved range begins. */
		if (reserved.offset >= end) {
			admit_cancel(shared->index, reservation);
			continue;
		}
		fill_data.data = data + (reserved.offset - read->range.offset);
		fill_data.size = (uint32_t)MIN(reserved.size, end - reserved.offset);
		if (!admit_data(shared, reservation, fill_data, EVICT_IDLE))
			counter_add(&read->stage->counters->not_admitted_bytes, fill_data.size);
	}
}

static void
on_read_reply(struct request *request, void *context)
{
	struct cached_read *read = context;
	struct blocks_stage *stage = read->stage;

	if (block_fill_check_reply(stage, request, read->fetch.sent_at, &read->view,
				   &read->range)) {
		read->label = label_from_view(stage->shared->labels, stage->export, &read->view);
		if (read->view.settled && !read->view.mutating)
			cache_reply(read);
		note_data_read(read, msec32_now());
	} else if (request->outcome == OUTCOME_REPLIED &&
		   reply_status(&request->reply) == NFS3ERR_STALE) {
		index_invalidate_file(stage->shared->index,
				      label_file_key(stage->export, &request->call.args.handle),
				      meta_now());
	}
	cancel_reservations(read);
	end_inflight(read);
	complete_and_free(read, request->outcome);
}

/* Carries out READ_FORWARD, and READ_FETCH once the range is reserved. */
static void
send_read(struct cached_read *read)
{
	struct blocks_stage *stage = read->stage;
	int64_t now = clock_now();

	read->source = SOURCE_NAS;
	read->fetch.sent_at = meta_time(now);
	stage->nas_traffic->client_read_at = now;
	request_submit(read->request, stage->stage.next, on_read_reply, read);
}

/*
 * Carries out READ_FETCH, unless another worker has reserved the range since look_up(). Data on an
 * unreadable disk also leaves nothing to reserve, so the READ is looked up again only once.
 */
static void
start_fetch(struct cached_read *read)
{
	if (reserve_range(read, 0) || read->fetch.lost_reservation) {
		send_read(read);
		return;
	}
	end_inflight(read);
	read->fetch.lost_reservation = true;
	retry(read);
}

/* Ends each of the states that wait. Only READ_REVALIDATE can have given the request a reply. */
static void
on_wait_done(struct request *request, void *context)
{
	struct cached_read *read = context;

	if (request->outcome == OUTCOME_STOPPED ||
	    (read->state == READ_REVALIDATE && !request_succeeded(request)))
		complete_and_free(read, request->outcome);
	else
		retry(read);
}

/*
 * Carries out READ_WAIT_ATTRS. The key includes the throttle id, so that nobody waits for a READ
 * that another user's rate limit delays.
 */
static void
wait_for_equal_read(struct cached_read *read)
{
	struct blocks_stage *stage = read->stage;
	struct request *request = read->request;
	const READ3args *args = &request->call.args.read;
	uint64_t seed =
		label_file_key(stage->export, &args->file) + block_fill_throttle_id(stage, request);
	uint64_t key = XXH3_64bits_withSeed(&args->offset, sizeof(args->offset), seed) |
		       UNKNOWN_FILE_KEY_BIT;

	if (waitq_wait_or_begin(stage->waitq, key, request, on_wait_done, read)) {
		request->fetched_indirectly = true;
		return;
	}
	read->fetch.inflight_key = key;
	read->state = READ_FORWARD;
	send_read(read);
}

/* Carries out the state that look_up() chose. Takes over `read`, which must be on the heap. */
static void
enter_state(struct cached_read *read, enum read_state state, struct read_plan *plan)
{
	struct blocks_stage *stage = read->stage;
	struct request *request = read->request;

	read->state = state;
	read->visited_states |= 1U << state;
	switch (state) {
	case READ_HIT:
		serve_hit(read, plan);
		free(read);
		break;
	case READ_GATHER:
		assert(plan->status == PLAN_FOUND);
		start_gather(read, plan);
		break;
	case READ_FETCH:
		start_fetch(read);
		break;
	case READ_FORWARD:
		send_read(read);
		break;
	case READ_BYPASS:
		free(read);
		stage->nas_traffic->client_read_at = clock_now();
		request_submit(request, stage->stage.next, NULL, NULL);
		break;
	case READ_REVALIDATE:
		request_submit(request, stage->access_batcher, on_wait_done, read);
		break;
	case READ_WAIT_FILL:
		assert(plan->status == PLAN_LOADING);
		if (!block_fill_wait(stage, plan->fill_id, request, on_wait_done, read))
			retry(read);
		break;
	case READ_WAIT_ATTRS:
		wait_for_equal_read(read);
		break;
	}
}

static void
retry(struct cached_read *read)
{
	struct read_plan plan;

	enter_state(read, look_up(read, clock_now(), &plan), &plan);
}

void
cached_read_start(struct blocks_stage *stage, struct request *request)
{
	int64_t now = request_arrival(request);
	struct cached_read read = { .stage = stage,
				    .request = request,
				    .arrived_at = meta_time(now),
				    .source = SOURCE_MEMORY };
	struct read_plan plan;
	enum read_state state = look_up(&read, now, &plan);
	struct cached_read *copy;

	if (state == READ_HIT) {
		serve_hit(&read, &plan);
		return;
	}
	/* The other states may outlast this call, so the READ moves to the heap. */
	copy = must(malloc(sizeof(*copy)));
	*copy = read;
	enter_state(copy, state, &plan);
}
