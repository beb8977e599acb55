/* Checks the RPC header of a call and who sent it, and gives it to its program. Worker's thread. */
#ifndef PROXY_FRONT_DISPATCH_H
#define PROXY_FRONT_DISPATCH_H

#include "nfs/rpc.h"
#include "nfs/wire.h"
#include "proxy/front/front.h"
#include "proxy/front/sendq.h"
#include "proxy/lib/address.h"

enum dispatch_result {
	DISPATCH_DONE,
	DISPATCH_LATER, /* there is no room: offer the same record again */
	DISPATCH_NOT_RPC,
};

struct rpc_peer {
	struct client_conn *conn; /* NULL for a datagram */
	int udp_fd;
	union address address;
	bool trusted;
	uint32_t xid;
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

/* Serves the socket until the event is freed. The socket must outlive the front. */
struct event *dispatch_udp_socket(struct front *front, int fd);

/* For an origin that is kept beyond dispatch_call(). */
void rpc_peer_hold(const struct rpc_peer *peer);
void rpc_peer_release(const struct rpc_peer *peer);

void rpc_peer_send_reply(const struct rpc_peer *peer, const struct encoded_reply *encoded);

/* Answers with an RPC header alone: a refusal, or the success of a call without results. */
void rpc_peer_send_status(const struct rpc_peer *peer, struct rpc_status status);

#endif
