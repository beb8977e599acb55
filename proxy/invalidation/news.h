/*
 * What one node tells the others, and a bulletin: the plain text of one entry of the stream.
 * doc/invalidation.md gives the format. Pure.
 */
#ifndef PROXY_INVALIDATION_NEWS_H
#define PROXY_INVALIDATION_NEWS_H

#include <stddef.h>

#include "nfs/handle.h"

#define BULLETIN_MAX_SIZE 8192

/* The numbers are those of the format. */
enum news_kind {
	NEWS_CHECK = 1,   /* the object may have changed */
	NEWS_CHANGED = 2, /* it has, whatever its times say */
	NEWS_DATA = 3,    /* and its data is of no more use */
	NEWS_MOVED = 4,   /* it has been renamed */
	NEWS_FILES = 5,   /* the directory or any file in it may have changed */
	NEWS_TREE = 6,    /* the directory or anything below it may have */
	NEWS_ALL = 7,     /* anything may have; it has no object */
};

struct news {
	enum news_kind kind;
	struct handle object; /* the NAS's */
	uint64_t directory;   /* of NEWS_MOVED, the hash of its new directory's handle; else 0 */
};

struct bulletin {
	size_t size, count;
	unsigned char bytes[BULLETIN_MAX_SIZE];
};

struct bulletin_reader {
	uint64_t sender;
	bool failed; /* it is of a later format, or makes no sense */
	const unsigned char *at, *end;
};

struct news news_of(enum news_kind kind, const nfs_fh3 *object);
bool news_equal(const struct news *a, const struct news *b);
uint64_t news_hash(const struct news *news);

void bulletin_begin(struct bulletin *bulletin, uint64_t sender);

/* Returns false if it does not fit. */
bool bulletin_add(struct bulletin *bulletin, const struct news *news);

struct bulletin_reader bulletin_open(const void *bytes, size_t size);

/* Returns false at the end, and after a failure. */
bool bulletin_next(struct bulletin_reader *reader, struct news *news);

#endif
