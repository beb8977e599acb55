/* How much work a link has outstanding in one lane, and how fast it gets through it. Pure. */
#ifndef PROXY_LINK_METER_H
#define PROXY_LINK_METER_H

#include <stdint.h>

#include "nfs/call.h"

/* Each lane is measured apart, and small calls have connections apart from bulk data. */
enum io_class {
	IO_CLASS_SMALL,
	IO_CLASS_READ,
	IO_CLASS_WRITE,
	IO_CLASS_COMMIT, /* takes as long as the NAS's disks do, which says nothing of the link */
	IO_CLASS_COUNT,
};

/* What a call asks of a link. */
struct call_cost {
	enum io_class io_class;
	uint32_t bytes;
};

struct meter {
	uint64_t outstanding;
	int64_t busy_since; /* the start of the time not yet counted */
	int64_t measured_at;
	double bytes, seconds; /* both fade */
};

struct call_cost meter_call_cost(const struct call *call);

void meter_begin(struct meter *meter, struct call_cost cost, int64_t now);

/* For a call that was answered. */
void meter_end(struct meter *meter, struct call_cost cost, int64_t begun_at, int64_t now);

/* For one that was not. */
void meter_cancel(struct meter *meter, struct call_cost cost, int64_t now);

/* Bytes a second, or 0 if not measured yet. */
double meter_rate(const struct meter *meter);

#endif
