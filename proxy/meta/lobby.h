/* Where one stage's requests wait for calls that others have in flight. Its worker's thread. */
#ifndef PROXY_META_LOBBY_H
#define PROXY_META_LOBBY_H

#include <event2/event.h>

#include "proxy/base/request.h"
#include "proxy/meta/flights.h"

struct lobby;

struct lobby *lobby_new(struct event_base *base, struct flights *flights);

/* Resumes those who wait, with OUTCOME_STOPPED set. */
void lobby_free(struct lobby *lobby);

/*
 * Returns true if the request now waits, and will be given to `resume` when the call with this key
 * has landed. Otherwise the caller leads that call, and must call flights_land().
 */
bool lobby_wait(struct lobby *lobby, uint64_t key, struct request *request,
		request_callback *resume, void *context);

#endif
