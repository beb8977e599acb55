#include "proxy/front/rpc_peer.h"

#include "proxy/front/client_conn.h"

void
rpc_peer_hold(const struct rpc_peer *peer)
{
	if (peer->conn != NULL)
		client_conn_hold(peer->conn);
}

void
rpc_peer_release(const struct rpc_peer *peer)
{
	if (peer->conn != NULL)
		client_conn_release(peer->conn);
}

void
rpc_peer_send_reply(const struct rpc_peer *peer, const struct encoded_reply *encoded)
{
	struct iovec iov[] = { encoded->head, encoded->tail };
	union address to = peer->address;

	if (peer->conn != NULL) {
		client_conn_send_reply(peer->conn, encoded);
		return;
	}
	/* A datagram that is lost is asked for again. */
	sendmsg(peer->udp_fd,
		&(struct msghdr){ .msg_name = &to,
				  .msg_namelen = address_size(&to),
				  .msg_iov = iov,
				  .msg_iovlen = 2 },
		0);
}

void
rpc_peer_send_status(const struct rpc_peer *peer, struct rpc_status status)
{
	_Alignas(uint32_t) char head[RPC_REPLY_HEADER_MAX];
	struct encoded_reply encoded = { .head = { head,
						   rpc_reply_format(head, peer->xid, status) } };

	rpc_peer_send_reply(peer, &encoded);
}
