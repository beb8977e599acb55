/*
 * Reads a stream, and brings its news to the caches. Each read begins with the last entry that was
 * taken in: if that is still there, none after it has been missed. Main thread.
 */
#ifndef PROXY_INVALIDATION_SUBSCRIBER_H
#define PROXY_INVALIDATION_SUBSCRIBER_H

#include "proxy/blocks/blocks.h"
#include "proxy/invalidation/publisher.h"

#define SUBSCRIBER_UNREADABLE_MESSAGE                                                              \
	"some news cannot be read, and has everything checked again each time; give all hosts "    \
	"the same key_file and release"

/* The export whose caches hear the news. */
struct subscriber_target {
	const struct export *export;
	struct meta_export *meta_export;
	struct blocks *blocks;
};

struct subscriber {
	/* For anyone to read. */
	struct stream_pos position; /* none while it looks for the stream's end */
	uint64_t entries, events, unreadable, gaps, rechecks;
	int64_t caught_up_at;  /* it has taken in all that was appended before; or 0 */
	int64_t progress_at;   /* when it last made headway, or began; or 0 */
	int64_t unreadable_at; /* or 0 */
	char errmsg[INVAL_ERRMSG_SIZE];

	struct inval_stream *stream;
	struct publisher *publisher;
	struct subscriber_target target;
	bool busy, stopped;
	bool position_lost; /* the position is gone, and it is not known yet how */
	bool ttl_capped;    /* the cache's trust is limited */
	int64_t requested_at, started_at;
};

/* Until it has caught up from `position`, the cache trusts nothing for long. */
void subscriber_init(struct subscriber *subscriber, struct inval_stream *stream,
		     struct publisher *publisher, struct subscriber_target target,
		     struct stream_pos position);

void subscriber_tick(struct subscriber *subscriber);

/* The position stays where it is from now on, and again the cache trusts nothing for long. */
void subscriber_stop(struct subscriber *subscriber);

#endif
