/*
 * Reads a stream, and brings its news to the caches. Each read begins with the last entry that was
 * taken in: if that is still there, none after it has been missed. Main thread.
 */
#ifndef PROXY_INVALIDATION_FOLLOWER_H
#define PROXY_INVALIDATION_FOLLOWER_H

#include "proxy/blocks/blocks.h"
#include "proxy/invalidation/publisher.h"

#define FOLLOWER_UNREADABLE                                                                        \
	"some news cannot be read, and has everything checked again each time; give all hosts "    \
	"the same key_file and release"

/* The export whose caches hear the news. */
struct audience {
	const struct export *export;
	struct meta_export *volume;
	struct blocks *blocks;
};

struct follower {
	/* For anyone to read. */
	struct position position; /* none while it looks for the stream's end */
	uint64_t entries, news, unreadable, gaps, rechecks;
	int64_t current_at;    /* it has taken in all that was appended before; or 0 */
	int64_t heard_at;      /* when it last made headway, or began; or 0 */
	int64_t unreadable_at; /* or 0 */
	char trouble[STREAM_TROUBLE_SIZE];

	struct stream *stream;
	struct publisher *publisher;
	struct audience audience;
	bool busy, stopped;
	bool lost; /* the position is gone, and it is not known yet how */
	bool wary; /* the cache's trust is limited */
	int64_t asked_at, began_at;
};

/* Until it has caught up from `position`, the cache trusts nothing for long. */
void follower_init(struct follower *follower, struct stream *stream, struct publisher *publisher,
		   struct audience audience, struct position position);

void follower_advance(struct follower *follower);

/* The position stays where it is from now on, and again the cache trusts nothing for long. */
void follower_stop(struct follower *follower);

#endif
