/*
 * Counts this host's WRITEs by file, and says when a file is due to be read back into the cache.
 * That is when this host has written most of it, and has then left it alone for a while. A file
 * that keeps growing must stay quiet for longer each time, and is due only a few times in all.
 *
 * The table is bounded, and forgets the file that was written longest ago. Any thread may call
 * these functions.
 */
#ifndef PROXY_BLOCKS_RECENT_WRITES_H
#define PROXY_BLOCKS_RECENT_WRITES_H

#include "proxy/blocks/block_types.h"

struct recent_writes;

enum recent_state {
	WRITES_GOING_ON, /* the file is not due yet */
	WRITES_DUE,      /* fetch the file now */
	WRITES_FETCHED,  /* nothing has been written since it was due */
	WRITES_NOT_WORTH_FETCHING,
};

struct recent_writes *recent_writes_new(void);
void recent_writes_free(struct recent_writes *table);

/*
 * Records a WRITE of `count` bytes, after which the file has at least `size`. After a true return,
 * the caller alone watches the file, until it calls recent_writes_unwatch().
 */
bool recent_writes_note(struct recent_writes *table, uint64_t key, uint32_t count, uint64_t size,
			int64_t now);

/* Starts the file's counts afresh, so that what has been written so far is not fetched. */
void recent_writes_reset(struct recent_writes *table, uint64_t key);

/* Returns the state of a watched file, and sets *size. It is WRITES_DUE only if `may_fetch`. */
enum recent_state recent_writes_poll(struct recent_writes *table, uint64_t key, bool may_fetch,
				     int64_t now, uint64_t *size);

/* Returns false, and the caller goes on watching, if the file has been written since its poll. */
bool recent_writes_unwatch(struct recent_writes *table, uint64_t key);

#endif
