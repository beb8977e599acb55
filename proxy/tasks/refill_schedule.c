#include "proxy/tasks/refill_schedule.h"

#include <sys/param.h>

#include "proxy/lib/clock.h"

#define FIRST_DELAY (2 * SECOND)
#define DELAY_FACTOR 4
#define MAX_DELAY (60 * MINUTE)
#define MAX_IDLE_ATTEMPTS 3

bool
refill_schedule_is_due(const struct refill_schedule *schedule, uint64_t client_calls, int64_t now)
{
	int64_t delay = FIRST_DELAY;

	if (schedule->attempts == 0)
		return true;
	for (unsigned i = 1; i < schedule->attempts && delay < MAX_DELAY; i++)
		delay = MIN(delay * DELAY_FACTOR, MAX_DELAY);
	return now - schedule->ended_at >= delay && (schedule->idle_attempts < MAX_IDLE_ATTEMPTS ||
						     client_calls != schedule->client_calls);
}

void
refill_schedule_attempted(struct refill_schedule *schedule, uint64_t client_calls, int64_t now)
{
	if (client_calls != schedule->client_calls)
		schedule->idle_attempts = 0;
	schedule->attempts++;
	schedule->idle_attempts++;
	schedule->client_calls = client_calls;
	schedule->ended_at = now;
}

/* Success alone does not reset the schedule, as a full disk may evict the data again at once. */
void
refill_schedule_complete(struct refill_schedule *schedule, int64_t now)
{
	if (now - schedule->ended_at >= MAX_DELAY)
		*schedule = (struct refill_schedule){ 0 };
}
