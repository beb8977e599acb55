/* The small values in which the parts of the block cache speak to each other. Any thread. */
#ifndef PROXY_BLOCKS_BLOCK_TYPES_H
#define PROXY_BLOCKS_BLOCK_TYPES_H

#include <stdbool.h>
#include <stdint.h>

#include "metacache/path_digest.h"
#include "proxy/config/config.h"
#include "proxy/lib/clock.h"

#define BLOCK_SIZE 1048576U

/* Room is counted by account: one for each rule, and one for each export. */
#define BLOCKS_MAX_ACCOUNTS (CONFIG_MAX_RULES + CONFIG_MAX_EXPORTS)

/* A time in milliseconds. It wraps, so only differences count. */
typedef uint32_t msec32_t;

#define MSEC32_SECOND 1000U
#define MSEC32_MINUTE (60 * MSEC32_SECOND)
#define MSEC32_HOUR (60 * MSEC32_MINUTE)

/* Bytes of one version of one file. */
struct cache_range {
	uint64_t file, version;
	uint64_t offset;
	uint32_t size;
};

/* Where in its export a file lies, and what follows from that. */
struct file_label {
	struct path_digest digest;
	uint16_t account, group;
};

/* What data that wants room may do to get it. */
enum evict_mode {
	EVICT_NOTHING,     /* nothing */
	EVICT_IDLE,        /* replace what is idle, or has more than its share */
	EVICT_UNPROTECTED, /* replace all that is not protected */
};

struct space_request {
	enum evict_mode evict;
	uint16_t account, group;
};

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

/* Another thread's clock may be a little ahead. */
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

/* The part of [from, to) that lies in the block where it begins. */
static inline struct cache_range
range_in_block(struct cache_range file, uint64_t from, uint64_t to)
{
	uint32_t left = BLOCK_SIZE - (uint32_t)(from % BLOCK_SIZE);

	file.offset = from;
	file.size = to - from < left ? (uint32_t)(to - from) : left;
	return file;
}

#endif
