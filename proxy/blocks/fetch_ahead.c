#include "proxy/blocks/fetch_ahead.h"

#include <sys/param.h>

#include "proxy/blocks/block_fill.h"
#include "proxy/blocks/disks.h"
#include "proxy/blocks/preload.h"
#include "proxy/blocks/readahead.h"
#include "proxy/blocks/runs.h"

/* This is a range of the READ's file that is being worked through. */
struct fills {
	enum fill_reason reason;
	uint64_t next, end;
	uint32_t fill_size;        /* the most for one fill, which starts or ends at a multiple */
	uint64_t started, skipped; /* bytes; those skipped were there already */
};

/* Moves `next` on by at most one fill. Returns false at the end, or if there is no room. */
static bool
start_next_fill(struct blocks_stage *stage, const struct noted_read *read, struct fills *fills)
{
	uint64_t end = MIN(fills->end, roundup(fills->next + 1, fills->fill_size));
	struct fill_spec spec = { .label = *read->label, .reason = fills->reason };
	struct fill_reservation reservation;
	enum reserve_status status;
	uint32_t size = 0;

	if (fills->next >= end)
		return false;
	spec.range = range_in_block(read->range, fills->next, end);
	status = block_fill_start(stage, read->request, spec, &reservation, NULL, NULL);
	if (status == RESERVE_NO_ROOM)
		return false;
	if (status == RESERVE_OK) {
		end = range_end(reservation.range);
		size = reservation.range.size;
	}
	fills->started += size;
	fills->skipped += end - fills->next - MIN(size, end - fills->next);
	fills->next = end;
	return true;
}

static struct fills
read_ahead(struct blocks_stage *stage, const struct noted_read *read, uint64_t from, uint64_t to,
	   uint32_t fill_size)
{
	struct fills fills = { FILL_READAHEAD, from, to, fill_size, 0, 0 };

	while (start_next_fill(stage, read, &fills))
		continue;
	return fills;
}

/* The rest of a file may never be read, so it takes only spare bandwidth and free space. */
static struct fills
prefetch_rest(struct blocks_stage *stage, const struct noted_read *read,
	      const struct runs_advice *advice)
{
	struct fills fills = { FILL_REST, advice->rest_from, advice->rest_to, advice->fill_size, 0,
			       0 };

	if (fills.next >= fills.end || disks_congested(stage->shared->disks) ||
	    !admit_has_free_space(stage->shared, read->label, (uint32_t)(fills.end - fills.next)))
		return fills;
	while (preload_has_bandwidth(&stage->export->links, PURPOSE_PREFETCH, true) &&
	       start_next_fill(stage, read, &fills))
		continue;
	return fills;
}

struct fetch_ahead_result
fetch_ahead(struct blocks_stage *stage, const struct noted_read *read)
{
	struct blocks_shared *shared = stage->shared;
	/* One reader's window may take an eighth of `buffers`. */
	uint64_t window = MIN(READAHEAD_MAX_WINDOW, shared->index->budget->limit / 8);
	struct readahead_range sequential = readahead_note_read(
		shared->readahead, read->range, read->file_size, read->missed, window, read->now);
	bool has_runs = runs_applies(read->range, read->file_size);
	struct runs_advice advice = { 0 };
	struct fills ahead = { 0 }, rest = { 0 };

	if (has_runs)
		advice = runs_note_read(shared->runs, read->range, read->file_size, window,
					read->now);
	if (read->may_fetch) {
		ahead = advice.in_run
				? read_ahead(stage, read, advice.from, advice.to, advice.fill_size)
				: read_ahead(stage, read, sequential.from, sequential.to,
					     BLOCK_SIZE);
		rest = prefetch_rest(stage, read, &advice);
	}
	if (has_runs) {
		struct runs_outcome outcome = { .fetched = (read->missed ? read->range.size : 0) +
							   ahead.started + rest.started,
						.met_data = advice.in_run && ahead.skipped > 0,
						.rest_end = rest.next };

		runs_note_outcome(shared->runs, read->range, outcome);
	}
	return (struct fetch_ahead_result){ sequential.from_start,
					    ahead.started + ahead.skipped + rest.started > 0 };
}
