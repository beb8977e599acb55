/* Finds sequential readers among all workers' READs, and how far to read ahead. Any thread. */
#ifndef PROXY_BLOCKS_STREAMS_H
#define PROXY_BLOCKS_STREAMS_H

#include "proxy/blocks/terms.h"

#define STREAMS_MAX_AHEAD (32 * BLOCK_SIZE)

struct streams;

struct lookahead {
	uint64_t from, to; /* to be fetched now; often nothing */
	bool from_start;   /* the reader began at the file's start */
};

struct streams *streams_new(void);
void streams_free(struct streams *streams);

/* After a miss, it names what it had named before too. `most` bounds how far it runs ahead. */
struct lookahead streams_note(struct streams *streams, struct range read, uint64_t file_size,
			      bool missed, uint64_t most, moment now);

#endif
