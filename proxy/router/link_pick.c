#include "proxy/router/link_pick.h"

#include <sys/param.h>

#include "proxy/lib/clock.h"

/* A rate this close to the best is the same rate and some noise. */
#define EQUAL_RATE_RATIO 0.8

/* A link left idle for being slow gets a trial call, for at most one part in this of the time. */
#define TRIAL_TIME_DIVISOR 20
#define MIN_TRIAL_INTERVAL (250 * MILLISECOND)

static double
expected_rate(const struct link_candidate *candidate, double best, uint32_t bytes, int64_t now)
{
	int64_t idle = now - candidate->measured_at;

	if (candidate->rate == 0 || candidate->rate >= EQUAL_RATE_RATIO * best)
		return best;
	if (candidate->outstanding == 0 && idle >= MIN_TRIAL_INTERVAL &&
	    clock_seconds(idle) >= TRIAL_TIME_DIVISOR * (bytes / candidate->rate))
		return best;
	return candidate->rate;
}

const struct link_candidate *
link_select_best(enum config_routing routing, const struct link_candidate *candidates,
		 const float *delays, unsigned count, uint32_t bytes, unsigned rotation,
		 int64_t now)
{
	const struct link_candidate *chosen = &candidates[rotation % count];
	double best_rate = 1, earliest = 0;

	if (routing == ROUTING_ROUND_ROBIN)
		return chosen;
	for (unsigned i = 0; i < count; i++)
		best_rate = MAX(best_rate, candidates[i].rate);
	for (unsigned i = 0; i < count; i++) {
		unsigned index = (rotation % count + i) % count;
		const struct link_candidate *candidate = &candidates[index];
		double finish = (double)(candidate->outstanding + bytes) /
					expected_rate(candidate, best_rate, bytes, now) +
				(delays != NULL ? delays[index] : 0);

		if (i == 0 || finish < earliest) {
			chosen = candidate;
			earliest = finish;
		}
	}
	return chosen;
}
