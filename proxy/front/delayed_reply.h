/*
 * Sends replies after a delay, when their calls have already been freed. A JUKEBOX is delayed so
 * that a throttled user retries no faster than the calls can be served, and the reply to UMNT until
 * the mount is no longer busy. Only the worker's thread may call these functions.
 */
#ifndef PROXY_FRONT_DELAYED_REPLY_H
#define PROXY_FRONT_DELAYED_REPLY_H

#include "proxy/front/dispatch.h"

/* Sends a copy of `reply` after `delay`. Returns false if the caller must send it now. */
bool delayed_reply_add(struct front *front, const struct rpc_peer *peer, const struct iovec *reply,
		       int64_t delay);

/* Sends all delayed replies now. */
void delayed_replies_flush(struct front *front);

#endif
