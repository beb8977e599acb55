#include "proxy/disks/reclaim.h"

#include <errno.h>
#include <sys/param.h>

#include "proxy/base/descriptors.h"
#include "proxy/base/log.h"
#include "proxy/base/memory.h"
#include "proxy/blocks/evict.h"
#include "proxy/config/escape.h"
#include "proxy/disks/catalog.h"
#include "proxy/disks/files.h"
#include "proxy/disks/reader.h"
#include "proxy/disks/writer.h"

#define LOOKS_A_SEARCH 32

/* A segment is worth the moving of the rest if one part in so many can go. */
#define WORTH_ONE_IN 4
#define FORCED_WORTH_ONE_IN 16

/* Searches that find nothing take at most one part in this of the time. */
#define REST_FACTOR 25
#define MIN_REST (20 * MILLISECOND)
#define MAX_REST (2 * SECOND)

/* Some file systems take a while to show freed space. */
#define SHED_INTERVAL (2 * SECOND)

/* The entries of guests may take the index this far past block_memory; a lowered limit, further. */
#define INDEX_SLACK (8 << 20)

#define FORCED ((struct claim){ .urge = URGE_FORCE })

struct appraisal {
	uint64_t freed;
	double staleness; /* the mean idle time of what would be freed */
};

static uint64_t
capacity_of(const struct segment *segment)
{
	return segment->size + (uint64_t)segment->entries * SEGMENT_ENTRY_SIZE;
}

static uint64_t
dead_bytes(const struct segment *segment)
{
	uint64_t capacity = capacity_of(segment), live = segment->live;

	return capacity - MIN(capacity, live);
}

static bool
is_worth(const struct segment *segment, uint64_t freed, struct claim claim)
{
	/* The padding of a segment that was loaded counts as dead, and is not worth a move. */
	return freed >= capacity_of(segment) ||
	       (freed > SEGMENT_PAGE &&
		freed * (claim.urge == URGE_FORCE ? FORCED_WORTH_ONE_IN : WORTH_ONE_IN) >=
			capacity_of(segment));
}

static struct appraisal
appraise(struct disk *disk, const struct segment *segment, struct claim claim, char *entries)
{
	ssize_t count = files_read_index(disk, segment->number, entries, false);
	struct appraisal appraisal = { capacity_of(segment), 0 };
	double idle_sum = (double)dead_bytes(segment) * UINT32_MAX;
	moment now = moment_now();

	if (count < 0 && fd_shortage_check_errno(errno))
		return (struct appraisal){ 0 };
	disk_beat(disk);
	/* What no entry vouches for is lost at the next start in any case. */
	for (ssize_t i = 0; i < count; i++) {
		struct index_entry entry;
		uint32_t idle = 0;
		enum fate fate;

		if (!index_entry_decode(entries + i * SEGMENT_ENTRY_SIZE, segment->number, &entry))
			continue;
		fate = records_judge(disk->all->index, &entry, segment, claim, false, now, &idle);
		if (fate == FATE_STAYS)
			appraisal.freed -= MIN(appraisal.freed,
					       record_size(entry.range.size) + SEGMENT_ENTRY_SIZE);
		else if (fate == FATE_REPLACEABLE)
			idle_sum += (double)entry.range.size * idle;
	}
	appraisal.staleness = idle_sum / (double)MAX(appraisal.freed, 1);
	return appraisal;
}

static struct segment *
find_deadest(struct disk *disk)
{
	struct segment *segment, *best = NULL;

	TAILQ_FOREACH(segment, &disk->segments, entry)
		if (segment != writer_segment(disk) &&
		    is_worth(segment, dead_bytes(segment), (struct claim){ .urge = URGE_SPARE }) &&
		    (best == NULL || dead_bytes(segment) > dead_bytes(best)))
			best = segment;
	return best;
}

static struct segment *
next_in_turn(struct disk *disk)
{
	struct segment *segment = TAILQ_FIRST(&disk->segments);

	TAILQ_REMOVE(&disk->segments, segment, entry);
	TAILQ_INSERT_TAIL(&disk->segments, segment, entry);
	return segment;
}

/* A forced claim can take nearly anything, so it compares a few, and looks on until it has one. */
static struct segment *
find_victim(struct disk *disk, struct claim claim, char *entries)
{
	struct segment *best = find_deadest(disk);
	double stalest = -1;

	if (best != NULL || claim.urge == URGE_SPARE)
		return best;
	for (size_t looks = 0; looks < disk->segment_count && !disk->all->stopping; looks++) {
		struct appraisal appraisal;
		struct segment *segment;

		if (claim.urge == URGE_FORCE ? best != NULL && looks >= LOOKS_A_SEARCH
					     : best != NULL || looks >= LOOKS_A_SEARCH)
			break;
		if ((segment = next_in_turn(disk)) == writer_segment(disk))
			continue;
		appraisal = appraise(disk, segment, claim, entries);
		if (is_worth(segment, appraisal.freed, claim) && appraisal.staleness > stalest) {
			best = segment;
			stalest = appraisal.staleness;
		}
	}
	return best;
}

static bool
move_record(struct disk *disk, const struct segment *segment, struct index_entry entry,
	    const struct location *location)
{
	struct buffer *buffer = must(buffer_new(reader_room(0, entry.range.size)));
	char *data;
	int error = reader_read(location, 0, entry.range.size, buffer, &data);
	bool well = error == 0 || error == EBADMSG;

	disk_beat(disk);
	if (error == 0 && records_refresh(disk->all->index, &entry, segment))
		well = writer_append(disk, entry, data, (struct provenance){ segment, 0 }, NULL);
	buffer_release(buffer);
	return well;
}

/* What is well on its way to being idle is not worth a move. */
static bool
clear_segment(struct disk *disk, struct segment *segment, struct claim claim, char *entries)
{
	ssize_t count = files_read_index(disk, segment->number, entries, false);
	moment now = moment_now();
	bool well = true;

	if (count < 0)
		return disk_fail(disk, "read its index", errno);
	for (ssize_t i = 0; i < count && well; i++) {
		struct index_entry entry;
		struct location location;
		uint32_t idle;

		if (!index_entry_decode(entries + i * SEGMENT_ENTRY_SIZE, segment->number, &entry))
			continue;
		location = segment_location(segment, entry.position, entry.range);
		if (records_judge(disk->all->index, &entry, segment, claim, true, now, &idle) !=
		    FATE_STAYS)
			records_lose(disk->all->index, &location);
		else
			well = move_record(disk, segment, entry, &location);
	}
	return writer_flush(disk) && well && catalog_remove(disk, segment);
}

static void
rest(struct disk *disk, int64_t searched_from)
{
	int64_t now = clock_now();

	disk->lucky_group = -1;
	disk->rest_until = now + MIN(MAX((now - searched_from) * REST_FACTOR, MIN_REST), MAX_REST);
}

bool
reclaim_for(struct disk *disk, struct claim claim, uint32_t size, char *entries)
{
	/* Each turn frees something, but another disk may take the room. */
	for (size_t turns = disk->segment_count;; turns--) {
		int64_t now = clock_now();
		struct segment *victim;

		if (disk_has_room(disk, writer_growth(size)) &&
		    evict_for_index(disk->all->index, moment_now()))
			return true;
		if (turns == 0 || (claim.urge != URGE_FORCE && now < disk->rest_until &&
				   claim.group != disk->lucky_group))
			return false;
		if ((victim = find_victim(disk, claim, entries)) == NULL) {
			/* Or the open segment would stay out of every search. */
			writer_flush(disk);
			writer_close_segment(disk);
			rest(disk, now);
			return false;
		}
		if (!clear_segment(disk, victim, claim, entries))
			return false;
		disk->lucky_group = claim.group;
	}
}

/* The setting that the disk holds too much for, or NULL. */
static const char *
find_excess(const struct disk *disk)
{
	const struct disks *all = disk->all;

	if (disk->segment_count == 0)
		return NULL;
	if (disk->spare < 0)
		return "min_free";
	if (all->index->bytes > all->index->memory_limit + INDEX_SLACK)
		return "block_memory";
	return all->used > all->limit && disk->bytes > all->limit / all->count ? "disk_size" : NULL;
}

/* One that can go whole, which needs no write. */
static struct segment *
find_unprotected(struct disk *disk, char *entries)
{
	for (size_t looks = 0; looks < disk->segment_count; looks++) {
		struct segment *segment = next_in_turn(disk);

		if (appraise(disk, segment, FORCED, entries).freed == capacity_of(segment))
			return segment;
	}
	return NULL;
}

static bool
must_shed(struct disk *disk)
{
	if (find_excess(disk) == NULL || disk->all->stopping)
		return false;
	writer_close_segment(disk);
	return true;
}

static void
shed_pinned(struct disk *disk)
{
	const char *setting = find_excess(disk);
	uint64_t before = disk->bytes;

	while (must_shed(disk) && catalog_remove(disk, TAILQ_FIRST(&disk->segments)))
		continue;
	if (setting != NULL && disk->bytes < before)
		log_warning("the cache disk %s has given up %lluM with pinned data, to keep to %s; "
			    "see nfsplus datasets, make room, and warm them again",
			    ESCAPED(disk->path),
			    (unsigned long long)howmany(before - disk->bytes, 1 << 20), setting);
}

void
reclaim_excess(struct disk *disk, char *entries)
{
	int64_t began_at = clock_now();
	struct segment *victim;

	if (!disk->all->index->knows_pins || find_excess(disk) == NULL ||
	    clock_now() - disk->shed_at < SHED_INTERVAL)
		return;
	while (disk->state == DISK_UP && must_shed(disk) &&
	       (victim = find_victim(disk, FORCED, entries)) != NULL &&
	       clear_segment(disk, victim, FORCED, entries))
		continue;
	while (must_shed(disk) && (victim = find_unprotected(disk, entries)) != NULL &&
	       catalog_remove(disk, victim))
		continue;
	/* Without descriptors, the searches above could not see what is not pinned. */
	if (!fd_shortage_since(began_at))
		shed_pinned(disk);
	disk->shed_at = clock_now();
}
