/*
 * JUKEBOX replies that are held back, so that a throttled user's retries come no faster than they
 * can be served. Their calls have been freed. Only the worker's thread.
 */
#ifndef PROXY_FRONT_DEFERRALS_H
#define PROXY_FRONT_DEFERRALS_H

#include "proxy/front/front.h"
#include "proxy/front/origin.h"

/* Keeps a copy of the reply. Returns false if there is no room, and it must go now. */
bool deferrals_add(struct front *front, const struct origin *origin, const struct iovec *reply,
		   int64_t delay);

/* Sends them all now. */
void deferrals_flush(struct front *front);

#endif
