/* Identifies one entry of a Redis stream. The code has no state, and any thread may call it. */
#ifndef PROXY_INVALIDATION_STREAM_POS_H
#define PROXY_INVALIDATION_STREAM_POS_H

#include <stdbool.h>
#include <stdint.h>

#define STREAM_ID_SIZE (2 * 20 + 2)

/* A position of all zeros is unset. */
struct stream_pos {
	uint64_t time, sequence; /* the two halves of the entry's id */
	uint64_t digest;         /* of the value, because Redis may reuse an id after a failover */
};

bool stream_pos_is_set(struct stream_pos position);
bool stream_pos_equal(struct stream_pos a, struct stream_pos b);

/* This compares only the ids. */
bool stream_pos_before(struct stream_pos a, struct stream_pos b);

/* These convert between a position and the id "TIME-SEQUENCE". They do not touch `digest`. */
const char *stream_pos_format_id(struct stream_pos position, char id[STREAM_ID_SIZE]);
bool stream_pos_parse_id(struct stream_pos *position, const char *id);

#endif
