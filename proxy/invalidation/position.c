#include "proxy/invalidation/position.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool
position_is_set(struct position position)
{
	return position.time != 0 || position.sequence != 0;
}

bool
position_equal(struct position a, struct position b)
{
	return a.time == b.time && a.sequence == b.sequence && a.digest == b.digest;
}

const char *
position_format_id(struct position position, char id[POSITION_ID_SIZE])
{
	snprintf(id, POSITION_ID_SIZE, "%" PRIu64 "-%" PRIu64, position.time, position.sequence);
	return id;
}

bool
position_parse_id(struct position *position, const char *id)
{
	char again[POSITION_ID_SIZE], *end;

	position->time = strtoull(id, &end, 10);
	if (*end != '-')
		return false;
	position->sequence = strtoull(end + 1, NULL, 10);
	return position_is_set(*position) && strcmp(position_format_id(*position, again), id) == 0;
}
