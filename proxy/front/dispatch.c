#include "proxy/front/dispatch.h"

#include "proxy/front/client_conn.h"
#include "proxy/front/mount_server.h"
#include "proxy/front/nfs_server.h"
#include "proxy/lib/log.h"
#include "proxy/lib/memory.h"

#define SERVED_VERSION 3
#define MOUNT_PROCEDURES 6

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
	/* Errors are ignored, because the client retransmits if a datagram is lost. */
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

bool
dispatch_is_trusted(const struct config *config, const union address *address)
{
	return address_is_loopback(address) &&
	       (address_port(address) < IPPORT_RESERVED || config->unprivileged_clients);
}

/* mount.nfs and showmount send these calls from any port, and they need no credential. */
static bool
needs_no_trust(const struct rpc_header *header)
{
	return header->procedure == 0 ||
	       (header->program == MOUNT_PROGRAM &&
		(header->procedure == MOUNT3_EXPORT || header->procedure == MOUNT3_DUMP));
}

/*
 * Linux sends NFSACL's NULL call when it mounts. That call names no export, so it always succeeds.
 * If a later call finds that the NAS has no NFSACL program, Linux disables ACLs on that mount.
 */
static bool
is_nfs_or_acl(const struct rpc_header *header)
{
	return header->program == NFS_PROGRAM || header->program == NFSACL_PROGRAM;
}

static uint32_t
procedure_count(uint32_t program)
{
	if (program == NFS_PROGRAM)
		return PROC_NFS_COUNT;
	return program == NFSACL_PROGRAM ? ACL_PROCEDURES : MOUNT_PROCEDURES;
}

static struct rpc_status
check_header(const struct rpc_header *header, const struct rpc_peer *peer)
{
	bool nfs = is_nfs_or_acl(header) && peer->conn != NULL;

	if (header->status.result != RPC_RESULT_SUCCESS)
		return header->status;
	if (!nfs && header->program != MOUNT_PROGRAM)
		return (struct rpc_status){ .result = RPC_RESULT_PROG_UNAVAIL };
	if (header->version != SERVED_VERSION)
		return (struct rpc_status){ RPC_RESULT_PROG_MISMATCH, SERVED_VERSION,
					    SERVED_VERSION, 0 };
	if (header->procedure >= procedure_count(header->program))
		return (struct rpc_status){ .result = RPC_RESULT_PROC_UNAVAIL };
	if (!peer->trusted && !needs_no_trust(header)) {
		log_ratelimited("refusing a call from a source port above 1023; mount without "
				"noresvport, or see unprivileged_clients in nfsplus.conf(5)");
		return (struct rpc_status){ .result = RPC_RESULT_AUTH_ERROR,
					    .auth_stat = RPC_AUTH_TOOWEAK };
	}
	return (struct rpc_status){ .result = RPC_RESULT_SUCCESS };
}

enum dispatch_result
dispatch_call(struct front *front, struct rpc_peer *peer, struct buffer *record)
{
	struct incoming_call incoming = { .front = front, .peer = peer, .record = record };
	struct rpc_status status;

	if (!rpc_call_parse_cached(record, &front->last_header))
		return DISPATCH_NOT_RPC;
	incoming.header = front->last_header.header;
	incoming.caller = &front->last_header.caller;
	peer->xid = incoming.header.xid;
	status = check_header(&incoming.header, peer);
	if (status.result != RPC_RESULT_SUCCESS || incoming.header.procedure == 0)
		rpc_peer_send_status(peer, status);
	else if (is_nfs_or_acl(&incoming.header))
		return nfs_server_dispatch(&incoming);
	else
		mount_server_dispatch(&incoming);
	return DISPATCH_DONE;
}

static void
on_udp_readable(evutil_socket_t fd, short what, void *argument)
{
	struct front *front = argument;
	struct rpc_peer peer = { .udp_fd = fd };
	struct buffer *record = must(buffer_new(WIRE_MAX_HEADERS));
	socklen_t address_len = sizeof(peer.address);
	ssize_t size = recvfrom(fd, record->data, record->size, 0, &peer.address.any, &address_len);

	(void)what;
	if (size > 0 && !front->draining) {
		record->size = (uint32_t)size;
		peer.trusted = dispatch_is_trusted(front->shared.active->config, &peer.address);
		dispatch_call(front, &peer, record);
	}
	buffer_release(record);
}

struct event *
dispatch_udp_socket(struct front *front, int fd)
{
	struct event *event =
		must(event_new(front->base, fd, EV_READ | EV_PERSIST, on_udp_readable, front));

	event_add(event, NULL);
	return event;
}
