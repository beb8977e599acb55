#include "proxy/link/meter.h"

#include <sys/param.h>

#include "proxy/lib/clock.h"

#define SMALL_PAYLOAD 16384

/* After a gap of this length, the earlier samples have half their weight. */
#define RATE_WINDOW (500 * MILLISECOND)

/* A latency is an average over about this many calls. */
#define LATENCY_SAMPLES 4

/* A rate is steady while it stays within this factor. */
#define STEADY_FACTOR 3

struct call_cost
meter_call_cost(const struct call *call)
{
	unsigned proc = call->proc->id;
	uint32_t payload = call_payload_size(call);
	struct call_cost cost = { IO_CLASS_SMALL, payload + METER_CALL_OVERHEAD };

	if (proc == NFS3_COMMIT)
		cost.io_class = IO_CLASS_COMMIT;
	else if (proc_is_readdir(call->proc))
		/* Most listings are far shorter than the size requested. */
		cost.bytes = MIN(payload, SMALL_PAYLOAD) + METER_CALL_OVERHEAD;
	else if (payload > SMALL_PAYLOAD)
		cost.io_class = proc == NFS3_WRITE ? IO_CLASS_WRITE : IO_CLASS_READ;
	return cost;
}

double
meter_average(double average, double sample)
{
	return average > 0 ? average + (sample - average) / LATENCY_SAMPLES : sample;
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
	 * Bulk calls queue on the wire, so their rate is bytes divided by the time that the link
	 * was busy. Small calls overlap. By that measure, the link with the most small calls would
	 * look fastest and attract the rest, so each small call counts with its own latency.
	 */
	int64_t elapsed = now - (cost.io_class == IO_CLASS_SMALL ? begun_at : meter->busy_since);
	double decay =
		(double)RATE_WINDOW / (double)(RATE_WINDOW + MAX(now - meter->measured_at, 0));

	if (begun_at == meter->busy_since)
		meter->idle_latency = meter_average(meter->idle_latency, clock_seconds(elapsed));
	meter->bytes = meter->bytes * decay + cost.bytes;
	meter->seconds = meter->seconds * decay + clock_seconds(MAX(elapsed, MICROSECOND));
	meter->measured_at = now;
	if (meter_rate(meter) > STEADY_FACTOR * meter->steady_rate ||
	    meter_rate(meter) < meter->steady_rate / STEADY_FACTOR) {
		meter->steady_rate = meter_rate(meter);
		meter->steady_since = now;
	}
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

double
meter_throughput(const struct meter *meter)
{
	return meter->bytes / clock_seconds(RATE_WINDOW);
}
