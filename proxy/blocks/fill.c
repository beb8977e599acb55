#include "proxy/blocks/fill.h"

#include <stdlib.h>
#include <string.h>

#include "proxy/base/clock.h"
#include "proxy/base/memory.h"
#include "proxy/blocks/admit.h"
#include "proxy/blocks/brake.h"
#include "proxy/blocks/porter.h"

#define PULSE (10 * MILLISECOND)

struct fill {
	struct block_stage *stage;
	struct lot lot;
	fill_callback *done;
	void *context;

	struct request request;
	struct handle file;
	int64_t sent_at;       /* of the first READ */
	struct buffer *joined; /* once a reply has been short */
	uint32_t got;
};

static void
keep_pulse(struct block_stage *stage)
{
	struct timeval delay = clock_timeval(PULSE);

	if (stage->fills > 0 && !evtimer_pending(stage->pulse, NULL))
		evtimer_add(stage->pulse, &delay);
}

void
fill_on_pulse(evutil_socket_t fd, short what, void *argument)
{
	struct block_stage *stage = argument;

	(void)fd, (void)what;
	stages_tick(&stage->stage, clock_now());
	keep_pulse(stage);
}

static enum urge
urge_of(enum request_purpose request_purpose)
{
	if (request_purpose == PURPOSE_WARM)
		return URGE_FORCE;
	return request_purpose == PURPOSE_PREFETCH ? URGE_SPARE : URGE_LIVE;
}

static void
end(struct fill *fill, struct fill_result result)
{
	struct block_stage *stage = fill->stage;

	inflight_end(stage->parts->flights, fill->lot.ticket);
	stage->fills--;
	if (fill->lot.location.shelf == NULL) {
		stage->traffic->filling -= fill->lot.range.size;
		brake_count(stage, fill->lot.ticket, -(int64_t)fill->lot.range.size);
	}
	if (fill->done != NULL)
		fill->done(fill->context, result);
	buffer_release(fill->joined);
	request_clear(&fill->request);
	free(fill);
}

static void
fail(struct fill *fill, enum request_outcome request_outcome, nfsstat3 status)
{
	lot_abandon(fill->stage->parts->index, &fill->lot);
	end(fill, (struct fill_result){ request_outcome, status, false });
}

static void
deliver(struct fill *fill, struct buffer *buffer, char *data)
{
	enum request_purpose request_purpose = fill->request.purpose;
	struct harvest harvest = { .buffer = buffer,
				   .data = data,
				   .size = fill->lot.range.size,
				   .unread = request_purpose == PURPOSE_READ_AHEAD };
	bool kept =
		admit_harvest(fill->stage->parts, &fill->lot, harvest, urge_of(request_purpose));

	if (kept && request_purpose == PURPOSE_PREFETCH)
		counter_add(&fill->stage->counters->prefetched_bytes, harvest.size);
	end(fill, (struct fill_result){ OUTCOME_REPLIED, NFS3_OK, kept });
}

static void on_reply(struct request *request, void *context);

static void
ask_for_the_rest(struct fill *fill)
{
	struct request *request = &fill->request;

	request->xid = 0;
	request->call.args.read =
		(READ3args){ handle_view(&fill->file), fill->lot.range.offset + fill->got,
			     fill->lot.range.size - fill->got };
	request_submit(request, fill->stage->stage.next, on_reply, fill);
}

static void
on_reply(struct request *request, void *context)
{
	struct fill *fill = context;
	char *data = request->reply.results.read.READ3res_u.resok.data.data_val;
	struct file_view view;
	struct range range;

	if (!request_succeeded(request)) {
		fail(fill, request->outcome, reply_status(&request->reply));
	} else if (!stage_trusts_reply(fill->stage, request, fill->sent_at, &view, &range) ||
		   !view.settled || range.version != fill->lot.range.version) {
		fail(fill, OUTCOME_REPLIED, NFS3ERR_JUKEBOX);
	} else if (range.size == fill->lot.range.size) {
		deliver(fill, request->reply.record, data);
	} else {
		if (fill->joined == NULL)
			fill->joined = must(buffer_new(fill->lot.range.size));
		memcpy(fill->joined->data + fill->got, data, range.size);
		fill->got += range.size;
		reply_clear(&request->reply);
		if (fill->got < fill->lot.range.size)
			ask_for_the_rest(fill);
		else
			deliver(fill, fill->joined, fill->joined->data);
	}
}

static void
on_loaded(void *context, uint64_t offset, uint32_t size, struct buffer *buffer, char *data)
{
	(void)offset, (void)size;
	if (buffer != NULL)
		deliver(context, buffer, data);
	else
		fail(context, OUTCOME_REPLIED, NFS3ERR_IO);
}

/* An export whose NAS has died holds its fills, and must leave the others some room. */
static bool
has_room(const struct block_stage *stage)
{
	return stage->traffic->filling < stage->parts->index->budget->limit / 8 * 3;
}

enum staking
fill_start(struct block_stage *stage, const struct request *cause, struct wish wish,
	   struct lot *lot, fill_callback *done, void *context)
{
	enum staking staking;
	struct fill *fill;

	if (!has_room(stage) || !brake_has_room(stage, cause))
		return STAKE_NO_ROOM;
	wish.ticket = stage_take_ticket(stage, brake_of(stage, cause));
	staking = lot_stake(stage->parts->index, &wish, moment_now(), lot);
	if (staking != STAKED) {
		inflight_end(stage->parts->flights, wish.ticket);
		return staking;
	}
	fill = NEW(struct fill);
	fill->stage = stage;
	fill->lot = *lot;
	fill->done = done;
	fill->context = context;
	fill->request.purpose =
		cause->purpose == PURPOSE_CLIENT ? PURPOSE_READ_AHEAD : cause->purpose;
	stage->fills++;
	keep_pulse(stage);
	if (lot->location.shelf != NULL) {
		if (!porter_fetch(stage->porter, &lot->location, lot->range.offset, lot->range.size,
				  on_loaded, fill))
			fail(fill, OUTCOME_REPLIED, NFS3ERR_IO);
		return STAKED;
	}
	if (cause->purpose == PURPOSE_CLIENT)
		stage->traffic->live_at = clock_now();
	stage->traffic->filling += lot->range.size;
	brake_count(stage, lot->ticket, lot->range.size);
	handle_set(&fill->file, &cause->call.args.handle);
	fill->request.call.proc = &procs[NFS3_READ];
	fill->request.call.caller = cause->call.caller;
	fill->sent_at = meta_now();
	ask_for_the_rest(fill);
	return STAKED;
}

void
fill_ahead(struct block_stage *stage, const struct request *cause, struct range file,
	   const struct label *label, uint64_t from, uint64_t to)
{
	while (from < to) {
		struct wish wish = { .range = range_in_block(file, from, to),
				     .label = *label,
				     .errand = FOR_STREAM };
		struct lot lot;
		enum staking staking = fill_start(stage, cause, wish, &lot, NULL, NULL);

		if (staking == STAKE_NO_ROOM)
			return;
		from = range_end(staking == STAKED ? lot.range : wish.range);
	}
}
