#include "proxy/invalidation/lookback.h"

#include "proxy/invalidation/change_history_feed.h"

/* This bounds the load on Redis when a whole fleet starts. */
#define MAX_ENTRIES 4096

/* A holder that lags may not have counted the latest entries, so the search goes further. */
#define LEASE_SEARCH_ENTRIES ((size_t)2 * LEASE_MAX_ENTRIES)
#define LEASE_SEARCH_MS ((LEASE_TERM + 10 * SECOND) / MILLISECOND)

struct lookback
lookback_from(struct stream_pos position)
{
	return (struct lookback){ .position = position, .start = position };
}

static void
add_entry(struct lookback *lookback, struct stream_pos position, struct inval_batch_reader reader,
	  struct inval_shared *shared, struct lease *lease)
{
	bool history_wants_more = change_history_prepend(shared->history, position, reader);

	lookback->has_leases |= lookback->start.time - position.time > LEASE_SEARCH_MS ||
				lookback->entries >= LEASE_SEARCH_ENTRIES;
	if (!lookback->has_leases && !ctime_range_is_empty(reader.lease)) {
		lease_watch_add_lease(shared->watch, reader.lease, clock_now());
		lease_note_earlier(lease, reader.lease, clock_now());
	}
	lookback->position = position;
	lookback->entries++;
	lookback->done =
		lookback->has_leases && (!history_wants_more || lookback->entries >= MAX_ENTRIES);
}

/* Each page but the first begins with the last entry of the page before. */
void
lookback_add_page(struct lookback *lookback, const redisReply *page,
		  const struct inval_stream *stream, struct inval_shared *shared,
		  struct lease *lease)
{
	bool present = inval_stream_entry_status(page, lookback->position) == INVAL_ENTRY_PRESENT;
	struct aead_key key = inval_stream_key(stream);
	unsigned char plaintext[INVAL_BATCH_MAX_SIZE];

	for (size_t i = lookback->entries > 0; present && !lookback->done && i < page->elements;
	     i++) {
		struct inval_entry entry = inval_stream_entry(page, i);

		add_entry(lookback, entry.position,
			  inval_stream_decrypt(stream, &key, &entry, plaintext), shared, lease);
	}
	if (!present || page->elements < INVAL_PAGE_ENTRIES)
		lookback->has_leases = lookback->done = true;
}
