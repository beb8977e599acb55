#include "proxy/link/loss.h"

#include <sys/param.h>

#define LOSS_MIN_SEGMENTS 200

/* Congestion control causes losses of its own, but far fewer. */
#define LOSS_THRESHOLD 0.02
#define LOSS_PEER_FACTOR 4

void
health_sample_loss(struct packet_loss *loss, uint64_t segments, uint64_t losses)
{
	if (segments - loss->segments < LOSS_MIN_SEGMENTS)
		return;
	*loss = (struct packet_loss){ .segments = segments,
				      .losses = losses,
				      .ratio = (double)(losses - loss->losses) /
					       (double)(segments - loss->segments),
				      .previous_ratio = loss->ratio };
}

bool
health_is_lossy(const struct packet_loss *loss, double best_peer_ratio)
{
	return MIN(loss->ratio, loss->previous_ratio) >=
	       MAX(LOSS_THRESHOLD, LOSS_PEER_FACTOR * best_peer_ratio);
}
