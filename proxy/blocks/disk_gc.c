#include "proxy/blocks/disk_gc.h"

#include <errno.h>
#include <sys/param.h>

#include "proxy/blocks/block_evict.h"
#include "proxy/blocks/disk_files.h"
#include "proxy/blocks/disk_read.h"
#include "proxy/blocks/disk_segments.h"
#include "proxy/lib/escape.h"
#include "proxy/lib/fd_shortage.h"
#include "proxy/lib/log.h"
#include "proxy/lib/memory.h"

/* A search examines this many segments; each costs a read of its index file. */
#define SEGMENTS_PER_SEARCH 32

/* A segment is worth collecting if that frees a quarter of it, or a sixteenth for a warm-up. */
#define MIN_FREED_DIVISOR 4
#define FORCED_MIN_FREED_DIVISOR 16

/* A failed search is followed by a pause of this many times its duration, within these bounds. */
#define PAUSE_FACTOR 25
#define MIN_PAUSE (20 * MILLISECOND)
#define MAX_PAUSE (2 * SECOND)

/* The disk shrinks at most this often, because some file systems are slow to show freed space. */
#define SHRINK_INTERVAL (2 * SECOND)

/*
 * The entries of transient copies may take the index this far past block_memory. If it is further,
 * block_memory has been lowered, and records must go.
 */
#define INDEX_SLACK (8 << 20)

#define FORCED ((struct space_request){ .evict = EVICT_UNPROTECTED })

struct disk_gc_score {
	uint64_t freed;
	double staleness; /* mean idle time of the bytes that would be freed */
};

static uint64_t
total_bytes(const struct segment *segment)
{
	return segment->size + (uint64_t)segment->entries * SEGMENT_ENTRY_SIZE;
}

static uint64_t
dead_bytes(const struct segment *segment)
{
	uint64_t total = total_bytes(segment), live = segment->live;

	return total - MIN(total, live);
}

static bool
is_worth_collecting(const struct segment *segment, uint64_t freed, struct space_request space)
{
	/* An earlier run's padding counts as dead, but one page is not worth a move. */
	return freed >= total_bytes(segment) ||
	       (freed > SEGMENT_PAGE &&
		freed * (space.evict == EVICT_UNPROTECTED ? FORCED_MIN_FREED_DIVISOR
							  : MIN_FREED_DIVISOR) >=
			total_bytes(segment));
}

static struct disk_gc_score
score_segment(struct disk *disk, const struct segment *segment, struct space_request space)
{
	ssize_t count = disk_files_read_index(disk, segment->number, false);
	struct disk_gc_score score = { total_bytes(segment), 0 };
	double idle_sum = (double)dead_bytes(segment) * UINT32_MAX;
	msec32_t now = msec32_now();

	if (count < 0 && fd_shortage_check_errno(errno))
		return (struct disk_gc_score){ 0 };
	disk_heartbeat(disk);
	/* A record without a valid entry counts as freed: the next start would lose it. */
	for (ssize_t i = 0; i < count; i++) {
		struct segment_entry entry;
		uint32_t idle = 0;
		enum record_gc_status status;

		if (!segment_entry_decode(disk_entry_bytes(disk, i), segment->number, &entry))
			continue;
		status = index_disk_record_status(disk->all->index, &entry, segment, space, false,
						  now, &idle);
		if (status == RECORD_KEEP)
			score.freed -= MIN(score.freed, segment_record_size(entry.range.size) +
								SEGMENT_ENTRY_SIZE);
		else if (status == RECORD_EVICTABLE)
			idle_sum += (double)entry.range.size * idle;
	}
	score.staleness = idle_sum / (double)MAX(score.freed, 1);
	return score;
}

static struct segment *
find_most_dead(struct disk *disk)
{
	struct segment *segment, *best = NULL;

	TAILQ_FOREACH(segment, &disk->segments, entry)
		if (segment != disk_segments_current(disk) &&
		    is_worth_collecting(segment, dead_bytes(segment),
					(struct space_request){ .evict = EVICT_NOTHING }) &&
		    (best == NULL || dead_bytes(segment) > dead_bytes(best)))
			best = segment;
	return best;
}

static struct segment *
oldest_with_written(struct disk *disk)
{
	struct segment *segment, *oldest = NULL;

	TAILQ_FOREACH(segment, &disk->segments, entry)
		if (segment->has_written && (oldest == NULL || segment->number < oldest->number))
			oldest = segment;
	return oldest;
}

/* Returns the oldest segment that is worth collecting for its unread written data, or NULL. */
static struct segment *
find_written(struct disk *disk)
{
	struct space_request space = { .evict = EVICT_NOTHING };
	struct segment *segment;

	while ((segment = oldest_with_written(disk)) != NULL) {
		if (segment == disk_segments_current(disk)) {
			disk_segments_flush(disk);
			disk_segments_close_current(disk);
		}
		if (is_worth_collecting(segment, score_segment(disk, segment, space).freed, FORCED))
			return segment;
		segment->has_written = false;
	}
	disk->flags.has_written = false;
	return NULL;
}

/* Moves the first segment to the end of the list, and returns it. */
static struct segment *
rotate_segments(struct disk *disk)
{
	struct segment *segment = TAILQ_FIRST(&disk->segments);

	TAILQ_REMOVE(&disk->segments, segment, entry);
	TAILQ_INSERT_TAIL(&disk->segments, segment, entry);
	return segment;
}

/*
 * Returns the segment to collect, or NULL. EVICT_IDLE takes the first that is worth it.
 * EVICT_UNPROTECTED can take nearly any, so it picks the stalest of SEGMENTS_PER_SEARCH, and
 * searches further only while it has found none.
 */
static struct segment *
find_victim(struct disk *disk, struct space_request space)
{
	struct segment *best = find_most_dead(disk);
	double stalest = -1;

	if (best == NULL && !space.spares_written)
		best = find_written(disk);
	if (best != NULL || space.evict == EVICT_NOTHING)
		return best;
	for (size_t examined = 0; examined < disk->segment_count && !disk->all->stopping;
	     examined++) {
		struct disk_gc_score score;
		struct segment *segment;

		if (space.evict == EVICT_UNPROTECTED
			    ? best != NULL && examined >= SEGMENTS_PER_SEARCH
			    : best != NULL || examined >= SEGMENTS_PER_SEARCH)
			break;
		if ((segment = rotate_segments(disk)) == disk_segments_current(disk))
			continue;
		score = score_segment(disk, segment, space);
		if (is_worth_collecting(segment, score.freed, space) && score.staleness > stalest) {
			best = segment;
			stalest = score.staleness;
		}
	}
	return best;
}

/* Copies a record to the current segment, unless it is damaged. False means a disk error. */
static bool
move_record(struct disk *disk, const struct segment *segment, struct segment_entry entry,
	    const struct disk_location *location)
{
	struct buffer *buffer = must(buffer_new(disk_read_buffer_size(0, entry.range.size)));
	char *data;
	int error = disk_read_sync(location, 0, entry.range.size, buffer, &data);
	bool ok = error == 0 || error == EBADMSG;

	disk_heartbeat(disk);
	if (error == 0 && index_disk_refresh_entry(disk->all->index, &entry, segment))
		ok = disk_segments_append(disk, entry, data, (struct record_source){ segment, 0 },
					  NULL);
	buffer_release(buffer);
	return ok;
}

/*
 * Moves the records that must stay, and removes the segment. The test is lenient, because a record
 * that is halfway to being evictable is not worth a move.
 */
static bool
collect_segment(struct disk *disk, struct segment *segment, struct space_request space)
{
	ssize_t count = disk_files_read_index(disk, segment->number, false);
	msec32_t now = msec32_now();
	bool ok = true;

	if (count < 0)
		return disk_fail(disk, "read an index file", errno);
	for (ssize_t i = 0; i < count && ok; i++) {
		struct segment_entry entry;
		struct disk_location location;
		uint32_t idle;

		if (!segment_entry_decode(disk_entry_bytes(disk, i), segment->number, &entry))
			continue;
		location = segment_location(segment, entry.position, entry.range);
		if (index_disk_record_status(disk->all->index, &entry, segment, space, true, now,
					     &idle) != RECORD_KEEP)
			index_disk_drop_record(disk->all->index, &location);
		else
			ok = move_record(disk, segment, entry, &location);
	}
	return disk_segments_flush(disk) && ok && disk_segments_remove(disk, segment);
}

bool
disk_gc_make_room(struct disk *disk, struct space_request space, uint32_t size)
{
	/* Another disk may take the share of disk_size that a pass frees, so limit the passes. */
	for (size_t tries_left = disk->segment_count;; tries_left--) {
		int64_t now = clock_now(), pause;
		struct segment *victim;

		if (disk_has_room(disk, disk_segments_max_growth(size)) &&
		    block_evict_for_index(disk->all->index, msec32_now()))
			return true;
		if (tries_left == 0 ||
		    (space.evict != EVICT_UNPROTECTED && now < disk->gc_paused_until &&
		     (!disk->flags.has_written || space.spares_written) &&
		     space.group != disk->last_gc_group))
			return false;
		if ((victim = find_victim(disk, space)) == NULL) {
			/* Searches skip the current segment, so close it for the next one. */
			disk_segments_flush(disk);
			disk_segments_close_current(disk);
			disk->last_gc_group = -1;
			pause = (clock_now() - now) * PAUSE_FACTOR;
			disk->gc_paused_until = clock_now() + MIN(MAX(pause, MIN_PAUSE), MAX_PAUSE);
			return false;
		}
		if (!collect_segment(disk, victim, space))
			return false;
		disk->last_gc_group = space.group;
	}
}

/* Returns the conf key whose limit the disk exceeds, or NULL. */
static const char *
exceeded_setting(const struct disk *disk)
{
	const struct disks *all = disk->all;

	if (disk->segment_count == 0)
		return NULL;
	if (disk->free_space < 0)
		return "min_free";
	if (all->index->bytes > all->index->memory_limit + INDEX_SLACK)
		return "block_memory";
	return all->used > all->limit && disk->bytes > all->limit / all->count ? "disk_size" : NULL;
}

/* Returns a segment without protected records, which can be removed without writing anything. */
static struct segment *
find_unprotected(struct disk *disk)
{
	for (size_t examined = 0; examined < disk->segment_count; examined++) {
		struct segment *segment = rotate_segments(disk);

		if (score_segment(disk, segment, FORCED).freed == total_bytes(segment))
			return segment;
	}
	return NULL;
}

/* Returns whether the disk must shrink more. If so, the current segment becomes a candidate. */
static bool
prepare_to_shrink(struct disk *disk)
{
	if (exceeded_setting(disk) == NULL || disk->all->stopping)
		return false;
	disk_segments_close_current(disk);
	return true;
}

static void
drop_pinned(struct disk *disk)
{
	const char *setting = exceeded_setting(disk);
	uint64_t before = disk->bytes;

	while (prepare_to_shrink(disk) && disk_segments_remove(disk, TAILQ_FIRST(&disk->segments)))
		continue;
	if (setting != NULL && disk->bytes < before)
		log_warning("the cache disk %s has given up %lluM with pinned data, to keep to %s; "
			    "see nfsplus datasets, make room, and warm them again",
			    ESCAPED(disk->path),
			    (unsigned long long)howmany(before - disk->bytes, 1 << 20), setting);
}

void
disk_gc_shrink(struct disk *disk)
{
	int64_t began_at = clock_now();
	struct segment *victim;

	if (!disk->all->index->pins_known || exceeded_setting(disk) == NULL ||
	    clock_now() - disk->shrunk_at < SHRINK_INTERVAL)
		return;
	while (disk->state == DISK_UP && prepare_to_shrink(disk) &&
	       (victim = find_victim(disk, FORCED)) != NULL &&
	       collect_segment(disk, victim, FORCED))
		continue;
	while (prepare_to_shrink(disk) && (victim = find_unprotected(disk)) != NULL &&
	       disk_segments_remove(disk, victim))
		continue;
	/* Without file descriptors, the searches above may have missed unpinned data. */
	if (!fd_shortage_since(began_at))
		drop_pinned(disk);
	disk->shrunk_at = clock_now();
}
