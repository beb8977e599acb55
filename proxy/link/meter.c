#include "proxy/link/meter.h"

#include <sys/param.h>

#include "proxy/base/clock.h"

#define SMALL_PAYLOAD 16384

/* What a call costs besides its payload, in bytes. */
#define CALL_OVERHEAD 512

/* Samples this old count half. */
#define MEMORY (500 * MILLISECOND)

struct load
load_of(const struct call *call)
{
	unsigned proc = call->proc->id;
	uint32_t payload = call_payload_size(call);
	struct load load = { LANE_SMALL, payload + CALL_OVERHEAD };

	if (proc == NFS3_COMMIT)
		load.lane = LANE_COMMIT;
	else if (proc_is_readdir(call->proc))
		load.bytes = MIN(payload, SMALL_PAYLOAD) + CALL_OVERHEAD; /* most are far shorter */
	else if (payload > SMALL_PAYLOAD)
		load.lane = proc == NFS3_WRITE ? LANE_WRITE : LANE_READ;
	return load;
}

void
meter_begin(struct meter *meter, struct load load, int64_t now)
{
	if (meter->outstanding == 0)
		meter->busy_since = now;
	meter->outstanding += load.bytes;
}

void
meter_end(struct meter *meter, struct load load, int64_t begun_at, int64_t now)
{
	/*
	 * Bulk calls queue on the wire, so their rate is bytes over the time that the link was
	 * busy. Small calls overlap, and by that measure whichever link had the most of them would
	 * look fastest and draw the rest. Each of those counts with its own time.
	 */
	int64_t took = now - (load.lane == LANE_SMALL ? begun_at : meter->busy_since);
	double kept = (double)MEMORY / (double)(MEMORY + MAX(now - meter->measured_at, 0));

	meter->bytes = meter->bytes * kept + load.bytes;
	meter->seconds = meter->seconds * kept + clock_seconds(MAX(took, MICROSECOND));
	meter->measured_at = now;
	meter_cancel(meter, load, now);
}

void
meter_cancel(struct meter *meter, struct load load, int64_t now)
{
	meter->outstanding -= load.bytes;
	meter->busy_since = now;
}

double
meter_rate(const struct meter *meter)
{
	return meter->seconds > 0 ? meter->bytes / meter->seconds : 0;
}
