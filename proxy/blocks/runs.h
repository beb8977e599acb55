/*
 * Detects a large file that is read in runs: stretches of sequential READs, in no order. A model is
 * loaded like that, one tensor at a time. Sequential read-ahead suits it badly, as it starts slowly
 * in each run and then overshoots the run's end. Any thread may call these functions.
 *
 * A new run is expected to be as long as the median of the last ones, and is fetched at its first
 * READ. Once a few new runs are expected to end at data that is already cached, the runs seem to
 * cover the whole file, so the rest of it may be prefetched. That stops whenever the bytes fetched
 * of the file, for any reason, reach twice those that have been read.
 */
#ifndef PROXY_BLOCKS_RUNS_H
#define PROXY_BLOCKS_RUNS_H

#include "proxy/blocks/block_types.h"

struct runs_table;

struct fetch_limits {
	uint64_t window; /* how far a run is fetched beyond its latest READ */
	uint32_t min_fill, max_fill;
};

struct runs_advice {
	bool in_run;       /* the READ is in an expected run, and needs no sequential read-ahead */
	uint64_t length;   /* the expected length of that run */
	uint64_t from, to; /* the part of that run to fetch now; none if from >= to */
	uint64_t run_end;  /* if not 0, a new run should end here; see `meets_data` */
	uint64_t rest_from, rest_to; /* the part of the file's rest that may be prefetched now */
	uint32_t fill_size;          /* the most to fetch in one call */
};

/* This says what the caller has done for one READ. */
struct runs_outcome {
	uint64_t fetched;  /* bytes, for the READ itself and ahead of it */
	bool meets_data;   /* the byte at the advice's `run_end` is cached or being fetched */
	uint64_t rest_end; /* the rest has been fetched up to here */
};

struct runs_table *runs_new(void);
void runs_free(struct runs_table *table);

/* Returns whether the READ and its file are large enough. The next two functions require that. */
bool runs_applies(struct cache_range read, uint64_t file_size);

/* Records a READ, and returns what to fetch now. */
struct runs_advice runs_note_read(struct runs_table *table, struct cache_range read,
				  uint64_t file_size, struct fetch_limits limits, msec32_t now);

void runs_note_outcome(struct runs_table *table, struct cache_range read,
		       struct runs_outcome outcome);

#endif
