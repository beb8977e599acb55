/*
 * Polls the Redis stream and applies the events of other hosts. Only the main thread may call these
 * functions.
 *
 * Each poll starts with the last entry that was applied. If that entry still exists, no later entry
 * has been missed. If it is gone, the subscriber does a full recheck and continues from the end of
 * the stream. Wherever it begins, it first looks back for the leases that are in force.
 */
#ifndef PROXY_INVALIDATION_SUBSCRIBER_H
#define PROXY_INVALIDATION_SUBSCRIBER_H

#include "proxy/invalidation/inval_apply.h"
#include "proxy/invalidation/lookback.h"
#include "proxy/invalidation/publisher.h"

#define SUBSCRIBER_UNREADABLE_MESSAGE                                                              \
	"some invalidations cannot be decrypted or parsed, and each causes a full recheck; give "  \
	"all hosts the same key_file and release"

struct subscriber {
	/* Other modules may read the fields in this first group. */
	struct stream_pos position; /* last entry applied; unset while seeking the end */
	uint64_t entries, events, unreadable, gaps, rechecks;
	int64_t caught_up_at;  /* all entries appended before this time are applied; or 0 */
	int64_t progress_at;   /* time of the last successful poll, or of the start; or 0 */
	bool ttl_capped;       /* the metadata cache's TTL is capped */
	int64_t unreadable_at; /* time of the last unreadable entry, or 0 */
	struct errmsg errmsg;

	struct inval_stream *stream;
	struct publisher *publisher;
	struct lease *lease;
	struct inval_shared *shared;
	struct inval_caches caches;
	struct lookback lookback;
	bool busy, stopped;
	bool position_lost; /* `position` is gone, and the cause is not known yet */
	int64_t requested_at, started_at;
	int64_t published_before; /* the publisher's `done_before` at `requested_at` */
};

/* Caps the TTL of the metadata cache until the subscriber has caught up from `position`. */
void subscriber_init(struct subscriber *subscriber, struct publisher *publisher,
		     struct inval_shared *shared, struct stream_pos position,
		     struct inval_caches caches);

/* Polls the stream if that is due. */
void subscriber_tick(struct subscriber *subscriber);

/* Revalidates all that this host has cached. */
void subscriber_recheck(struct subscriber *subscriber);

/* Stops advancing `position`, and caps the TTL of the metadata cache again. */
void subscriber_stop(struct subscriber *subscriber);

#endif
