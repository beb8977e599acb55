/* Whether a link loses packets, from TCP's counts over all its connections. Pure. */
#ifndef PROXY_LINK_LOSS_H
#define PROXY_LINK_LOSS_H

#include <stdbool.h>
#include <stdint.h>

struct loss {
	uint64_t segments, losses; /* at the start of the current sample */
	double share, last_share;  /* lost in the two samples before it */
};

/* Takes the counts so far, once a second. A sample ends when it has enough packets to judge by. */
void loss_sample(struct loss *loss, uint64_t segments, uint64_t losses);

/* `least` is the lowest share among the other links: what all lose is congestion, and no fault. */
bool loss_is_fault(const struct loss *loss, double least);

#endif
