/* Where a call came from, and so where its reply goes. Only the worker's thread. */
#ifndef PROXY_FRONT_RPC_PEER_H
#define PROXY_FRONT_RPC_PEER_H

#include "nfs/rpc.h"
#include "nfs/wire.h"
#include "proxy/front/sendq.h"
#include "proxy/lib/address.h"

struct rpc_peer {
	struct client_conn *conn; /* NULL for a datagram */
	int udp_fd;
	union address address;
	bool trusted;
	uint32_t xid;
};

/* For an origin that is kept beyond dispatch_call(). */
void rpc_peer_hold(const struct rpc_peer *peer);
void rpc_peer_release(const struct rpc_peer *peer);

void rpc_peer_send_reply(const struct rpc_peer *peer, const struct encoded_reply *encoded);

/* Answers with an RPC header alone: a refusal, or the success of a call without results. */
void rpc_peer_send_status(const struct rpc_peer *peer, struct rpc_status status);

#endif
