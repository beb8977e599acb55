/* Checks the RPC header of a call and who sent it, and gives it to its program. Worker's thread. */
#ifndef PROXY_FRONT_DISPATCH_H
#define PROXY_FRONT_DISPATCH_H

#include "proxy/front/front.h"
#include "proxy/front/rpc_peer.h"

enum dispatch_result {
	DISPATCH_DONE,
	DISPATCH_LATER, /* there is no room: offer the same record again */
	DISPATCH_NOT_RPC,
};

/* A call whose header has been read. */
struct incoming_call {
	struct front *front;
	const struct rpc_peer *peer;
	struct buffer *record;
	struct rpc_header header;
	const struct credential *caller; /* until the next call */
};

/* Sets origin->xid. The caller keeps its own hold of the record. */
enum dispatch_result dispatch_call(struct front *front, struct rpc_peer *peer,
				   struct buffer *record);

/* Whether credentials from this address and port are believed. */
bool dispatch_is_trusted(const struct config *config, const union address *address);

#endif
