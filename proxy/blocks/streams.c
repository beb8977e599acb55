#include "proxy/blocks/streams.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/param.h>

#include "proxy/base/memory.h"

#define BUCKETS 256
#define WAYS 16

/* The kernel spreads a reader's calls over its connections, so they may be so far out of order. */
#define DISORDER 16

/* A first read of this much, of a file no more than so many times as long, is of the whole file. */
#define EAGER_READ 32768
#define EAGER_FACTOR 8

/* A reader that began at the start is likely to go on. Others get as much as they have read. */
#define START_FACTOR 4

/* Data is fetched no sooner than this before a slow reader gets to it. */
#define MAX_LEAD (2 * MOMENT_SECOND)
#define MIN_WINDOW (2 * BLOCK_SIZE)

/* Only a stream that is not this idle is safe from random reads. */
#define STREAM_LIFE (10 * MOMENT_SECOND)

struct stream {
	uint64_t key;
	uint64_t start, next, ahead;
	uint64_t run; /* bytes read */
	moment begun_at, used_at;
	bool confirmed; /* by a second read */
};

struct bucket {
	pthread_mutex_t lock;
	struct stream ways[WAYS];
};

struct streams {
	struct bucket buckets[BUCKETS];
};

struct streams *
streams_new(void)
{
	struct streams *streams = NEW(struct streams);

	for (size_t i = 0; i < BUCKETS; i++)
		pthread_mutex_init(&streams->buckets[i].lock, NULL);
	return streams;
}

void
streams_free(struct streams *streams)
{
	for (size_t i = 0; i < BUCKETS; i++)
		pthread_mutex_destroy(&streams->buckets[i].lock);
	free(streams);
}

static uint64_t
worth_of(const struct stream *stream, moment now)
{
	uint32_t idle = moment_since(stream->used_at, now);

	if (stream->run == 0 || idle > STREAM_LIFE)
		return 0;
	return (stream->confirmed ? 2 : 1) * (uint64_t)STREAM_LIFE + STREAM_LIFE - idle;
}

static struct stream *
follow(struct bucket *bucket, struct range read, moment now)
{
	uint64_t key = read.file ^ read.version, slack = (uint64_t)DISORDER * read.size;
	struct stream *least = bucket->ways;

	for (struct stream *stream = bucket->ways; stream < bucket->ways + WAYS; stream++) {
		if (stream->key == key && stream->run > 0 && read.offset <= stream->next + slack &&
		    stream->next <= read.offset + slack) {
			stream->start = MIN(stream->start, read.offset);
			stream->next = MAX(stream->next, range_end(read));
			stream->run = MIN(stream->run + read.size, stream->next - stream->start);
			stream->confirmed |= stream->run > read.size;
			stream->used_at = now;
			return stream;
		}
		if (worth_of(stream, now) < worth_of(least, now))
			least = stream;
	}
	*least =
		(struct stream){ key, read.offset, range_end(read), 0, read.size, now, now, false };
	return least;
}

static uint64_t
window_of(const struct stream *stream, uint64_t most, moment now)
{
	uint64_t window = stream->run * (stream->start == 0 ? START_FACTOR : 1);
	uint64_t at_its_pace = stream->run / (moment_since(stream->begun_at, now) + 1) * MAX_LEAD;

	/* One that skips much is no sequential reader. */
	if (!stream->confirmed || stream->run < (stream->next - stream->start) / 4 * 3)
		return 0;
	return MIN(MIN(window, most), MAX(at_its_pace, MIN_WINDOW));
}

/* Whole blocks, once the window is wide enough for them. */
static uint64_t
horizon_of(const struct stream *stream, uint64_t window)
{
	uint64_t horizon = stream->next + window;

	if (stream->start == 0 && window >= BLOCK_SIZE / 2)
		return roundup(horizon, BLOCK_SIZE);
	if (window >= MIN_WINDOW)
		return horizon - horizon % BLOCK_SIZE;
	return stream->ahead >= stream->next + window / 2 ? stream->ahead : horizon;
}

struct lookahead
streams_note(struct streams *streams, struct range read, uint64_t file_size, bool missed,
	     uint64_t most, moment now)
{
	struct bucket *bucket = &streams->buckets[read.file % BUCKETS];
	struct lookahead lookahead = { .from_start = read.offset == 0 };
	struct stream *stream;
	uint64_t window;

	if (read.offset == 0 && read.size == file_size)
		return lookahead;
	pthread_mutex_lock(&bucket->lock);
	stream = follow(bucket, read, now);
	if ((window = window_of(stream, most, now)) > 0)
		lookahead.to = MIN(horizon_of(stream, window), file_size);
	else if (read.offset == 0 && read.size >= EAGER_READ &&
		 file_size <= MIN((uint64_t)EAGER_FACTOR * read.size, BLOCK_SIZE))
		lookahead.to = file_size;
	lookahead.from = missed ? read.offset : MAX(stream->ahead, range_end(read));
	lookahead.from_start = stream->start == 0 && stream->run >= stream->next / 4 * 3;
	stream->ahead = MAX(stream->ahead, lookahead.to);
	pthread_mutex_unlock(&bucket->lock);
	return lookahead;
}
