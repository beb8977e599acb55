/* Whether a link loses packets, from TCP's counts over all its connections. Pure. */
#ifndef PROXY_LINK_LOSS_H
#define PROXY_LINK_LOSS_H

#include <stdbool.h>
#include <stdint.h>

struct packet_loss {
	uint64_t segments, losses;    /* at the start of the current sample */
	double ratio, previous_ratio; /* lost in the two samples before it */
};

/* Takes the counts so far, once a second. A sample ends when it has enough packets to judge by. */
void health_sample_loss(struct packet_loss *loss, uint64_t segments, uint64_t losses);

/* `least` is the lowest share among the other links: what all lose is congestion, and no fault. */
bool health_is_lossy(const struct packet_loss *loss, double best_peer_ratio);

#endif
