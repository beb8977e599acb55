/* Names one entry of a stream. Pure. */
#ifndef PROXY_INVALIDATION_STREAM_POS_H
#define PROXY_INVALIDATION_STREAM_POS_H

#include <stdbool.h>
#include <stdint.h>

#define STREAM_ID_SIZE (2 * 20 + 2)

/* All zeros is none. */
struct stream_pos {
	uint64_t time, sequence; /* the engine's id */
	uint64_t digest;         /* of the value, as after a failover an id may be given again */
};

bool stream_pos_is_set(struct stream_pos position);
bool stream_pos_equal(struct stream_pos a, struct stream_pos b);

/* These leave the digest alone. */
const char *stream_pos_format_id(struct stream_pos position, char id[STREAM_ID_SIZE]);
bool stream_pos_parse_id(struct stream_pos *position, const char *id);

#endif
