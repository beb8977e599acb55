#include "proxy/blocks/reading.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <xxhash.h>

#include "proxy/base/clock.h"
#include "proxy/base/memory.h"
#include "proxy/blocks/admit.h"
#include "proxy/blocks/brake.h"
#include "proxy/blocks/fill.h"
#include "proxy/blocks/gather.h"
#include "proxy/blocks/guess.h"
#include "proxy/blocks/streams.h"

#define MAX_WAITS 8

/* No ticket has it. */
#define SHARED_FLIGHT (UINT64_C(1) << 63)

struct reading {
	struct block_stage *stage;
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
	moment now; /* when the view was taken */
	struct label label;
	struct range range;

	union {
		struct {
			struct gather gather;
			struct location whole; /* the record that it is all of, if it has a shelf */
		};
		struct {
			int64_t sent_at;
			struct lot lots[2]; /* a READ lies in two blocks at most */
			unsigned lot_count;
		};
	};
};

static void serve(struct reading *reading);

/* A disk's fault shows at the next try as data that is absent, and is the better reason. */
static void
note_miss(struct reading *reading, enum miss_reason miss_reason)
{
	struct request_trace *note = &reading->request->trace;

	if (note->miss != MISS_DISK_FAULT)
		note->miss = (uint8_t)miss_reason;
}

/* Why what may be cached of a file cannot be served without asking. */
static enum miss_reason
doubt_of(const struct reading *reading)
{
	const struct file_view *view = &reading->view;

	if (!view->known)
		return MISS_UNKNOWN;
	if (!view->attrs_valid && view->checked_at < reading->arrived_at)
		return view->no_ttl ? MISS_NO_TTL : MISS_EXPIRED;
	return view->readable ? MISS_TOO_YOUNG : MISS_NO_ACCESS;
}

static void
land(struct reading *reading)
{
	if (reading->flight != 0)
		inflight_end(reading->stage->parts->flights, reading->flight);
	reading->flight = 0;
}

static void
consider_prefetch(struct reading *reading)
{
	struct block_stage *stage = reading->stage;
	const struct prefetcher *prefetcher = &stage->prefetcher;
	const struct file_view *view = &reading->view;
	struct handle directory;
	struct guess *guess;

	if (prefetcher->start == NULL || view->dir_key == 0 ||
	    (reading->missed && !reading->from_start && reading->range.offset > 0))
		return;
	guess = guesses_note(stage->parts->guesses, view->dir_key ^ stage->export->id,
			     view->attributes.size, reading->missed, clock_now());
	if (guess != NULL &&
	    (!admit_has_vacancy(stage->parts, &reading->label, reading->range.size) ||
	     !metacache_find_dir(stage->volume, view->dir_key, &directory) ||
	     !prefetcher->start(prefetcher->context, stage->export, &directory,
				&reading->request->call.caller, guess)))
		guess_end(guess);
}

static void
take_note(struct reading *reading, moment now)
{
	struct block_parts *parts = reading->stage->parts;
	uint64_t page = reading->range.offset / SEGMENT_PAGE;

	reuse_note(&parts->index->groups[reading->label.group],
		   XXH3_64bits_withSeed(&page, sizeof(page), reading->range.file), now);
	if (range_end(reading->range) == reading->view.attributes.size &&
	    labels_prefetch(parts->labels, &reading->label))
		consider_prefetch(reading);
}

static void
end(struct reading *reading, enum request_outcome request_outcome)
{
	struct block_counters *counters = reading->stage->counters;
	struct request *request = reading->request;

	land(reading);
	request->fetched_indirectly |= reading->missed || reading->asked;
	if (request_outcome == OUTCOME_REPLIED && reply_status(&request->reply) == NFS3_OK) {
		counter_add(reading->missed ? &counters->misses : &counters->hits, 1);
		counter_add(reading->missed ? &counters->miss_bytes : &counters->hit_bytes,
			    request->reply.results.read.READ3res_u.resok.count);
	}
	free(reading);
	request_complete(request, request_outcome);
}

/* Takes over a hold of the buffer. */
static void
answer(struct reading *reading, struct buffer *buffer, char *data)
{
	struct reply *reply = &reading->request->reply;
	const fattr3 *attributes = &reading->view.attributes;
	uint32_t size = reading->range.size;

	reading->request->trace.source = reading->missed      ? SOURCE_READ_AHEAD
					 : reading->from_disk ? SOURCE_DISK
							      : SOURCE_MEMORY;
	reply_set_status(reply, NFS3_OK);
	reply_set_record(reply, buffer);
	reply->results.read.READ3res_u.resok = (READ3resok){
		.file_attributes = { TRUE, { *attributes } },
		.count = size,
		.eof = reading->range.offset + size >= attributes->size,
		.data = { size, data },
	};
	if (size > 0)
		take_note(reading, reading->now);
	end(reading, OUTCOME_REPLIED);
}

static void
stake_lots(struct reading *reading, int64_t sent_at)
{
	struct block_stage *stage = reading->stage;
	struct wish wish = { .label = reading->label, .errand = FOR_CLIENT, .sent_at = sent_at };
	moment now = moment_now();

	land(reading);
	wish.ticket = reading->flight = stage_take_ticket(stage, brake_of(stage, reading->request));
	for (uint64_t offset = reading->range.offset; offset < range_end(reading->range);
	     offset = range_end(wish.range)) {
		wish.range = range_in_block(reading->range, offset, range_end(reading->range));
		if (lot_stake(stage->parts->index, &wish, now,
			      &reading->lots[reading->lot_count]) == STAKED)
			reading->lot_count++;
	}
}

static void
abandon_lots(struct reading *reading)
{
	while (reading->lot_count > 0)
		lot_abandon(reading->stage->parts->index, &reading->lots[--reading->lot_count]);
}

static void
keep_reply(struct reading *reading)
{
	struct reply *reply = &reading->request->reply;
	struct range got = reading->range;

	if (reading->lot_count > 0 && reading->lots[0].range.version != got.version)
		abandon_lots(reading);
	if (reading->lot_count == 0)
		stake_lots(reading, reading->sent_at);
	while (reading->lot_count > 0) {
		struct lot *lot = &reading->lots[--reading->lot_count];
		struct harvest harvest = { .buffer = reply->record };

		if (lot->range.offset >= range_end(got)) {
			lot_abandon(reading->stage->parts->index, lot);
			continue;
		}
		harvest.data = reply->results.read.READ3res_u.resok.data.data_val +
			       (lot->range.offset - got.offset);
		harvest.size = (uint32_t)MIN(lot->range.size, range_end(got) - lot->range.offset);
		admit_harvest(reading->stage->parts, lot, harvest, URGE_LIVE);
	}
}

static void
on_reply(struct request *request, void *context)
{
	struct reading *reading = context;
	struct block_stage *stage = reading->stage;

	if (stage_trusts_reply(stage, request, reading->sent_at, &reading->view, &reading->range)) {
		reading->label =
			labels_of_view(stage->parts->labels, stage->export, &reading->view);
		if (reading->view.settled && !reading->view.mutating)
			keep_reply(reading);
		take_note(reading, moment_now());
	} else if (request->outcome == OUTCOME_REPLIED &&
		   reply_status(&request->reply) == NFS3ERR_STALE) {
		index_forget_file(stage->parts->index,
				  label_file(stage->export, &request->call.args.handle),
				  meta_now());
	}
	abandon_lots(reading);
	end(reading, request->outcome);
}

/* With lots, equal misses wait for it. */
static void
send_down(struct reading *reading, bool with_lots)
{
	struct block_stage *stage = reading->stage;

	reading->missed = true;
	reading->lot_count = 0;
	if (with_lots)
		stake_lots(reading, 0);
	stage->traffic->live_at = clock_now();
	reading->sent_at = meta_now();
	request_submit(reading->request, stage->stage.next, on_reply, reading);
}

static void
on_woken(struct request *request, void *reading)
{
	if (request->outcome == OUTCOME_STOPPED)
		end(reading, OUTCOME_STOPPED);
	else
		serve(reading);
}

/* Returns true if it now waits for another that asks the same. Otherwise it may lead. */
static bool
follow(struct reading *reading, uint64_t what)
{
	struct block_stage *stage = reading->stage;
	uint64_t file = label_file(stage->export, &reading->request->call.args.handle);
	uint64_t flight = XXH3_64bits_withSeed(&what, sizeof(what),
					       file + brake_of(stage, reading->request)) |
			  SHARED_FLIGHT;

	if (reading->followed)
		return false;
	reading->followed = true;
	if (waitq_wait_or_begin(stage->lobby, flight, reading->request, on_woken, reading)) {
		reading->request->fetched_indirectly = true;
		return true;
	}
	reading->flight = flight;
	return false;
}

static void
on_checked(struct request *request, void *reading)
{
	if (request_succeeded(request))
		serve(reading);
	else
		end(reading, request->outcome);
}

/* The data may well be here. An ACCESS costs less than fetching it again. */
static void
check_version(struct reading *reading)
{
	note_miss(reading, doubt_of(reading));
	if (reading->asked) {
		send_down(reading, false);
	} else {
		reading->asked = true;
		request_submit(reading->request, reading->stage->checks, on_checked, reading);
	}
}

static void
promote(struct reading *reading)
{
	struct block_parts *parts = reading->stage->parts;
	struct wish wish = { .range = reading->range,
			     .label = reading->label,
			     .errand = FOR_MEMORY,
			     .record = &reading->whole };
	struct harvest harvest = { .buffer = reading->gather.buffer,
				   .data = reading->gather.data,
				   .size = wish.range.size };
	struct lot lot;

	wish.ticket = stage_take_ticket(reading->stage, 0);
	if (lot_stake(parts->index, &wish, moment_now(), &lot) == STAKED)
		admit_harvest(parts, &lot, harvest, URGE_LIVE);
	inflight_end(parts->flights, wish.ticket);
}

static void
on_gathered(struct gather *gather)
{
	struct reading *reading = CONTAINER_OF(gather, struct reading, gather);

	if (gather->buffer != NULL) {
		if (reading->whole.shelf != NULL)
			promote(reading);
		answer(reading, gather->buffer, gather->data);
	} else if (reading->stage->stopping) {
		end(reading, OUTCOME_STOPPED);
	} else {
		note_miss(reading, MISS_DISK_FAULT);
		reading->waits++;
		serve(reading);
	}
}

static void
take_hit(struct reading *reading, struct plan *plan)
{
	struct block_stage *stage = reading->stage;

	reading->missed |= plan->fetched;
	reading->from_disk |= plan->on_disk;
	reading->whole = plan->pieces[0].location;
	if (plan->count > 1 || reading->whole.range.size != reading->range.size ||
	    stage->parts->index->accounts[reading->label.account].tier == TIER_DISK)
		reading->whole.shelf = NULL;
	for (unsigned i = 0; plan->diskless && i < plan->count; i++)
		admit_to_disk(stage->parts, plan->pieces[i].location.range, &reading->label,
			      URGE_LIVE);
	gather_start(&reading->gather, stage->porter, plan, reading->range, on_gathered);
}

/* Returns whether what it has begun to fetch may cover the READ itself. */
static bool
read_ahead(struct reading *reading, const struct plan *plan, moment now)
{
	struct block_stage *stage = reading->stage;
	const struct file_view *view = &reading->view;
	const struct mem_budget *mem_budget = stage->parts->index->budget;
	bool missed = plan->finding == FOUND ? plan->on_disk : plan->finding != FOUND_LOADING;
	struct lookahead ahead;

	/* What is in memory for good needs no stream, and most hits are that. */
	if (reading->streamed || (plan->finding == FOUND && !missed && !plan->read_ahead))
		return false;
	reading->streamed = true;
	ahead = streams_note(stage->parts->streams, reading->range, reading->view.attributes.size,
			     missed, MIN(STREAMS_MAX_AHEAD, mem_budget->limit / 8), now);
	reading->from_start = ahead.from_start;
	/* Data of a version that has not settled could be out of date by the time it is asked for.
	 */
	if (ahead.from >= ahead.to || !view->readable || !view->settled ||
	    !file_view_is_recent(view, reading->arrived_at))
		return false;
	fill_ahead(stage, reading->request, reading->range, &reading->label, ahead.from, ahead.to);
	return missed;
}

static void
serve_known(struct reading *reading)
{
	struct block_stage *stage = reading->stage;
	bool allowed = file_view_allows_read(&reading->view, reading->arrived_at);
	const struct label *taker = allowed ? &reading->label : NULL;
	moment now = reading->now;
	struct plan plan;
	bool outdated, started_fill;

	plan_make(stage->parts->index, reading->range, taker, now, &plan);
	outdated = plan.finding == FOUND_OTHER_VERSION;
	/* Unless it is known to be of an earlier version, what is cached may be the present one. */
	if (!allowed && (plan.finding == FOUND ||
			 (outdated && !file_view_is_recent(&reading->view, reading->arrived_at)))) {
		check_version(reading);
		return;
	}
	started_fill = read_ahead(reading, &plan, now);
	if (started_fill) {
		plan_clear(&plan);
		plan_make(stage->parts->index, reading->range, taker, now, &plan);
	}
	if (plan.finding == FOUND && allowed) {
		take_hit(reading, &plan);
	} else if (plan.finding == FOUND) {
		check_version(reading);
	} else if (plan.finding != FOUND_LOADING) {
		note_miss(reading, outdated                 ? MISS_OTHER_VERSION
				   : !reading->view.settled ? MISS_TOO_YOUNG
							    : MISS_ABSENT);
		send_down(reading, reading->view.settled);
	} else if (!plan.from_disk && brake_hinders(stage, plan.ticket, reading->request)) {
		send_down(reading, false);
	} else {
		reading->from_disk |= plan.from_disk;
		if (!plan.from_disk)
			note_miss(reading, outdated ? MISS_OTHER_VERSION : MISS_ABSENT);
		reading->waits++;
		reading->missed |= !plan.from_disk;
		/* A fill that was sent before this READ came says nothing of the version by now. */
		if (!allowed && !started_fill && !reading->asked)
			check_version(reading);
		else if (!stage_await(stage, plan.ticket, reading->request, on_woken, reading))
			serve(reading);
	}
}

static void
serve_unknown(struct reading *reading)
{
	const READ3args *args = &reading->request->call.args.read;
	struct block_stage *stage = reading->stage;

	note_miss(reading, MISS_UNKNOWN);
	if (index_has_file(stage->parts->index, label_file(stage->export, &args->file)))
		check_version(reading);
	else if (!follow(reading, args->offset))
		send_down(reading, false);
}

static void
serve(struct reading *reading)
{
	struct block_stage *stage = reading->stage;
	struct request *request = reading->request;
	struct file_view *view = &reading->view;
	int64_t now = clock_now();

	reading->now = moment_of(now);
	metacache_view(stage->volume, &request->call.args.handle, &request->call.caller,
		       meta_time(now), view);
	if (!view->cacheable) {
		free(reading);
		stage->traffic->live_at = clock_now();
		request_submit(request, stage->stage.next, NULL, NULL);
	} else if (view->mutating || reading->waits > MAX_WAITS) {
		note_miss(reading, view->mutating ? MISS_CHANGING : MISS_ABSENT);
		send_down(reading, false);
	} else if (!view->known) {
		serve_unknown(reading);
	} else {
		reading->label = labels_of_view(stage->parts->labels, stage->export, view);
		reading->range = stage_range(stage, request, view);
		if (reading->range.size > 0) {
			serve_known(reading);
		} else if (file_view_allows_read(view, reading->arrived_at) && view->settled) {
			answer(reading, NULL, NULL);
		} else {
			note_miss(reading, doubt_of(reading));
			send_down(reading, false);
		}
	}
}

void
reading_start(struct block_stage *stage, struct request *request)
{
	struct reading *reading = must(malloc(sizeof(*reading)));

	memset(reading, 0, offsetof(struct reading, view));
	reading->stage = stage;
	reading->request = request;
	reading->arrived_at = meta_now();
	serve(reading);
}
