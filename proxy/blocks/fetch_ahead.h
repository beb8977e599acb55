/*
 * Starts the fills that a client's READ calls for beyond its own bytes. readahead.h decides on them
 * for a sequential reader, and runs.h for a file that is read in runs. Call this on the stage's
 * worker thread only.
 */
#ifndef PROXY_BLOCKS_FETCH_AHEAD_H
#define PROXY_BLOCKS_FETCH_AHEAD_H

#include "proxy/blocks/blocks_stage.h"

/* A noted_read describes a client's READ, and what the cache has of it. */
struct noted_read {
	const struct request *request;
	struct cache_range range;
	const struct file_label *label;
	uint64_t file_size;
	bool missed;    /* its bytes are neither in memory nor on their way */
	bool no_ttl;    /* it waits for a check of the file, even if its bytes are there */
	bool may_fetch; /* if not, the READ is only recorded */
	msec32_t now;
};

struct fetch_ahead_result {
	bool from_start; /* the reader has been reading from the file's start */
	bool fetching;   /* fills have started, which may cover the READ itself */
};

/* Call this at most once for a READ. */
struct fetch_ahead_result fetch_ahead(struct blocks_stage *stage, const struct noted_read *read);

#endif
