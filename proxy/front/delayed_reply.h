/*
 * JUKEBOX replies that are held back, so that a throttled user's retries come no faster than they
 * can be served. Their calls have been freed. Only the worker's thread.
 */
#ifndef PROXY_FRONT_DELAYED_REPLY_H
#define PROXY_FRONT_DELAYED_REPLY_H

#include "proxy/front/front.h"
#include "proxy/front/rpc_peer.h"

/* Keeps a copy of the reply. Returns false if there is no room, and it must go now. */
bool delayed_reply_add(struct front *front, const struct rpc_peer *peer, const struct iovec *reply,
		       int64_t delay);

/* Sends them all now. */
void delayed_reply_flush_all(struct front *front);

#endif
