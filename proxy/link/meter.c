#include "proxy/link/meter.h"

#include <sys/param.h>

#include "proxy/lib/clock.h"

#define SMALL_PAYLOAD 16384

/* What a call costs besides its payload, in bytes. */
#define CALL_OVERHEAD 512

/* Samples this old count half. */
#define RATE_WINDOW (500 * MILLISECOND)

struct call_cost
meter_call_cost(const struct call *call)
{
	unsigned proc = call->proc->id;
	uint32_t payload = call_payload_size(call);
	struct call_cost cost = { IO_CLASS_SMALL, payload + CALL_OVERHEAD };

	if (proc == NFS3_COMMIT)
		cost.io_class = IO_CLASS_COMMIT;
	else if (proc_is_readdir(call->proc))
		cost.bytes = MIN(payload, SMALL_PAYLOAD) + CALL_OVERHEAD; /* most are far shorter */
	else if (payload > SMALL_PAYLOAD)
		cost.io_class = proc == NFS3_WRITE ? IO_CLASS_WRITE : IO_CLASS_READ;
	return cost;
}

void
meter_begin(struct meter *meter, struct call_cost cost, int64_t now)
{
	if (meter->outstanding == 0)
		meter->busy_since = now;
	meter->outstanding += cost.bytes;
}

void
meter_end(struct meter *meter, struct call_cost cost, int64_t begun_at, int64_t now)
{
	/*
	 * Bulk calls queue on the wire, so their rate is bytes over the time that the link was
	 * busy. Small calls overlap, and by that measure whichever link had the most of them would
	 * look fastest and draw the rest. Each of those counts with its own time.
	 */
	int64_t elapsed = now - (cost.io_class == IO_CLASS_SMALL ? begun_at : meter->busy_since);
	double decay =
		(double)RATE_WINDOW / (double)(RATE_WINDOW + MAX(now - meter->measured_at, 0));

	meter->bytes = meter->bytes * decay + cost.bytes;
	meter->seconds = meter->seconds * decay + clock_seconds(MAX(elapsed, MICROSECOND));
	meter->measured_at = now;
	meter_cancel(meter, cost, now);
}

void
meter_cancel(struct meter *meter, struct call_cost cost, int64_t now)
{
	meter->outstanding -= cost.bytes;
	meter->busy_since = now;
}

double
meter_rate(const struct meter *meter)
{
	return meter->seconds > 0 ? meter->bytes / meter->seconds : 0;
}
