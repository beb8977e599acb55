/* Answers the copies of a mutation with the reply to the first. Worker's thread. */
#ifndef PROXY_FRONT_ECHOES_H
#define PROXY_FRONT_ECHOES_H

#include "proxy/front/front.h"
#include "proxy/front/origin.h"

/*
 * Returns true for a copy, which needs nothing more: it is answered now or once the first is.
 * For `enter`, see duplicates_look().
 */
bool echo_if_copy(struct front *front, const struct origin *origin, uint64_t fingerprint,
		  bool enter);

/* The first may be on another worker, so the copies look for its reply on the tick. */
void echoes_tick(struct front *front);

#endif
