/*
 * Measures a link's outstanding bytes and its throughput for one class of calls. The router
 * predicts from these when a new call would finish. A meter does no I/O, reads no clock and has no
 * lock of its own; link.c calls it under link->lock.
 */
#ifndef PROXY_LINK_METER_H
#define PROXY_LINK_METER_H

#include <stdint.h>

#include "nfs/call.h"

/* This many bytes are added to each call's payload for headers and fixed costs. */
#define METER_CALL_OVERHEAD 512

/* Each class has its own meter. READs and WRITEs of up to 16 KiB are IO_CLASS_SMALL. */
enum io_class {
	IO_CLASS_SMALL,
	IO_CLASS_READ,
	IO_CLASS_WRITE,
	IO_CLASS_COMMIT, /* its time depends on the NAS's disks, not on the link */
	IO_CLASS_COUNT,
};

/* The load that one call puts on a link. */
struct call_cost {
	enum io_class io_class;
	uint32_t bytes;
};

struct meter {
	uint64_t outstanding;
	int64_t busy_since; /* the start of the busy time not yet in `seconds` */
	int64_t measured_at;
	double bytes, seconds; /* sums that decay with age */
	int64_t steady_since;  /* when `steady_rate` was set, as the rate had moved far from it */
	double steady_rate;
	double idle_latency; /* the average seconds of the calls that began on an idle link */
};

struct call_cost meter_call_cost(const struct call *call);

/* Adds a sample to a moving average of latencies, which is 0 while it has none. */
double meter_average(double average, double sample);

void meter_begin(struct meter *meter, struct call_cost cost, int64_t now);

/* Ends a call that was answered, and adds it to the rate. */
void meter_end(struct meter *meter, struct call_cost cost, int64_t begun_at, int64_t now);

/* Ends a call that was not answered, without affecting the rate. */
void meter_cancel(struct meter *meter, struct call_cost cost, int64_t now);

/* Returns bytes per second, or 0 if nothing has been measured yet. */
double meter_rate(const struct meter *meter);

/* Returns the recent bytes per second, but unlike meter_rate() it counts idle time too. */
double meter_throughput(const struct meter *meter);

#endif
