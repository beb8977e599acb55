#include "proxy/disks/disks.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>

#include "proxy/base/memory.h"
#include "proxy/base/thread.h"
#include "proxy/blocks/evict.h"
#include "proxy/disks/disk.h"
#include "proxy/disks/reader.h"
#include "proxy/disks/steward.h"
#include "proxy/disks/writer.h"

#define OPEN_PATIENCE SECOND
#define STOP_PATIENCE (10 * SECOND)
#define STALL_LIMIT (3 * SECOND)

/* Until then, what a disk that is out holds is not cached a second time. */
#define ABSENCE_PATIENCE MINUTE

/* Of residents too, which take no room while they wait, but for their orders. */
#define MAX_QUEUED ((uint64_t)1 << 30)
#define MAX_ORDERS 65536

static void
nap(void)
{
	nanosleep(&(struct timespec){ 0, MILLISECOND }, NULL);
}

void
disks_update(struct disks *disks, const struct config *config)
{
	disks->limit = config->disk_size != CONFIG_UNLIMITED ? config->disk_size : INT64_MAX;
	disks->min_free_bytes = config->min_free.bytes;
	disks->min_free_share = config->min_free.share;
}

struct disks *
disks_open(const struct config *config, struct index *index, struct labels *labels)
{
	struct disks *disks = NEW(struct disks);
	int64_t until = clock_now() + OPEN_PATIENCE;

	disks->index = index;
	disks->labels = labels;
	disks_update(disks, config);
	disks->count = config->dirs.count;
	for (size_t i = 0; i < disks->count; i++)
		disks->each[i] = disk_new(disks, config->dirs.paths[i]);
	for (size_t i = 0; i < disks->count; i++)
		disks->each[i]->steward = thread_start("steward", steward_run, disks->each[i]);
	for (size_t i = 0; i < disks->count; i++)
		while (!disks->each[i]->tried && clock_now() < until)
			nap();
	return disks;
}

const char *
disks_taken(const struct disks *disks)
{
	for (size_t i = 0; i < disks->count; i++)
		if (disks->each[i]->taken)
			return disks->each[i]->path;
	return NULL;
}

static void
wake_all(struct disks *disks)
{
	for (size_t i = 0; i < disks->count; i++) {
		pthread_mutex_lock(&disks->each[i]->lock);
		pthread_cond_signal(&disks->each[i]->ordered);
		pthread_mutex_unlock(&disks->each[i]->lock);
	}
}

bool
disks_stop(struct disks *disks)
{
	int64_t until = clock_now() + STOP_PATIENCE;
	bool stopped = true;

	disks->stopping = true;
	wake_all(disks);
	for (size_t i = 0; i < disks->count; i++) {
		struct disk *disk = disks->each[i];

		while (!disk->ended && clock_now() < MIN(until, disk->beat_at + STALL_LIMIT))
			nap();
		stopped &= disk->ended && thread_join_timeout(disk->steward) && reader_stop(disk);
	}
	return stopped;
}

void
disks_free(struct disks *disks)
{
	for (size_t i = 0; i < disks->count; i++)
		disk_free(disks->each[i]);
	free(disks);
}

void
disks_tick(struct disks *disks, int64_t now)
{
	for (size_t i = 0; i < disks->count; i++) {
		struct disk *disk = disks->each[i];

		if (disk->shelf.readable)
			disk->readable_at = now;
		disk->shelf.forsaken = now - disk->readable_at >= ABSENCE_PATIENCE;
		if (now - disk->beat_at < STALL_LIMIT)
			continue;
		if (disk->state != DISK_STALLED)
			disk_set_state(disk, DISK_STALLED, "it has not answered for %g s",
				       clock_seconds(STALL_LIMIT));
		disk_decline_orders(disk);
	}
}

bool
disks_writable(const struct disks *disks)
{
	for (size_t i = 0; i < disks->count; i++)
		if (disks->each[i]->state <= DISK_UP)
			return true;
	return false;
}

static bool
has_vacancy(const struct disk *disk, uint32_t size)
{
	const struct index *index = disk->all->index;

	return disk->state == DISK_UP && disk_has_room(disk, disk->queued + writer_growth(size)) &&
	       !evict_index_is_full(index, moment_now());
}

bool
disks_have_vacancy(const struct disks *disks, uint32_t size)
{
	for (size_t i = 0; i < disks->count; i++)
		if (has_vacancy(disks->each[i], size))
			return true;
	return false;
}

bool
disks_congested(const struct disks *disks)
{
	for (size_t i = 0; i < disks->count; i++)
		if (disks->each[i]->queued > MAX_QUEUED / 2 ||
		    disks->each[i]->order_count > MAX_ORDERS / 2)
			return true;
	/* Half of what guests may have, so that a slow disk does not end read-ahead. */
	return disks->backlog > disks->index->budget->limit / 4;
}

/* 0 for a disk that is not to be asked. */
static int
willingness(const struct disk *disk, struct claim claim, uint32_t size)
{
	if (disk->state > DISK_UP || disk->queued > MAX_QUEUED)
		return 0;
	if (has_vacancy(disk, size))
		return 2;
	if (claim.urge != URGE_LIVE)
		return claim.urge == URGE_FORCE;
	return clock_now() >= disk->rest_until || claim.group == disk->lucky_group;
}

struct disk *
disks_choose(struct disks *disks, struct claim claim, uint32_t size)
{
	unsigned turn = disks->count > 1 ? disks->turn++ : 0;
	struct disk *best = NULL;
	int keenest = 0;

	for (size_t i = 0; i < disks->count; i++) {
		struct disk *disk = disks->each[(turn + i) % disks->count];
		int will = willingness(disk, claim, size);

		/* In turn, unless one has fallen behind. */
		if (will > keenest ||
		    (will > 0 && will == keenest && disk->queued + 8 * BLOCK_SIZE < best->queued)) {
			best = disk;
			keenest = will;
		}
	}
	return best;
}

void
disks_order(struct disk *disk, struct range range, struct claim claim, bool guest)
{
	struct order *order = must(malloc(sizeof(*order)));
	bool taken;

	*order = (struct order){ .range = range, .claim = claim, .guest = guest };
	disk->queued += range.size;
	disk->all->backlog += guest ? range.size : 0;
	pthread_mutex_lock(&disk->lock);
	taken = disk->order_count < MAX_ORDERS;
	if (taken) {
		STAILQ_INSERT_TAIL(&disk->orders, order, entry);
		if (disk->order_count++ == 0)
			pthread_cond_signal(&disk->ordered);
	}
	pthread_mutex_unlock(&disk->lock);
	if (!taken)
		disk_end_order(disk, order, false);
}

uint64_t
disks_capacity(const struct disks *disks, const char **setting)
{
	uint64_t capacity = 0;

	for (size_t i = 0; i < disks->count; i++) {
		const struct disk *disk = disks->each[i];
		int64_t spare = disk->state <= DISK_UP ? disk->spare : 0;
		int64_t most = (int64_t)disk->bytes + spare;

		if (disk->shelf.readable && most > 0)
			capacity += (uint64_t)most;
	}
	*setting = disks->limit <= capacity ? "disk_size" : "dirs";
	return MIN(capacity, disks->limit);
}

uint64_t
disks_used(const struct disks *disks)
{
	return disks->used;
}

struct disk_stats
disks_stats(struct disks *disks, size_t index)
{
	struct disk *disk = disks->each[index];
	struct disk_stats stats = { .path = disk->path,
				    .bytes = disk->bytes,
				    .read_bytes = disk->read_bytes,
				    .written_bytes = disk->written_bytes,
				    .errors = disk->errors };

	pthread_mutex_lock(&disk->lock);
	stats.state = disk_state_name(disk->state);
	memcpy(stats.reason, disk->reason, sizeof(stats.reason));
	pthread_mutex_unlock(&disk->lock);
	return stats;
}

bool
disks_loaded(const struct disks *disks)
{
	for (size_t i = 0; i < disks->count; i++)
		if (disks->each[i]->state == DISK_LOADING)
			return false;
	return true;
}

uint64_t
disks_barrier(struct disks *disks)
{
	uint64_t barrier = ++disks->barrier;

	wake_all(disks);
	return barrier;
}

bool
disks_passed(const struct disks *disks, uint64_t barrier)
{
	for (size_t i = 0; i < disks->count; i++)
		if (disks->each[i]->passed < barrier && disks->each[i]->state != DISK_STALLED)
			return false;
	return true;
}

uint64_t
disks_spilled(const struct disks *disks)
{
	return disks->spilled;
}
