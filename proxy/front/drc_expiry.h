/*
 * Expires the duplicate request cache and the journal together, because XIDs wrap and an old reply
 * must not answer a new call. Their clock stands still while the daemon is not reading a
 * connection, since a retransmission may be waiting in it. Any thread.
 */
#ifndef PROXY_FRONT_DRC_EXPIRY_H
#define PROXY_FRONT_DRC_EXPIRY_H

#include <stdatomic.h>

#include "proxy/front/drc.h"
#include "proxy/writes/journal.h"

/* All zeros is the initial state. */
struct drc_expiry {
	_Atomic int64_t swept_at;
	_Atomic int64_t time_not_reading; /* since swept_at, summed over the workers */
	_Atomic uint64_t calls;           /* likewise */
};

/* What a worker did between two of its ticks. */
struct worker_interval {
	int64_t start, end;
	bool paused; /* it is not reading some connection */
	uint64_t calls;
};

void drc_expiry_tick(struct drc_expiry *expiry, struct drc *drc, struct journal *journal,
		     struct worker_interval interval);

#endif
