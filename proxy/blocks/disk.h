/*
 * The state of one cache disk, and its queue of writes. This header is private to the disk tier.
 * Any thread may call its functions.
 *
 * Each disk has one thread of its own (disk_thread.c), which does all I/O except the reads for
 * clients. Reader threads do those (disk_read.h).
 */
#ifndef PROXY_BLOCKS_DISK_H
#define PROXY_BLOCKS_DISK_H

#include "proxy/blocks/disks.h"
#include "proxy/blocks/label.h"
#include "proxy/lib/clock.h"

/* A disk starts reader threads as it needs them, up to this many. */
#define DISK_MAX_READERS 16

/* Order matters: states up to DISK_UP accept writes, and those before DISK_STALLED allow reads. */
enum disk_state {
	DISK_LOADING,
	DISK_UP,
	DISK_FULL,      /* the file system has no space for the cache */
	DISK_READ_ONLY, /* the file system is read-only */
	DISK_STALLED,
	DISK_FAILED,
};

/* A disk_write is an extent whose copy in memory is waiting to be written. */
struct disk_write {
	STAILQ_ENTRY(disk_write) entry;
	struct cache_range range;
	struct space_request space;
	bool transient;
};

/* All disks share these settings and totals. */
struct disks {
	struct block_index *index;
	struct label_table *labels;
	_Atomic uint64_t limit; /* disk_size */
	_Atomic uint64_t min_free_bytes;
	_Atomic double min_free_share;
	struct huge_pool *read_pool; /* for the buffers of reads; NULL if there is no disk */
	size_t count;
	struct disk *disk[CONFIG_MAX_DIRS];

	_Atomic uint64_t used;              /* the disk_usage of all segments */
	_Atomic uint64_t transient_backlog; /* bytes of queued transient copies */
	_Atomic uint64_t barrier;           /* the number of the latest barrier */
	_Atomic uint64_t failed_writes;     /* see blocks_failed_writes() */
	_Atomic unsigned round_robin;
	_Atomic int64_t pool_trimmed_at;
	atomic_bool stopping;
};

struct disk {
	struct disk_flags flags;
	struct disks *all;
	const char *path;
	pthread_t thread;
	struct disk_fds *fds;

	_Atomic(enum disk_state) state;
	_Atomic int dir_fd;              /* -1 until opened; the number then never changes */
	atomic_bool direct;              /* the file system supports O_DIRECT */
	atomic_bool locked_elsewhere;    /* another process has locked the directory */
	atomic_bool open_tried;          /* the thread has tried to open the directory */
	atomic_bool thread_done;         /* the disk's thread has finished */
	_Atomic int64_t heartbeat_at;    /* when the disk's thread last made progress */
	_Atomic int64_t readable_at;     /* when disks_tick() last saw it readable */
	_Atomic int64_t read_at;         /* when a read for a client was last queued */
	_Atomic int64_t free_space;      /* bytes that are free beyond min_free */
	_Atomic uint64_t reserve;        /* bytes kept free for moving live records */
	_Atomic uint64_t bytes;          /* the disk_usage of its segments */
	_Atomic uint64_t queued;         /* bytes of its unfinished writes */
	_Atomic uint64_t barrier_passed; /* the last barrier that the disk has passed */
	_Atomic uint64_t read_bytes, written_bytes, errors;

	/*
	 * After a search for room has failed, searches pause until this time. Only the reuse group
	 * that has found room since then, `last_gc_group`, may start one sooner.
	 */
	_Atomic int64_t gc_paused_until;
	_Atomic int last_gc_group;

	pthread_mutex_t lock;     /* protects the fields from here to next_reader_at */
	pthread_cond_t work_cond; /* wakes the disk's thread */
	pthread_cond_t read_cond; /* wakes a reader thread */
	char reason[BLOCKS_REASON_SIZE];
	int64_t retry_at, retry_wait;
	STAILQ_HEAD(, disk_write) writes;
	_Atomic size_t write_count; /* may be read without the lock */
	TAILQ_HEAD(, disk_read) reads;
	unsigned read_count, reader_count, idle_readers;
	pthread_t readers[DISK_MAX_READERS];
	int64_t next_reader_at; /* no reader thread is started before this time */

	/* Only the disk's own thread uses the remaining fields. */
	TAILQ_HEAD(, segment) segments; /* in the order in which disk_gc examines them */
	size_t segment_count;
	uint32_t next_number, segment_size;
	bool loaded;
	bool promoting; /* some segment has `has_warmed` set, and memory may have room */
	int64_t shrunk_at;
	struct disk_writer *writer;
	char *index_buffer; /* the index file that disk_files_read_index() read last */
};

/* This relies on `flags` being the first field of struct disk. */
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

/* The disk's thread calls this between slow operations, or disks_tick() would report a stall. */
static inline void
disk_heartbeat(struct disk *disk)
{
	disk->heartbeat_at = clock_now();
}

struct disk *disk_new(struct disks *all, const char *path);

/* The disk's threads must have ended. */
void disk_free(struct disk *disk);

struct disk_stats disk_get_stats(struct disk *disk);

/* `argument` is the struct disk. The thread ends after disks_stop() has been called. */
void *disk_thread_main(void *argument);

/*
 * Changes the disk's state, and logs the change with the formatted reason. Nothing else sets the
 * state. After a fault, it schedules the next attempt to bring the disk up, with exponential
 * backoff.
 */
void disk_set_state(struct disk *disk, enum disk_state state, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

/*
 * Sets the state that the errno `error` calls for, with the reason "cannot `what`". It always
 * returns false, so that a caller can return its result.
 */
bool disk_fail(struct disk *disk, const char *what, int error);

/* Returns whether `bytes` more fit within disk_size and min_free, without using the reserve. */
bool disk_has_room(const struct disk *disk, uint64_t bytes);

/* Returns the oldest queued write, or NULL. The caller must pass it to disk_end_write(). */
struct disk_write *disk_dequeue_write(struct disk *disk);

/* Frees `write`. Unless it was `written`, its extent stops waiting for a record. */
void disk_end_write(struct disk *disk, struct disk_write *write, bool written);

#endif
