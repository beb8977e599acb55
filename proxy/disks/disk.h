/*
 * One cache disk, and what all of them share. For proxy/disks/ only. A disk has a thread of its
 * own, its steward, for all but the reading of records.
 */
#ifndef PROXY_DISKS_DISK_H
#define PROXY_DISKS_DISK_H

#include "proxy/base/clock.h"
#include "proxy/blocks/labels.h"
#include "proxy/disks/disks.h"

#define DISK_MAX_READERS 16

enum disk_state {
	DISK_LOADING,
	DISK_UP,
	DISK_FULL,      /* what it has is still read */
	DISK_READ_ONLY, /* likewise */
	DISK_STALLED,
	DISK_FAILED,
};

/* An extent that waits for its record. */
struct order {
	STAILQ_ENTRY(order) entry;
	struct range range;
	struct claim claim;
	bool guest;
};

struct disks {
	struct index *index;
	struct labels *labels;
	_Atomic uint64_t limit, min_free_bytes;
	_Atomic double min_free_share;
	size_t count;
	struct disk *each[CONFIG_MAX_DIRS];

	_Atomic uint64_t used;    /* the footprints of all segments */
	_Atomic uint64_t backlog; /* bytes of the guests that wait */
	_Atomic uint64_t barrier, spilled;
	_Atomic unsigned turn;
	atomic_bool stopping;
};

struct disk {
	struct shelf shelf;
	struct disks *all;
	const char *path;
	pthread_t steward;

	_Atomic(enum disk_state) state;
	_Atomic int folder;          /* or -1; once open, it keeps its number */
	atomic_bool direct;          /* its file system takes O_DIRECT */
	atomic_bool taken;           /* by another process */
	atomic_bool tried;           /* to open it, once */
	atomic_bool ended;           /* its steward has */
	_Atomic int64_t beat_at;     /* the steward was last seen alive */
	_Atomic int64_t readable_at; /* as last seen by disks_tick() */
	_Atomic int64_t read_at;     /* for a client */
	_Atomic int64_t spare;       /* bytes until min_free */
	_Atomic uint64_t reserve;    /* kept free, for moving a segment's live records */
	_Atomic uint64_t bytes, queued, passed;
	_Atomic uint64_t read_bytes, written_bytes, errors;

	/* After a search for room has failed, only the group that last found some may ask. */
	_Atomic int64_t rest_until;
	_Atomic int lucky_group;

	pthread_mutex_t lock; /* over these */
	pthread_cond_t ordered, wanted;
	char reason[BLOCKS_REASON_SIZE];
	int64_t retry_at, retry_wait;
	STAILQ_HEAD(, order) orders;
	_Atomic size_t order_count; /* may be read without */
	TAILQ_HEAD(, disk_read) reads;
	unsigned read_count, reader_count, idle_readers;
	pthread_t readers[DISK_MAX_READERS];
	int64_t next_reader_at; /* after a reader could not be started */

	/* The steward's. */
	TAILQ_HEAD(, segment) segments; /* in the order of the next search */
	size_t segment_count;
	uint32_t next_number, segment_size;
	bool loaded, recalling;
	int64_t shed_at;
	struct writer *writer;
};

static inline struct disk *
disk_of(const struct shelf *shelf)
{
	return (struct disk *)shelf;
}

static inline void
disk_beat(struct disk *disk)
{
	disk->beat_at = clock_now();
}

struct disk *disk_new(struct disks *all, const char *path);

/* Its threads have ended. */
void disk_free(struct disk *disk);

/* The one place where its state changes. A fault has it tried again later, each time less soon. */
void disk_set_state(struct disk *disk, enum disk_state state, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

/* Sets the state that an errno calls for, if it is the disk's fault. Returns false. */
bool disk_fail(struct disk *disk, const char *what, int error);

const char *disk_state_name(enum disk_state state);

/* Whether so many bytes more leave the reserve alone. */
bool disk_has_room(const struct disk *disk, uint64_t bytes);

/* The oldest order, or NULL. disk_end_order() must follow. */
struct order *disk_take_order(struct disk *disk);
void disk_end_order(struct disk *disk, struct order *order, bool written);
void disk_decline_orders(struct disk *disk);

#endif
