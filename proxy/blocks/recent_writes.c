#include "proxy/blocks/recent_writes.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/param.h>

#include "proxy/lib/memory.h"

#define BUCKETS 64
#define WAYS 8

/* Smaller files are many, and the page cache keeps them well. */
#define MIN_BYTES BLOCK_SIZE

/*
 * A file must be quiet for this long before each fetch. The first time lets its version settle. The
 * last is longer than the 30 s for which Linux holds back the pages of a slow writer.
 */
static const int64_t quiet_times[] = { 1100 * MILLISECOND, 5 * SECOND, 40 * SECOND };
#define MAX_FETCHES (sizeof(quiet_times) / sizeof(*quiet_times))

struct recent_file {
	uint64_t key, bytes, size;
	int64_t written_at;
	unsigned fetches;
	bool watched;
	bool changed; /* since it was last due, or found not to be worth it */
};

struct recent_bucket {
	pthread_mutex_t lock;
	struct recent_file files[WAYS];
};

struct recent_writes {
	struct recent_bucket buckets[BUCKETS];
};

struct recent_writes *
recent_writes_new(void)
{
	struct recent_writes *table = NEW(struct recent_writes);

	for (size_t i = 0; i < BUCKETS; i++)
		pthread_mutex_init(&table->buckets[i].lock, NULL);
	return table;
}

void
recent_writes_free(struct recent_writes *table)
{
	for (size_t i = 0; i < BUCKETS; i++)
		pthread_mutex_destroy(&table->buckets[i].lock);
	free(table);
}

/* Locks the file's bucket. Returns its entry, or NULL; a watched file always has one. */
static struct recent_file *
lock_file(struct recent_writes *table, uint64_t key)
{
	struct recent_bucket *bucket = &table->buckets[key % BUCKETS];

	pthread_mutex_lock(&bucket->lock);
	for (struct recent_file *file = bucket->files; file < bucket->files + WAYS; file++)
		if (file->key == key)
			return file;
	return NULL;
}

static void
unlock_file(struct recent_writes *table, uint64_t key)
{
	pthread_mutex_unlock(&table->buckets[key % BUCKETS].lock);
}

/* Returns NULL if all files of the bucket are watched. */
static struct recent_file *
add_file(struct recent_bucket *bucket, uint64_t key)
{
	struct recent_file *oldest = NULL;

	for (struct recent_file *file = bucket->files; file < bucket->files + WAYS; file++)
		if (!file->watched && (oldest == NULL || file->written_at < oldest->written_at))
			oldest = file;
	if (oldest != NULL)
		*oldest = (struct recent_file){ .key = key };
	return oldest;
}

static bool
is_worth_fetching(const struct recent_file *file)
{
	return file->bytes >= MAX(MIN_BYTES, file->size / 4 * 3) && file->fetches < MAX_FETCHES;
}

bool
recent_writes_note(struct recent_writes *table, uint64_t key, uint32_t count, uint64_t size,
		   int64_t now)
{
	struct recent_file *file = lock_file(table, key);
	bool watch = false;

	if (file != NULL || (file = add_file(&table->buckets[key % BUCKETS], key)) != NULL) {
		file->bytes += count;
		file->size = MAX(file->size, size);
		file->written_at = now;
		file->changed = true;
		watch = !file->watched && is_worth_fetching(file);
		file->watched |= watch;
	}
	unlock_file(table, key);
	return watch;
}

void
recent_writes_reset(struct recent_writes *table, uint64_t key)
{
	struct recent_file *file = lock_file(table, key);

	if (file != NULL)
		*file = (struct recent_file){ .key = key,
					      .watched = file->watched,
					      .changed = true };
	unlock_file(table, key);
}

static enum recent_state
poll_file(struct recent_file *file, bool may_fetch, int64_t now)
{
	if (!file->changed)
		return WRITES_FETCHED;
	if (!is_worth_fetching(file)) {
		file->changed = false;
		return WRITES_NOT_WORTH_FETCHING;
	}
	if (!may_fetch || now - file->written_at < quiet_times[file->fetches])
		return WRITES_GOING_ON;
	file->changed = false;
	file->fetches++;
	return WRITES_DUE;
}

enum recent_state
recent_writes_poll(struct recent_writes *table, uint64_t key, bool may_fetch, int64_t now,
		   uint64_t *size)
{
	struct recent_file *file = must(lock_file(table, key));
	enum recent_state state = poll_file(file, may_fetch, now);

	*size = file->size;
	unlock_file(table, key);
	return state;
}

bool
recent_writes_unwatch(struct recent_writes *table, uint64_t key)
{
	struct recent_file *file = must(lock_file(table, key));
	bool changed = file->changed;

	file->watched = changed;
	unlock_file(table, key);
	return !changed;
}
