#include "proxy/blocks/brake.h"

#include <sys/param.h>

#include "proxy/limits/limits.h"

#define SERIAL_BITS 40
#define BRAKES ((1U << (63 - SERIAL_BITS)) - 1)

static uint64_t
allowance(const struct block_stage *stage, const struct request *request)
{
	return limits_allowance(stage->limits, &request->call.caller, BLOCK_SIZE);
}

static uint32_t
brake_of_uid(const struct request *request)
{
	return request->call.caller.uid % BRAKES + 1;
}

static uint32_t
brake_in(uint64_t ticket)
{
	return (uint32_t)(ticket >> SERIAL_BITS);
}

uint32_t
brake_of(const struct block_stage *stage, const struct request *request)
{
	return allowance(stage, request) != CONFIG_UNLIMITED ? brake_of_uid(request) : 0;
}

uint64_t
brake_mark(uint64_t serial, uint32_t brake)
{
	return (uint64_t)brake << SERIAL_BITS | (serial % ((UINT64_C(1) << SERIAL_BITS) - 1) + 1);
}

bool
brake_hinders(const struct block_stage *stage, uint64_t ticket, const struct request *request)
{
	return brake_in(ticket) != 0 && brake_in(ticket) != brake_of(stage, request);
}

/* A quarter of a second keeps a ceiling busy. More would only delay the user's other reads. */
bool
brake_has_room(const struct block_stage *stage, const struct request *request)
{
	const struct block_parts *parts = stage->parts;
	uint64_t per_second = allowance(stage, request), buffers = parts->index->budget->limit;

	return per_second == CONFIG_UNLIMITED ||
	       (parts->braked < buffers / 16 * 3 &&
		parts->braked_by[brake_of_uid(request) % BRAKE_SLOTS] <
			MIN(per_second / 4, buffers / 8));
}

void
brake_count(const struct block_stage *stage, uint64_t ticket, int64_t size)
{
	if (brake_in(ticket) == 0)
		return;
	stage->parts->braked += (uint64_t)size;
	stage->parts->braked_by[brake_in(ticket) % BRAKE_SLOTS] += (uint64_t)size;
}
