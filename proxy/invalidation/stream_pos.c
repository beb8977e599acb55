#include "proxy/invalidation/stream_pos.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool
stream_pos_is_set(struct stream_pos position)
{
	return position.time != 0 || position.sequence != 0;
}

bool
stream_pos_equal(struct stream_pos a, struct stream_pos b)
{
	return a.time == b.time && a.sequence == b.sequence && a.digest == b.digest;
}

bool
stream_pos_before(struct stream_pos a, struct stream_pos b)
{
	return a.time != b.time ? a.time < b.time : a.sequence < b.sequence;
}

const char *
stream_pos_format_id(struct stream_pos position, char id[STREAM_ID_SIZE])
{
	snprintf(id, STREAM_ID_SIZE, "%" PRIu64 "-%" PRIu64, position.time, position.sequence);
	return id;
}

bool
stream_pos_parse_id(struct stream_pos *position, const char *id)
{
	char canonical[STREAM_ID_SIZE], *end;

	position->time = strtoull(id, &end, 10);
	if (*end != '-')
		return false;
	position->sequence = strtoull(end + 1, NULL, 10);
	return stream_pos_is_set(*position) &&
	       strcmp(stream_pos_format_id(*position, canonical), id) == 0;
}
