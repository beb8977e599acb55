/*
 * Checks the RPC header of a call and whether its sender is trusted, and passes the call to the NFS
 * or the MOUNT server. Calls arrive over TCP, and for MOUNT also over UDP. Only the worker's thread
 * may call these functions, except for dispatch_is_trusted().
 */
#ifndef PROXY_FRONT_DISPATCH_H
#define PROXY_FRONT_DISPATCH_H

#include "nfs/rpc.h"
#include "nfs/wire.h"
#include "proxy/front/front.h"
#include "proxy/front/sendq.h"
#include "proxy/lib/address.h"

enum dispatch_result {
	DISPATCH_DONE,
	DISPATCH_LATER, /* there is no memory; dispatch the same record again later */
	DISPATCH_NOT_RPC,
};

/* This says where a call came from, and so where its reply goes. */
struct rpc_peer {
	struct client_conn *conn; /* NULL for UDP */
	int udp_fd;
	union address address;
	bool trusted;
	uint32_t xid;
};

/* This is a call whose RPC header has been parsed and accepted. */
struct incoming_call {
	struct front *front;
	const struct rpc_peer *peer;
	struct buffer *record;
	struct rpc_header header;
	const struct credential *caller; /* valid until the next call is dispatched */
};

/* Sets peer->xid. The caller keeps its own reference to `record`. */
enum dispatch_result dispatch_call(struct front *front, struct rpc_peer *peer,
				   struct buffer *record);

/*
 * Returns true if credentials from `address` are believed. That needs loopback and, unless
 * unprivileged_clients is set, a reserved port.
 */
bool dispatch_is_trusted(const struct config *config, const union address *address);

/*
 * Serves MOUNT on a UDP socket, which mount.nfs uses when it finds us through rpcbind. Free the
 * event to stop. The socket must outlive `front`.
 */
struct event *dispatch_udp_socket(struct front *front, int fd);

/* A copy of a peer that is kept after dispatch_call() returns must be held. */
void rpc_peer_hold(const struct rpc_peer *peer);
void rpc_peer_release(const struct rpc_peer *peer);

void rpc_peer_send_reply(const struct rpc_peer *peer, const struct encoded_reply *encoded);

/* Sends a reply that is only an RPC header: an RPC error, or a success without results. */
void rpc_peer_send_status(const struct rpc_peer *peer, struct rpc_status status);

#endif
