/* Names one entry of a stream. Pure. */
#ifndef PROXY_INVALIDATION_POSITION_H
#define PROXY_INVALIDATION_POSITION_H

#include <stdbool.h>
#include <stdint.h>

#define POSITION_ID_SIZE (2 * 20 + 2)

/* All zeros is none. */
struct position {
	uint64_t time, sequence; /* the engine's id */
	uint64_t digest;         /* of the value, as after a failover an id may be given again */
};

bool position_is_set(struct position position);
bool position_equal(struct position a, struct position b);

/* These leave the digest alone. */
const char *position_format_id(struct position position, char id[POSITION_ID_SIZE]);
bool position_parse_id(struct position *position, const char *id);

#endif
