#include "proxy/blocks/fetch_ahead.h"

#include <sys/param.h>

#include "proxy/blocks/block_fill.h"
#include "proxy/blocks/disks.h"
#include "proxy/blocks/link_pace.h"
#include "proxy/blocks/preload.h"
#include "proxy/blocks/readahead.h"
#include "proxy/blocks/runs.h"
#include "proxy/lib/clock.h"

/* Pacing empties the queues that triggered it, so it lasts this long after the last was seen. */
#define PACE_TIME (10 * SECOND)

/* A reader that has gone through this many runs in sequence counts as sequential. */
#define MAX_JOINED_RUNS 4

/* These limit what one READ starts. */
struct ahead_limits {
	uint64_t window;
	uint32_t fill_size;
	bool paced;
};

/* This is a range of the READ's file for which fills are being started, one after another. */
struct fills {
	enum fill_reason reason;
	uint64_t next, end;
	uint32_t fill_size; /* the most for one fill, which starts or ends at a multiple */
	uint64_t started;   /* bytes */
};

/* Moves `next` on by at most one fill. Returns false at the end, or if there is no room. */
static bool
start_next_fill(struct blocks_stage *stage, const struct noted_read *read, struct fills *fills)
{
	uint64_t end = MIN(fills->end, roundup(fills->next + 1, fills->fill_size));
	struct fill_spec spec = { .label = *read->label, .reason = fills->reason };
	struct fill_reservation reservation;
	enum reserve_status status;

	if (fills->next >= end)
		return false;
	spec.range = range_in_block(read->range, fills->next, end);
	status = block_fill_start(stage, read->request, spec, &reservation, NULL, NULL);
	if (status == RESERVE_NO_ROOM)
		return false;
	if (status == RESERVE_OK)
		fills->started += reservation.range.size;
	fills->next = status == RESERVE_OK ? range_end(reservation.range) : end;
	return true;
}

static struct fills
read_ahead(struct blocks_stage *stage, const struct noted_read *read, uint64_t from, uint64_t to,
	   uint32_t fill_size)
{
	struct fills fills = { FILL_READAHEAD, from, to, fill_size, 0 };

	while (start_next_fill(stage, read, &fills))
		continue;
	return fills;
}

/* The rest of a file may never be read, so it takes only spare bandwidth and free space. */
static struct fills
prefetch_rest(struct blocks_stage *stage, const struct noted_read *read,
	      const struct runs_advice *advice)
{
	struct fills fills = { FILL_REST, advice->rest_from, advice->rest_to, advice->fill_size,
			       0 };

	if (fills.next >= fills.end || disks_congested(stage->shared->disks) ||
	    !admit_has_free_space(stage->shared, read->label, (uint32_t)(fills.end - fills.next)))
		return fills;
	while (preload_has_bandwidth(&stage->export->links, PURPOSE_PREFETCH, true) &&
	       start_next_fill(stage, read, &fills))
		continue;
	return fills;
}

/* The shared tier gets whole chunks, so small fills would get most of them several times. */
static bool
has_tier(const struct blocks_stage *stage)
{
	return stage->export->config->cluster_name != NULL;
}

/*
 * Returns whether a sequential reader should get small fills, which spread over all links. With no
 * `ttl` and small READs, it would wait too long for a whole block to arrive over one link.
 */
static bool
needs_small_start(const struct noted_read *read)
{
	return read->no_ttl && read->range.size < BLOCK_SIZE;
}

/*
 * Fetches the expected run if the READ is in one, and otherwise the range in `sequential`. Returns
 * whether it has started a fill.
 */
static bool
fetch_in_large_file(struct blocks_stage *stage, const struct noted_read *read,
		    struct readahead_range sequential, struct ahead_limits pace)
{
	struct runs_table *runs = stage->shared->runs;
	struct fetch_limits limits = { pace.window, has_tier(stage) ? BLOCK_SIZE : 0,
				       pace.fill_size };
	struct runs_advice advice =
		runs_note_read(runs, read->range, read->file_size, limits, read->now);
	struct runs_outcome outcome = { .fetched = read->missed ? read->range.size : 0 };
	struct fills ahead = { 0 }, rest = { 0 };

	/* A sequential reader looks like several runs if its READs arrive far out of order. */
	advice.in_run &= sequential.length <= MAX_JOINED_RUNS * advice.length;
	/* After a miss, start at the READ: an earlier fill found no room, or was dropped. */
	if (read->missed)
		advice.from = MIN(advice.from, read->range.offset);
	if (read->may_fetch && advice.in_run)
		ahead = read_ahead(stage, read, advice.from, advice.to, advice.fill_size);
	else if (read->may_fetch)
		ahead = read_ahead(stage, read, sequential.from, sequential.to,
				   sequential.from_start && !needs_small_start(read)
					   ? pace.fill_size
					   : advice.fill_size);
	if (read->may_fetch && !pace.paced)
		rest = prefetch_rest(stage, read, &advice);
	outcome.fetched += ahead.started + rest.started;
	outcome.meets_data =
		advice.run_end != 0 &&
		admit_is_cached(stage->shared->index,
				range_in_block(read->range, advice.run_end, advice.run_end + 1),
				read->label);
	outcome.rest_end = rest.next;
	runs_note_outcome(runs, read->range, outcome);
	return ahead.started + rest.started > 0;
}

static struct ahead_limits
pace_for(const struct blocks_stage *stage, const struct noted_read *read)
{
	/* One reader's window may take an eighth of `buffers`. */
	uint64_t window = MIN(READAHEAD_MAX_WINDOW, stage->shared->index->budget->limit / 8);
	struct ahead_limits unpaced = { window, BLOCK_SIZE, false };
	struct link_pace pace;
	int64_t now;

	if (!read->no_ttl || has_tier(stage) || !runs_applies(read->range, read->file_size))
		return unpaced;
	now = clock_now();
	pace = link_pace_of(&stage->export->links, now);
	if (pace.queued)
		stage->nas_traffic->paced_until = now + PACE_TIME;
	else if (pace.window == 0 || now >= stage->nas_traffic->paced_until)
		return unpaced;
	/* A later READ that the window covered only in part would be fetched whole. */
	pace.window = roundup(pace.window, read->range.size);
	pace.window = MIN(MAX(pace.window, 2 * (uint64_t)read->range.size), window);
	return (struct ahead_limits){ pace.window,
				      MAX(pace.fill_size, fill_size_within(read->range.size / 4)),
				      true };
}

struct fetch_ahead_result
fetch_ahead(struct blocks_stage *stage, const struct noted_read *read)
{
	struct ahead_limits pace = pace_for(stage, read);
	struct readahead_range sequential =
		readahead_note_read(stage->shared->readahead, read->range, read->file_size,
				    read->missed, pace.window, read->now);
	struct fetch_ahead_result result = { .from_start = sequential.from_start };

	if (runs_applies(read->range, read->file_size))
		result.fetching = fetch_in_large_file(stage, read, sequential, pace);
	else if (read->may_fetch)
		result.fetching =
			read_ahead(stage, read, sequential.from, sequential.to, BLOCK_SIZE)
				.started > 0;
	return result;
}
