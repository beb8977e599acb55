#include "proxy/blocks/fill_throttle.h"

#include <sys/param.h>

#include "proxy/limits/limits.h"

#define SERIAL_BITS 40
#define THROTTLE_IDS ((1U << (63 - SERIAL_BITS)) - 1)

static uint64_t
user_rate_limit(const struct blocks_stage *stage, const struct request *request)
{
	return limits_max_rate(stage->limits, &request->call.caller, BLOCK_SIZE);
}

static uint32_t
throttle_id_of_uid(const struct request *request)
{
	return request->call.caller.uid % THROTTLE_IDS + 1;
}

static uint32_t
throttle_id_of_fill(uint64_t fill_id)
{
	return (uint32_t)(fill_id >> SERIAL_BITS);
}

uint32_t
block_fill_throttle_id(const struct blocks_stage *stage, const struct request *request)
{
	return user_rate_limit(stage, request) != CONFIG_UNLIMITED ? throttle_id_of_uid(request)
								   : 0;
}

uint64_t
make_fill_id(uint64_t serial, uint32_t throttle_id)
{
	return (uint64_t)throttle_id << SERIAL_BITS |
	       (serial % ((UINT64_C(1) << SERIAL_BITS) - 1) + 1);
}

bool
block_fill_is_throttled(const struct blocks_stage *stage, uint64_t fill_id,
			const struct request *request)
{
	return throttle_id_of_fill(fill_id) != 0 &&
	       throttle_id_of_fill(fill_id) != block_fill_throttle_id(stage, request);
}

/* A quarter of a second keeps a ceiling busy. More would only delay the user's other reads. */
bool
block_fill_user_has_room(const struct blocks_stage *stage, const struct request *request)
{
	const struct blocks_shared *shared = stage->shared;
	uint64_t per_second = user_rate_limit(stage, request),
		 buffers = shared->index->budget->limit;

	return per_second == CONFIG_UNLIMITED ||
	       (shared->throttled_bytes < buffers / 16 * 3 &&
		shared->throttled_by_user[throttle_id_of_uid(request) % THROTTLE_BUCKETS] <
			MIN(per_second / 4, buffers / 8));
}

void
count_throttled_bytes(const struct blocks_stage *stage, uint64_t fill_id, int64_t size)
{
	if (throttle_id_of_fill(fill_id) == 0)
		return;
	stage->shared->throttled_bytes += (uint64_t)size;
	stage->shared->throttled_by_user[throttle_id_of_fill(fill_id) % THROTTLE_BUCKETS] +=
		(uint64_t)size;
}
