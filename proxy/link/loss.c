#include "proxy/link/loss.h"

#include <sys/param.h>

#define MIN_SEGMENTS 200

/* Congestion control causes losses of its own, but far fewer. */
#define FAULTY_SHARE 0.02
#define WORSE_THAN_OTHERS 4

void
loss_sample(struct loss *loss, uint64_t segments, uint64_t losses)
{
	if (segments - loss->segments < MIN_SEGMENTS)
		return;
	*loss = (struct loss){ .segments = segments,
			       .losses = losses,
			       .share = (double)(losses - loss->losses) /
					(double)(segments - loss->segments),
			       .last_share = loss->share };
}

bool
loss_is_fault(const struct loss *loss, double least)
{
	return MIN(loss->share, loss->last_share) >= MAX(FAULTY_SHARE, WORSE_THAN_OTHERS * least);
}
