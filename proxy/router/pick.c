#include "proxy/router/pick.h"

#include <sys/param.h>

#include "proxy/base/clock.h"

/* A rate this close to the best is the same rate and some noise. */
#define AS_GOOD 0.8

/* A link left idle for being slow gets a trial call, for at most one part in this of the time. */
#define TRIAL_SHARE 20
#define MIN_TRIAL_INTERVAL (250 * MILLISECOND)

static double
expected_rate(const struct candidate *candidate, double best, uint32_t bytes, int64_t now)
{
	int64_t idle = now - candidate->measured_at;

	if (candidate->rate == 0 || candidate->rate >= AS_GOOD * best)
		return best;
	if (candidate->outstanding == 0 && idle >= MIN_TRIAL_INTERVAL &&
	    clock_seconds(idle) >= TRIAL_SHARE * (bytes / candidate->rate))
		return best;
	return candidate->rate;
}

const struct candidate *
pick_link(enum config_routing routing, const struct candidate *candidates, const float *delays,
	  unsigned count, uint32_t bytes, unsigned turn, int64_t now)
{
	const struct candidate *winner = &candidates[turn % count];
	double best_rate = 1, soonest = 0;

	if (routing == ROUTING_ROUND_ROBIN)
		return winner;
	for (unsigned i = 0; i < count; i++)
		best_rate = MAX(best_rate, candidates[i].rate);
	for (unsigned i = 0; i < count; i++) {
		unsigned index = (turn % count + i) % count;
		const struct candidate *candidate = &candidates[index];
		double finish = (double)(candidate->outstanding + bytes) /
					expected_rate(candidate, best_rate, bytes, now) +
				(delays != NULL ? delays[index] : 0);

		if (i == 0 || finish < soonest) {
			winner = candidate;
			soonest = finish;
		}
	}
	return winner;
}
