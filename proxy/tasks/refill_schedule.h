/*
 * Decides when a pinned dataset is loaded again. The first attempt is at once. Later ones back off,
 * and stop while no client uses the export, so that a dataset that cannot be loaded never has an
 * idle host call the NAS in a loop. These are pure functions.
 */
#ifndef PROXY_TASKS_REFILL_SCHEDULE_H
#define PROXY_TASKS_REFILL_SCHEDULE_H

#include <stdbool.h>
#include <stdint.h>

/* A zeroed struct allows an attempt. */
struct refill_schedule {
	unsigned attempts;      /* since the dataset was last complete for an hour */
	unsigned idle_attempts; /* since a client's last call */
	uint64_t client_calls;  /* the export's count at the last attempt */
	int64_t ended_at;       /* of the last attempt */
};

bool refill_schedule_is_due(const struct refill_schedule *schedule, uint64_t client_calls,
			    int64_t now);

/* Records the end of an attempt, whatever its outcome. */
void refill_schedule_attempted(struct refill_schedule *schedule, uint64_t client_calls,
			       int64_t now);

/* Call this periodically while all of the dataset is cached. */
void refill_schedule_complete(struct refill_schedule *schedule, int64_t now);

#endif
