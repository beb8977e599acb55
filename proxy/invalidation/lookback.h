/*
 * Reads the stream backwards from the position at which a host begins to follow it. It first finds
 * the leases that are still in force, and then goes on to extend the change history. The subscriber
 * sends the commands. Only the main thread may call these functions.
 */
#ifndef PROXY_INVALIDATION_LOOKBACK_H
#define PROXY_INVALIDATION_LOOKBACK_H

#include "proxy/invalidation/inval_stage.h"
#include "proxy/invalidation/inval_stream.h"
#include "proxy/invalidation/lease.h"

struct lookback {
	/* Other modules may read the fields in this first group. */
	bool has_leases; /* all leases that may be in force have been found */
	bool done;
	struct stream_pos position; /* where the next page begins */

	struct stream_pos start;
	size_t entries;
};

struct lookback lookback_from(struct stream_pos position);

/* Takes the reply to inval_stream_read_back() from lookback->position. */
void lookback_add_page(struct lookback *lookback, const redisReply *page,
		       const struct inval_stream *stream, struct inval_shared *shared,
		       struct lease *lease);

#endif
