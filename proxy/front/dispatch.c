#include "proxy/front/dispatch.h"

#include "proxy/base/log.h"
#include "proxy/front/mount.h"
#include "proxy/front/nfs.h"

#define SERVED_VERSION 3
#define MOUNT_PROCEDURES 6

bool
dispatch_trusts(const struct config *config, const union address *peer)
{
	return address_is_loopback(peer) &&
	       (address_port(peer) < IPPORT_RESERVED || config->unprivileged_clients);
}

/* mount.nfs and showmount make these calls from any port. They act for nobody. */
static bool
is_public(const struct rpc_header *header)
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
is_about_files(const struct rpc_header *header)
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
check(const struct rpc_header *header, const struct origin *origin)
{
	bool nfs = is_about_files(header) && origin->client != NULL;

	if (header->status.verdict != VERDICT_RAN)
		return header->status;
	if (!nfs && header->program != MOUNT_PROGRAM)
		return (struct rpc_status){ .verdict = VERDICT_NO_PROGRAM };
	if (header->version != SERVED_VERSION)
		return (struct rpc_status){ VERDICT_NO_VERSION, SERVED_VERSION, SERVED_VERSION, 0 };
	if (header->procedure >= procedure_count(header->program))
		return (struct rpc_status){ .verdict = VERDICT_NO_PROCEDURE };
	if (!origin->trusted && !is_public(header)) {
		log_rarely("refusing a call from a source port above 1023; mount without "
			   "noresvport, or see unprivileged_clients in nfsplus.conf(5)");
		return (struct rpc_status){ .verdict = VERDICT_DENIED, .why = DENIED_TOO_WEAK };
	}
	return (struct rpc_status){ .verdict = VERDICT_RAN };
}

enum dispatched
dispatch_call(struct front *front, struct origin *origin, struct buffer *record)
{
	struct arrival arrival = { .front = front, .origin = origin, .record = record };
	struct rpc_status status;

	if (!rpc_call_recall(record, &front->memo))
		return DISPATCH_NO_CALL;
	arrival.header = front->memo.header;
	arrival.caller = &front->memo.caller;
	origin->xid = arrival.header.xid;
	status = check(&arrival.header, origin);
	if (status.verdict != VERDICT_RAN || arrival.header.procedure == 0)
		origin_answer_status(origin, status);
	else if (is_about_files(&arrival.header))
		return nfs_serve(&arrival);
	else
		mount_serve(&arrival);
	return DISPATCH_TAKEN;
}
