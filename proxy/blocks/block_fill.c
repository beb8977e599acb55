#include "proxy/blocks/block_fill.h"

#include <stdlib.h>
#include <sys/param.h>

#include "proxy/blocks/disk_read.h"
#include "proxy/core/short_read.h"
#include "proxy/lib/clock.h"
#include "proxy/lib/memory.h"
#include "proxy/limits/limits.h"

/* The low bits of a fill id are a serial number, and the bits above them are the throttle id. */
#define SERIAL_BITS 40
#define THROTTLE_IDS ((1U << (63 - SERIAL_BITS)) - 1)

struct block_fill {
	struct blocks_stage *stage;
	struct fill_reservation reservation;
	enum fill_reason reason;
	block_fill_callback *done;
	void *context;

	struct request request;
	struct handle file;
	int64_t sent_at;       /* of the first READ for this fill */
	struct buffer *joined; /* collects the data of short replies; otherwise NULL */
};

/* Returns the bytes per second that the request's user may read, or CONFIG_UNLIMITED. */
static uint64_t
user_rate_limit(const struct blocks_stage *stage, const struct request *request)
{
	return limits_max_rate(stage->limits, &request->call.caller, BLOCK_SIZE);
}

static uint32_t
throttle_id_of_uid(const struct request *request)
{
	return request->call.caller.uid % THROTTLE_IDS + 1;
}

static uint32_t
throttle_id_of_fill(uint64_t fill_id)
{
	return (uint32_t)(fill_id >> SERIAL_BITS);
}

uint32_t
block_fill_throttle_id(const struct blocks_stage *stage, const struct request *request)
{
	return user_rate_limit(stage, request) != CONFIG_UNLIMITED ? throttle_id_of_uid(request)
								   : 0;
}

bool
block_fill_is_throttled(const struct blocks_stage *stage, uint64_t fill_id,
			const struct request *request)
{
	return throttle_id_of_fill(fill_id) != 0 &&
	       throttle_id_of_fill(fill_id) != block_fill_throttle_id(stage, request);
}

/*
 * A throttled user may have a quarter of a second of its rate in flight. That keeps the rate
 * saturated, and more would only delay the user's other reads. All such users together get half of
 * what block_fill_start() allows an export.
 */
bool
block_fill_user_has_room(const struct blocks_stage *stage, const struct request *request)
{
	const struct blocks_shared *shared = stage->shared;
	uint64_t per_second = user_rate_limit(stage, request),
		 buffers = shared->index->budget->limit;

	return per_second == CONFIG_UNLIMITED ||
	       (shared->throttled_bytes < buffers / 16 * 3 &&
		shared->throttled_by_user[throttle_id_of_uid(request) % THROTTLE_BUCKETS] <
			MIN(per_second / 4, buffers / 8));
}

static void
count_throttled_bytes(const struct blocks_stage *stage, uint64_t fill_id, int64_t size)
{
	if (throttle_id_of_fill(fill_id) == 0)
		return;
	stage->shared->throttled_bytes += (uint64_t)size;
	stage->shared->throttled_by_user[throttle_id_of_fill(fill_id) % THROTTLE_BUCKETS] +=
		(uint64_t)size;
}

uint64_t
block_fill_register(struct blocks_stage *stage, uint32_t throttle_id)
{
	uint64_t serial = ++stage->shared->fill_serial % ((UINT64_C(1) << SERIAL_BITS) - 1) + 1;
	uint64_t fill_id = (uint64_t)throttle_id << SERIAL_BITS | serial;

	inflight_try_begin(stage->shared->inflight, fill_id);
	return fill_id;
}

bool
block_fill_wait(struct blocks_stage *stage, uint64_t fill_id, struct request *request,
		request_callback *resume, void *context)
{
	if (waitq_wait_or_begin(stage->waitq, fill_id, request, resume, context))
		return true;
	inflight_end(stage->shared->inflight, fill_id);
	return false;
}

struct cache_range
block_fill_read_range(const struct blocks_stage *stage, const struct request *request,
		      const struct file_view *view)
{
	const READ3args *args = &request->call.args.read;
	uint64_t size = MIN(view->attributes.size, INT64_MAX);

	return (struct cache_range){ label_file_key(stage->export, &args->file),
				     label_file_version(&view->attributes), args->offset,
				     args->offset < size
					     ? (uint32_t)MIN(args->count, size - args->offset)
					     : 0 };
}

bool
block_fill_check_reply(const struct blocks_stage *stage, struct request *request, int64_t sent_at,
		       struct file_view *view, struct cache_range *range)
{
	const READ3resok *ok = &request->reply.results.read.READ3res_u.resok;

	view->known = false;
	if (!request_succeeded(request))
		return false;
	metacache_view(stage->meta_export, &request->call.args.handle, NULL, sent_at, view);
	if (!view->cacheable || !view->known ||
	    !read_reply_matches_version(request, &view->attributes))
		return false;
	*range = block_fill_read_range(stage, request, view);
	if (ok->count > range->size) /* the data goes past the size in the attributes */
		return false;
	range->size = ok->count;
	return true;
}

static enum evict_mode
evict_mode_for(enum request_purpose purpose)
{
	if (purpose == PURPOSE_WARM)
		return EVICT_UNPROTECTED;
	return purpose == PURPOSE_PREFETCH || purpose == PURPOSE_WRITTEN ? EVICT_NOTHING
									 : EVICT_IDLE;
}

static void
finish_fill(struct block_fill *fill, struct load_result result)
{
	struct blocks_stage *stage = fill->stage;

	inflight_end(stage->shared->inflight, fill->reservation.fill_id);
	stage->stage.background_calls--;
	if (fill->reservation.location.disk == NULL) {
		stage->nas_traffic->fill_bytes -= fill->reservation.range.size;
		count_throttled_bytes(stage, fill->reservation.fill_id,
				      -(int64_t)fill->reservation.range.size);
	}
	if (fill->done != NULL)
		fill->done(fill->context, result);
	buffer_release(fill->joined);
	request_clear(&fill->request);
	free(fill);
}

static void
fail_fill(struct block_fill *fill, struct load_result result)
{
	admit_cancel(fill->stage->shared->index, &fill->reservation);
	finish_fill(fill, result);
}

static void
store_fill(struct block_fill *fill, struct buffer *buffer, char *data)
{
	enum request_purpose purpose = fill->request.origin.purpose;
	struct fill_data fill_data = { .buffer = buffer,
				       .data = data,
				       .size = fill->reservation.range.size,
				       .unread = purpose == PURPOSE_READ_AHEAD ||
						 fill->reason == FILL_REST,
				       .in_tier = fill->request.kept_in_tier };
	bool kept = admit_data(fill->stage->shared, &fill->reservation, fill_data,
			       evict_mode_for(purpose));

	if (!kept)
		counter_add(&fill->stage->counters->not_admitted_bytes, fill_data.size);
	else if (purpose == PURPOSE_PREFETCH)
		counter_add(&fill->stage->counters->prefetched_bytes, fill_data.size);
	else if (purpose == PURPOSE_WRITTEN)
		counter_add(&fill->stage->counters->kept_written_bytes, fill_data.size);
	finish_fill(fill, (struct load_result){ .status = kept ? LOAD_CACHED : LOAD_NOT_CACHED });
}

static void on_read_reply(struct request *request, void *context);

static void
handle_short_reply(struct block_fill *fill)
{
	struct request *request = &fill->request;

	if (fill->joined == NULL)
		fill->joined = must(buffer_new(fill->reservation.range.size));
	if (short_read_collect(request, fill->joined->data, fill->reservation.range.offset))
		request_submit(request, fill->stage->stage.next, on_read_reply, fill);
	else if (request->call.args.read.count == 0)
		store_fill(fill, fill->joined, fill->joined->data);
	else
		fail_fill(fill, (struct load_result){ .status = LOAD_TOO_YOUNG });
}

static void
on_read_reply(struct request *request, void *context)
{
	struct block_fill *fill = context;
	char *data = request->reply.results.read.READ3res_u.resok.data.data_val;
	struct file_view view;
	struct cache_range range;

	if (!request_succeeded(request)) {
		fail_fill(fill, cache_load_failure(request));
	} else if (!block_fill_check_reply(fill->stage, request, fill->sent_at, &view, &range) ||
		   !view.settled || range.version != fill->reservation.nas_version) {
		fail_fill(fill, (struct load_result){ .status = LOAD_TOO_YOUNG });
	} else if (range.size == fill->reservation.range.size) {
		store_fill(fill, request->reply.record, data);
	} else {
		handle_short_reply(fill);
	}
}

static void
on_disk_read(void *context, uint64_t offset, uint32_t size, struct buffer *buffer, char *data)
{
	(void)offset, (void)size;
	if (buffer != NULL)
		store_fill(context, buffer, data);
	else
		fail_fill(context, (struct load_result){ LOAD_FAILED, NFS3ERR_IO });
}

static enum request_purpose
purpose_of(const struct request *cause, enum fill_reason reason)
{
	if (cause->origin.purpose != PURPOSE_CLIENT)
		return cause->origin.purpose;
	return reason == FILL_REST ? PURPOSE_PREFETCH : PURPOSE_READ_AHEAD;
}

enum reserve_status
block_fill_start(struct blocks_stage *stage, const struct request *cause, struct fill_spec spec,
		 struct fill_reservation *reservation, block_fill_callback *done, void *context)
{
	enum reserve_status status;
	struct block_fill *fill;

	/*
	 * An export's fills may take three eighths of `buffers`. If its NAS is down they stay in
	 * flight, and the limit leaves other exports some room for read-ahead.
	 */
	if (stage->nas_traffic->fill_bytes >= stage->shared->index->budget->limit / 8 * 3 ||
	    !block_fill_user_has_room(stage, cause))
		return RESERVE_NO_ROOM;
	spec.fill_id = block_fill_register(stage, block_fill_throttle_id(stage, cause));
	status = admit_reserve(stage->shared->index, &spec, msec32_now(), reservation);
	if (status != RESERVE_OK) {
		inflight_end(stage->shared->inflight, spec.fill_id);
		return status;
	}
	fill = NEW(struct block_fill);
	fill->stage = stage;
	fill->reservation = *reservation;
	fill->reason = spec.reason;
	fill->done = done;
	fill->context = context;
	/* A fill is no child of `cause`, because it may outlast it and serve other users. */
	request_init(&fill->request, NFS3_READ, &cause->call.caller);
	fill->request.origin.purpose = purpose_of(cause, spec.reason);
	stage->stage.background_calls++;
	if (reservation->location.disk != NULL) {
		disk_read_start(stage->disk_reads, &reservation->location,
				reservation->range.offset, reservation->range.size, on_disk_read,
				fill);
		return RESERVE_OK;
	}
	if (cause->origin.purpose == PURPOSE_CLIENT)
		stage->nas_traffic->client_read_at = clock_now();
	stage->nas_traffic->fill_bytes += reservation->range.size;
	count_throttled_bytes(stage, reservation->fill_id, reservation->range.size);
	handle_set(&fill->file, &cause->call.args.handle);
	fill->sent_at = meta_now();
	fill->request.call.args.read =
		(READ3args){ handle_view(&fill->file), reservation->range.offset,
			     reservation->range.size };
	request_submit(&fill->request, stage->stage.next, on_read_reply, fill);
	return RESERVE_OK;
}
