#include "proxy/front/dispatch.h"

#include "proxy/front/mount_server.h"
#include "proxy/front/nfs_server.h"
#include "proxy/lib/log.h"

#define SERVED_VERSION 3
#define MOUNT_PROCEDURES 6

bool
dispatch_is_trusted(const struct config *config, const union address *address)
{
	return address_is_loopback(address) &&
	       (address_port(address) < IPPORT_RESERVED || config->unprivileged_clients);
}

/* mount.nfs and showmount make these calls from any port. They act for nobody. */
static bool
needs_no_trust(const struct rpc_header *header)
{
	return header->procedure == 0 ||
	       (header->program == MOUNT_PROGRAM &&
		(header->procedure == MOUNT3_EXPORT || header->procedure == MOUNT3_DUMP));
}

/*
 * Linux sends NFSACL's NULL as it mounts, which names no export, so that always succeeds. It gives
 * up ACLs on one mount when a later call finds that the NAS has no such program.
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
