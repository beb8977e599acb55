/*
 * One cache disk, and what all of them share. For proxy/disks/ only. A disk has a thread of its
 * own, its steward, for all but the reading of records.
 */
#ifndef PROXY_BLOCKS_DISK_H
#define PROXY_BLOCKS_DISK_H

#include "proxy/blocks/disks.h"
#include "proxy/blocks/label.h"
#include "proxy/lib/clock.h"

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
struct disk_write {
	STAILQ_ENTRY(disk_write) entry;
	struct cache_range range;
	struct space_request space;
	bool transient;
};

struct disks {
	struct block_index *index;
	struct label_table *labels;
	_Atomic uint64_t limit, min_free_bytes;
	_Atomic double min_free_share;
	size_t count;
	struct disk *disk[CONFIG_MAX_DIRS];

	_Atomic uint64_t used;              /* the footprints of all segments */
	_Atomic uint64_t transient_backlog; /* bytes of the guests that wait */
	_Atomic uint64_t barrier, spilled;
	_Atomic unsigned round_robin;
	atomic_bool stopping;
};

struct disk {
	struct disk_flags flags;
	struct disks *all;
	const char *path;
	pthread_t thread;

	_Atomic(enum disk_state) state;
	_Atomic int dir_fd;           /* or -1; once open, it keeps its number */
	atomic_bool direct;           /* its file system takes O_DIRECT */
	atomic_bool locked_elsewhere; /* by another process */
	atomic_bool open_tried;       /* to open it, once */
	atomic_bool thread_done;      /* its steward has */
	_Atomic int64_t heartbeat_at; /* the steward was last seen alive */
	_Atomic int64_t readable_at;  /* as last seen by disks_tick() */
	_Atomic int64_t read_at;      /* for a client */
	_Atomic int64_t free_space;   /* bytes until min_free */
	_Atomic uint64_t reserve;     /* kept free, for moving a segment's live records */
	_Atomic uint64_t bytes, queued, barrier_passed;
	_Atomic uint64_t read_bytes, written_bytes, errors;

	/* After a search for room has failed, only the group that last found some may ask. */
	_Atomic int64_t gc_paused_until;
	_Atomic int last_gc_group;

	pthread_mutex_t lock; /* over these */
	pthread_cond_t work_cond, read_cond;
	char reason[BLOCKS_REASON_SIZE];
	int64_t retry_at, retry_wait;
	STAILQ_HEAD(, disk_write) writes;
	_Atomic size_t write_count; /* may be read without */
	TAILQ_HEAD(, disk_read) reads;
	unsigned read_count, reader_count, idle_readers;
	pthread_t readers[DISK_MAX_READERS];
	int64_t next_reader_at; /* after a reader could not be started */

	/* The steward's. */
	TAILQ_HEAD(, segment) segments; /* in the order of the next search */
	size_t segment_count;
	uint32_t next_number, segment_size;
	bool loaded, preloading;
	int64_t shrunk_at;
	struct disk_writer *writer;
	char *index_buffer; /* the index file that disk_files_read_index() read last */
};

static inline struct disk *
disk_from_flags(const struct disk_flags *flags)
{
	return (struct disk *)flags;
}

/* Returns the encoded entry number `i` of the index file that was read last. */
static inline char *
disk_entry_bytes(const struct disk *disk, ssize_t i)
{
	return disk->index_buffer + i * SEGMENT_ENTRY_SIZE;
}

static inline void
disk_heartbeat(struct disk *disk)
{
	disk->heartbeat_at = clock_now();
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

/* The oldest order, or NULL. disk_end_write() must follow. */
struct disk_write *disk_dequeue_write(struct disk *disk);
void disk_end_write(struct disk *disk, struct disk_write *write, bool written);
void disk_cancel_writes(struct disk *disk);

#endif
