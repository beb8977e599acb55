/* Where a call came from, and so where its reply goes. Only the worker's thread. */
#ifndef PROXY_FRONT_ORIGIN_H
#define PROXY_FRONT_ORIGIN_H

#include "nfs/rpc.h"
#include "nfs/wire.h"
#include "proxy/config/address.h"
#include "proxy/front/outbox.h"

struct origin {
	struct client *client; /* NULL for a datagram */
	int datagram_socket;
	union address from;
	bool trusted;
	uint32_t xid;
};

/* For an origin that is kept beyond dispatch_call(). */
void origin_hold(const struct origin *origin);
void origin_release(const struct origin *origin);

void origin_answer(const struct origin *origin, const struct answer *answer);

/* Answers with an RPC header alone: a refusal, or the success of a call without results. */
void origin_answer_status(const struct origin *origin, struct rpc_status status);

#endif
