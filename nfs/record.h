/*
 * Reassembles RPC records from a byte stream (RFC 5531 section 11). One thread at a time may use a
 * reader.
 *
 * The caller does a readv() into record_gap() followed by a scratch buffer. It reports the size to
 * record_fill(), and gives what landed in the scratch buffer to record_feed(). So bulk data is read
 * in place, while one system call can still fetch many small records.
 */
#ifndef NFS_RECORD_H
#define NFS_RECORD_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/uio.h>

#include "nfs/buffer.h"

#define RECORD_MARK_SIZE 4

/* A zeroed record_reader is at the start of a stream. */
struct record_reader {
	struct buffer *record;
	size_t filled;
	size_t wanted; /* the record's size up to the end of this fragment */
	unsigned char mark[RECORD_MARK_SIZE];
	unsigned mark_size;
	bool last;
};

enum record_status {
	RECORD_PARTIAL,   /* all input was consumed */
	RECORD_COMPLETE,  /* call record_take() */
	RECORD_TOO_LARGE, /* reader->wanted exceeds the limit; a higher limit may be tried */
	RECORD_NO_MEMORY,
};

/* Consumes bytes from the front of `input`, up to the end of one record. */
enum record_status record_feed(struct record_reader *reader, struct iovec *input, size_t limit);

/* Passes the complete record and its reference to the caller, and resets the reader. */
struct buffer *record_take(struct record_reader *reader);

/* Returns the space for the unread rest of the current fragment, which may be empty. */
struct iovec record_gap(const struct record_reader *reader);

/* Accounts for `size` bytes read into the gap and beyond. Returns how many went beyond. */
size_t record_fill(struct record_reader *reader, size_t size);

void record_reader_clear(struct record_reader *reader);

/* Writes the record mark for a record of `size` bytes in one fragment. */
void record_mark(char mark[RECORD_MARK_SIZE], size_t size);

#endif
