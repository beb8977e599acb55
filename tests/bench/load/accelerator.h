/*
 * A simulated accelerator, and the queue of samples in front of it. It takes a whole batch whenever
 * it is free and one is ready. The caller passes in the time. A late call loses no time as long as
 * the queue held a batch.
 */
#ifndef LOAD_ACCELERATOR_H
#define LOAD_ACCELERATOR_H

#include <stdbool.h>
#include <stdint.h>

struct accelerator {
	/* The creator sets these. */
	uint64_t batch; /* samples */
	uint64_t queue; /* batches */
	int64_t step;   /* the time that a batch takes */

	uint64_t samples; /* delivered so far */
	uint64_t batches; /* taken so far */
	int64_t first_step;
	int64_t free_at;
};

void accelerator_deliver(struct accelerator *accelerator, uint64_t samples, int64_t now);

/* Takes the batches that are due. Returns when the step under way ends, or NEVER if none is. */
int64_t accelerator_advance(struct accelerator *accelerator, int64_t now);

bool accelerator_has_room(const struct accelerator *accelerator);

/*
 * Returns the share of the time from its first step to `end` in which it worked. This is how MLPerf
 * Storage defines utilization.
 */
double accelerator_use(const struct accelerator *accelerator, int64_t end);

#endif
