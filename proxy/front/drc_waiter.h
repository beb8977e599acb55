/* Answers the copies of a mutation with the reply to the first. Worker's thread. */
#ifndef PROXY_FRONT_DRC_WAITER_H
#define PROXY_FRONT_DRC_WAITER_H

#include "proxy/front/front.h"
#include "proxy/front/rpc_peer.h"

/*
 * Returns true for a copy, which needs nothing more: it is answered now or once the first is.
 * For `enter`, see drc_lookup().
 */
bool drc_handle_retransmission(struct front *front, const struct rpc_peer *peer,
			       uint64_t fingerprint, bool insert);

/* The first may be on another worker, so the copies look for its reply on the tick. */
void drc_poll_waiters(struct front *front);

#endif
