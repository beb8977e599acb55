#include "proxy/blocks/readahead.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/param.h>

#include "proxy/lib/memory.h"

/* Streams are kept in a set-associative table, and all streams of one file share a bucket. */
#define BUCKETS 256
#define WAYS 16

/*
 * The kernel spreads a reader's calls over its connections, so they arrive out of order. A READ
 * continues a stream if it is within this many times its own size of the expected offset.
 */
#define MAX_REORDER 16

/*
 * A READ of at least this size at offset 0 fetches the whole file, if the file fits into one block
 * and is at most WHOLE_FILE_FACTOR times as long as the READ.
 */
#define WHOLE_FILE_MIN_READ 32768
#define WHOLE_FILE_FACTOR 8

/*
 * A reader that began at offset 0 is likely to go on, so its window is this many times what it has
 * read. Other readers get as much as they have read.
 */
#define START_FACTOR 4

/* The window covers at most MAX_LEAD at the reader's rate, or MIN_WINDOW if that is more. */
#define MAX_LEAD (2 * MSEC32_SECOND)
#define MIN_WINDOW (2 * BLOCK_SIZE)

/* A stream that has been idle for this long is the first to be replaced. */
#define STREAM_TTL (10 * MSEC32_SECOND)

/* A stream has read from `start` up to `next`, and has been read ahead up to `ahead`. */
struct readahead_stream {
	uint64_t key;
	uint64_t start, next, ahead;
	uint64_t bytes_read;
	msec32_t started_at, used_at;
	bool confirmed; /* a second READ has continued it */
};

struct readahead_bucket {
	pthread_mutex_t lock;
	struct readahead_stream ways[WAYS];
};

struct readahead_table {
	struct readahead_bucket buckets[BUCKETS];
};

struct readahead_table *
readahead_new(void)
{
	struct readahead_table *table = NEW(struct readahead_table);

	for (size_t i = 0; i < BUCKETS; i++)
		pthread_mutex_init(&table->buckets[i].lock, NULL);
	return table;
}

void
readahead_free(struct readahead_table *table)
{
	for (size_t i = 0; i < BUCKETS; i++)
		pthread_mutex_destroy(&table->buckets[i].lock);
	free(table);
}

/*
 * The stream with the lowest priority is replaced. Random READs never replace an active, confirmed
 * one while there is another choice.
 */
static uint64_t
stream_priority(const struct readahead_stream *stream, msec32_t now)
{
	uint32_t idle = msec32_since(stream->used_at, now);

	if (stream->bytes_read == 0 || idle > STREAM_TTL)
		return 0;
	return (stream->confirmed ? 2 : 1) * (uint64_t)STREAM_TTL + STREAM_TTL - idle;
}

/* Adds the READ to the stream that it continues, or starts a new stream. Returns that stream. */
static struct readahead_stream *
update_stream(struct readahead_bucket *bucket, struct cache_range read, msec32_t now)
{
	uint64_t key = read.file ^ read.version, slack = (uint64_t)MAX_REORDER * read.size;
	struct readahead_stream *victim = bucket->ways;

	for (struct readahead_stream *stream = bucket->ways; stream < bucket->ways + WAYS;
	     stream++) {
		if (stream->key == key && stream->bytes_read > 0 &&
		    read.offset <= stream->next + slack && stream->next <= read.offset + slack) {
			stream->start = MIN(stream->start, read.offset);
			stream->next = MAX(stream->next, range_end(read));
			stream->bytes_read =
				MIN(stream->bytes_read + read.size, stream->next - stream->start);
			stream->confirmed |= stream->bytes_read > read.size;
			stream->used_at = now;
			return stream;
		}
		if (stream_priority(stream, now) < stream_priority(victim, now))
			victim = stream;
	}
	*victim = (struct readahead_stream){ key, read.offset, range_end(read), 0, read.size, now,
					     now, false };
	return victim;
}

static uint64_t
window_size(const struct readahead_stream *stream, uint64_t max_window, msec32_t now)
{
	uint64_t window = stream->bytes_read * (stream->start == 0 ? START_FACTOR : 1);
	uint64_t by_rate =
		stream->bytes_read / (msec32_since(stream->started_at, now) + 1) * MAX_LEAD;

	/* A reader that skips more than a quarter of the bytes is not sequential. */
	if (!stream->confirmed || stream->bytes_read < (stream->next - stream->start) / 4 * 3)
		return 0;
	return MIN(MIN(window, max_window), MAX(by_rate, MIN_WINDOW));
}

/*
 * Returns the offset up to which to read ahead. A wide window ends at a block's end, so that whole
 * blocks are fetched. A narrow one advances only after half of it has been used.
 */
static uint64_t
window_end(const struct readahead_stream *stream, uint64_t window)
{
	uint64_t end = stream->next + window;

	if (stream->start == 0 && window >= BLOCK_SIZE / 2)
		return roundup(end, BLOCK_SIZE);
	if (window >= MIN_WINDOW)
		return end - end % BLOCK_SIZE;
	return stream->ahead >= stream->next + window / 2 ? stream->ahead : end;
}

struct readahead_range
readahead_note_read(struct readahead_table *table, struct cache_range read, uint64_t file_size,
		    bool missed, uint64_t max_window, msec32_t now)
{
	struct readahead_bucket *bucket = &table->buckets[read.file % BUCKETS];
	struct readahead_range ahead = { .from_start = read.offset == 0 };
	struct readahead_stream *stream;
	uint64_t window;

	if (read.offset == 0 && read.size == file_size)
		return ahead;
	pthread_mutex_lock(&bucket->lock);
	stream = update_stream(bucket, read, now);
	if ((window = window_size(stream, max_window, now)) > 0)
		ahead.to = MIN(window_end(stream, window), file_size);
	else if (read.offset == 0 && read.size >= WHOLE_FILE_MIN_READ &&
		 file_size <= MIN((uint64_t)WHOLE_FILE_FACTOR * read.size, BLOCK_SIZE))
		ahead.to = file_size;
	ahead.from = missed ? read.offset : MAX(stream->ahead, range_end(read));
	ahead.length = stream->bytes_read;
	ahead.from_start = stream->start == 0 && stream->bytes_read >= stream->next / 4 * 3;
	stream->ahead = MAX(stream->ahead, ahead.to);
	pthread_mutex_unlock(&bucket->lock);
	return ahead;
}
