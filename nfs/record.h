/*
 * Turns a byte stream into whole RPC records (RFC 5531 section 11). One thread to a reader.
 *
 * The owner reads into the gap that record_gap() names, with a scratch buffer behind it, so that
 * bulk data lands in place and small records come many to a system call.
 */
#ifndef NFS_RECORD_H
#define NFS_RECORD_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/uio.h>

#include "nfs/buffer.h"

#define RECORD_MARK_SIZE 4

/* All zeros is a reader at the start of a stream. */
struct record_reader {
	struct buffer *record;
	size_t filled;
	size_t wanted; /* the record's size up to the end of this fragment */
	unsigned char mark[RECORD_MARK_SIZE];
	unsigned mark_size;
	bool last;
};

enum record_status {
	RECORD_PARTIAL,   /* all input is used up */
	RECORD_COMPLETE,  /* call record_take() */
	RECORD_TOO_LARGE, /* reader->wanted is past the limit; a higher one may be tried */
	RECORD_NO_MEMORY,
};

/* Takes bytes from the front of input, up to the end of one record. */
enum record_status record_feed(struct record_reader *reader, struct iovec *input, size_t limit);

struct buffer *record_take(struct record_reader *reader);

/* The unread rest of the current fragment, which may be empty. */
struct iovec record_gap(const struct record_reader *reader);

/* Of `size` bytes read into the gap and what follows it, returns those that went past the gap. */
size_t record_fill(struct record_reader *reader, size_t size);

void record_reader_clear(struct record_reader *reader);

/* Writes the mark of a record in one fragment. */
void record_mark(char mark[RECORD_MARK_SIZE], size_t size);

#endif
