#include "accelerator.h"

#include "options.h"

static uint64_t
batches_ready(const struct accelerator *accelerator)
{
	return accelerator->samples / accelerator->batch - accelerator->batches;
}

int64_t
accelerator_advance(struct accelerator *accelerator, int64_t now)
{
	while (batches_ready(accelerator) > 0 && accelerator->free_at <= now) {
		if (accelerator->batches++ == 0)
			accelerator->first_step = accelerator->free_at;
		accelerator->free_at += accelerator->step;
	}
	return accelerator->free_at > now ? accelerator->free_at : NEVER;
}

void
accelerator_deliver(struct accelerator *accelerator, uint64_t samples, int64_t now)
{
	/* An idle accelerator cannot make up for lost time, so its next step starts now. */
	if (accelerator_advance(accelerator, now) == NEVER)
		accelerator->free_at = now;
	accelerator->samples += samples;
	accelerator_advance(accelerator, now);
}

bool
accelerator_has_room(const struct accelerator *accelerator)
{
	return batches_ready(accelerator) < accelerator->queue;
}

double
accelerator_use(const struct accelerator *accelerator, int64_t end)
{
	double worked = (double)accelerator->batches * (double)accelerator->step;

	return worked > 0 ? worked / (double)(end - accelerator->first_step) : 0;
}
