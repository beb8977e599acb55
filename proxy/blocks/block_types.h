/* The small value types that all parts of the block cache share. Any thread may use them. */
#ifndef PROXY_BLOCKS_BLOCK_TYPES_H
#define PROXY_BLOCKS_BLOCK_TYPES_H

#include <stdbool.h>
#include <stdint.h>

#include "metacache/path_digest.h"
#include "proxy/config/config.h"
#include "proxy/lib/clock.h"

/* Files are cached in aligned blocks. No extent, record or fill crosses a block's end. */
#define BLOCK_SIZE 1048576U

/* Cached bytes are charged to a quota account. Each rule has one, and so does each export. */
#define BLOCKS_MAX_ACCOUNTS (CONFIG_MAX_RULES + CONFIG_MAX_EXPORTS)

/*
 * An msec32_t is a monotonic time in milliseconds, which is small enough to keep in every extent.
 * It wraps after 49 days, so compare two only with msec32_since().
 */
typedef uint32_t msec32_t;

#define MSEC32_SECOND 1000U
#define MSEC32_MINUTE (60 * MSEC32_SECOND)
#define MSEC32_HOUR (60 * MSEC32_MINUTE)

/* A cache_range names bytes of one version of one file. label.h computes `file` and `version`. */
struct cache_range {
	uint64_t file, version;
	uint64_t offset;
	uint32_t size;
};

/* A file's place in its export decides its quota account and its reuse group; see label.h. */
struct file_label {
	struct path_digest digest;
	uint16_t account, group;
};

/*
 * An evict_mode says what may be evicted to make room for new data. Written data that nobody has
 * read counts as free space in every mode.
 */
enum evict_mode {
	EVICT_NOTHING,     /* use only free space, as a prefetch or a WRITE does */
	EVICT_IDLE,        /* evict idle data, or a group's excess share, as a client's READ does */
	EVICT_UNPROTECTED, /* evict anything that is not protected, as a warm-up does */
};

/* A space_request describes new data that needs room: its mode, quota account and reuse group. */
struct space_request {
	enum evict_mode evict;
	uint16_t account, group;

	/*
	 * The new data may not evict written data. This is set for the missing parts of a written
	 * file. Otherwise, reading those would evict the cached part just before it is read.
	 */
	bool spares_written;
};

/*
 * A file's version on the NAS changes with each WRITE, but the checksums on a cache disk contain
 * the version. So written data is stored under a made-up one, which has this in its upper half.
 */
#define WRITTEN_VERSION_TAG 0x57524954U

static inline bool
version_is_made_up(uint64_t version)
{
	return version >> 32 == WRITTEN_VERSION_TAG;
}

static inline msec32_t
msec32_from_ns(int64_t time)
{
	return (msec32_t)(time / MILLISECOND);
}

static inline msec32_t
msec32_now(void)
{
	return msec32_from_ns(clock_now());
}

/* Returns now - then. Another thread may have stored a slightly later `then`, which gives 0. */
static inline uint32_t
msec32_since(msec32_t then, msec32_t now)
{
	return now - then < UINT32_MAX - MSEC32_MINUTE ? now - then : 0;
}

static inline uint64_t
range_end(struct cache_range range)
{
	return range.offset + range.size;
}

/* Returns the part of the bytes [from, to) of `file` that lies in the block where they begin. */
static inline struct cache_range
range_in_block(struct cache_range file, uint64_t from, uint64_t to)
{
	uint32_t left = BLOCK_SIZE - (uint32_t)(from % BLOCK_SIZE);

	file.offset = from;
	file.size = to - from < left ? (uint32_t)(to - from) : left;
	return file;
}

/* Read-ahead is not cut into smaller calls than this. */
#define MIN_FILL_SIZE (BLOCK_SIZE / 16)

/* Rounds `bytes` down to a power of two between MIN_FILL_SIZE and BLOCK_SIZE. */
static inline uint32_t
fill_size_within(uint64_t bytes)
{
	uint32_t size = BLOCK_SIZE;

	while (size > bytes && size > MIN_FILL_SIZE)
		size /= 2;
	return size;
}

#endif
