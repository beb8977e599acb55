#include "proxy/blocks/prefetch_detect.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/param.h>

#include "proxy/lib/clock.h"
#include "proxy/lib/memory.h"

/* The table is direct-mapped. A miss replaces any directory that is not being prefetched. */
#define TABLE_SIZE 4096

/* A prefetch starts once this many files of a directory have been read whole from the NAS. */
#define MISSES_TO_START 8

/* A prefetch may fetch this many bytes for each byte that has been read in its directory. */
#define CREDIT_FACTOR 8

/* A prefetch does not wait for credit for a file of this many times the largest one read. */
#define MAX_SIZE_RATIO 64

/* A prefetch stops once no file of its directory has been read for this long. */
#define IDLE_TIMEOUT (5 * SECOND)

/* The count toward MISSES_TO_START begins again after a gap of this length between misses. */
#define MISS_WINDOW MINUTE

struct prefetch_dir {
	struct prefetch_detector *detector;
	uint64_t key;
	uint64_t credit, largest;
	int64_t read_at, not_before;
	unsigned misses;
	bool running;
};

struct prefetch_detector {
	pthread_mutex_t lock;
	struct prefetch_dir dirs[TABLE_SIZE];
};

struct prefetch_detector *
prefetch_detect_new(void)
{
	struct prefetch_detector *detector = NEW(struct prefetch_detector);

	pthread_mutex_init(&detector->lock, NULL);
	return detector;
}

void
prefetch_detect_free(struct prefetch_detector *detector)
{
	pthread_mutex_destroy(&detector->lock);
	free(detector);
}

struct prefetch_dir *
prefetch_detect_note_read(struct prefetch_detector *detector, uint64_t dir_key, uint64_t bytes,
			  bool missed, int64_t now)
{
	struct prefetch_dir *dir = &detector->dirs[dir_key % TABLE_SIZE];
	bool starts = false;

	pthread_mutex_lock(&detector->lock);
	if (missed && !dir->running && (dir->key != dir_key || now - dir->read_at > MISS_WINDOW))
		*dir = (struct prefetch_dir){ .detector = detector, .key = dir_key };
	if (dir->key == dir_key && (missed || dir->running)) {
		dir->read_at = now;
		dir->credit += CREDIT_FACTOR * bytes;
		dir->largest = MAX(dir->largest, bytes);
		dir->misses += missed;
		starts = !dir->running && dir->misses >= MISSES_TO_START && now >= dir->not_before;
		dir->running |= starts;
	}
	pthread_mutex_unlock(&detector->lock);
	return starts ? dir : NULL;
}

enum prefetch_decision
prefetch_detect_take_credit(struct prefetch_dir *dir, uint64_t bytes, int64_t now)
{
	enum prefetch_decision decision = PREFETCH_CONTINUE;

	pthread_mutex_lock(&dir->detector->lock);
	if (now - dir->read_at > IDLE_TIMEOUT)
		decision = PREFETCH_STOP;
	else if (bytes > dir->credit)
		decision = bytes / MAX_SIZE_RATIO > dir->largest ? PREFETCH_SKIP : PREFETCH_WAIT;
	else
		dir->credit -= bytes;
	pthread_mutex_unlock(&dir->detector->lock);
	return decision;
}

void
prefetch_detect_end(struct prefetch_dir *dir)
{
	pthread_mutex_lock(&dir->detector->lock);
	dir->running = false;
	dir->misses = 0;
	dir->credit = 0;
	dir->not_before = clock_now() + SECOND;
	pthread_mutex_unlock(&dir->detector->lock);
}
