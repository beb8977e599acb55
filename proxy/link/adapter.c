#include "proxy/link/adapter.h"

#include <arpa/inet.h>
#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "nfs/record.h"
#include "proxy/base/memory.h"

/* RENAME and SYMLINK have two strings. */
#define LONGEST_CALL (2 * WIRE_MAX_STRING + WIRE_MAX_HEADERS)

struct adapter {
	struct rpc_context *rpc;
	struct AUTH *auth; /* the context's, which stands for `caller` */
	struct credential caller;

	struct buffer *long_call;
	size_t long_call_sent;
};

#ifdef HAVE_RPC_CANCEL_PDU
/* Exported, though no installed header declares it. */
void rpc_set_timeout(struct rpc_context *rpc, int timeout);
#endif

struct adapter *
adapter_new(int fd)
{
	struct adapter *adapter = NEW(struct adapter);

	adapter->rpc = must(rpc_init_context());
	rpc_set_fd(adapter->rpc, fd);
#ifdef HAVE_RPC_CANCEL_PDU
	/* Version 6 would free a call after a minute, and leave its ticket dangling. */
	rpc_set_timeout(adapter->rpc, 0);
#endif
	rpc_service(adapter->rpc, POLLOUT);
	return adapter;
}

void
adapter_free(struct adapter *adapter)
{
	rpc_destroy_context(adapter->rpc);
	buffer_release(adapter->long_call);
	free(adapter);
}

bool
adapter_busy(struct adapter *adapter)
{
	return adapter->long_call != NULL || (rpc_which_events(adapter->rpc) & POLLOUT) != 0;
}

static void
set_caller(struct adapter *adapter, const struct credential *caller)
{
	struct credential *own = &adapter->caller;

	if (adapter->auth != NULL && credential_equal(own, caller))
		return;
	*own = *caller;
	adapter->auth =
		must(own->anonymous ? libnfs_authnone_create()
				    : libnfs_authunix_create(own->machine, own->uid, own->gid,
							     own->group_count, own->groups));
	rpc_set_auth(adapter->rpc, adapter->auth);
}

static void
ignore(struct rpc_context *rpc, int status, void *data, void *context)
{
	(void)rpc, (void)status, (void)data, (void)context;
}

#ifdef LIBNFS_API_V2
#define QUEUE(name, ...) rpc_##name##_task(rpc, __VA_ARGS__, NULL)
/* It insists on a place for the data, which it never gets to fill. */
#define QUEUE_READ(args) QUEUE(nfs3_read, ignore, rpc, (args)->count, args)
#else
#define QUEUE(name, ...) (rpc_##name##_async(rpc, __VA_ARGS__, NULL) == 0 ? rpc : NULL)
#define QUEUE_READ(args) QUEUE(nfs3_read, ignore, args)
#endif

#define NFS_CASE(id, name)                                                                         \
	case id:                                                                                   \
		return QUEUE(nfs3_##name, ignore, &args->name)

/* Returns NULL on failure. */
static void *
queue(struct rpc_context *rpc, unsigned proc, union proc_args *args)
{
	switch (proc) {
		NFS_CASE(NFS3_GETATTR, getattr);
		NFS_CASE(NFS3_SETATTR, setattr);
		NFS_CASE(NFS3_LOOKUP, lookup);
		NFS_CASE(NFS3_ACCESS, access);
		NFS_CASE(NFS3_READLINK, readlink);
		NFS_CASE(NFS3_WRITE, write);
		NFS_CASE(NFS3_CREATE, create);
		NFS_CASE(NFS3_MKDIR, mkdir);
		NFS_CASE(NFS3_SYMLINK, symlink);
		NFS_CASE(NFS3_MKNOD, mknod);
		NFS_CASE(NFS3_REMOVE, remove);
		NFS_CASE(NFS3_RMDIR, rmdir);
		NFS_CASE(NFS3_RENAME, rename);
		NFS_CASE(NFS3_LINK, link);
		NFS_CASE(NFS3_READDIR, readdir);
		NFS_CASE(NFS3_READDIRPLUS, readdirplus);
		NFS_CASE(NFS3_FSSTAT, fsstat);
		NFS_CASE(NFS3_FSINFO, fsinfo);
		NFS_CASE(NFS3_PATHCONF, pathconf);
		NFS_CASE(NFS3_COMMIT, commit);
	case NFS3_READ:
		return QUEUE_READ(&args->read);
	case PROC_MNT:
		return QUEUE(mount3_mnt, ignore, args->mnt);
	case PROC_GETPORT:
		return QUEUE(pmap2_getport, (int)args->getport.prog, (int)args->getport.vers,
			     (int)args->getport.prot, ignore);
	default:
		assert(proc == NFS3_NULL);
		return QUEUE(nfs3_null, ignore);
	}
}

/*
 * libnfs queues no call but WRITE of more than 4096 bytes, which a SYMLINK can be. Such a call is
 * encoded by libnfs into a buffer of ours.
 */
static bool
queue_long_call(struct adapter *adapter, const struct proc *proc, union proc_args *args,
		uint32_t xid)
{
	struct buffer *record = must(buffer_new(LONGEST_CALL));
	struct rpc_msg header = { .xid = xid, .direction = CALL };
	ZDR zdr;

	header.body.cbody = (struct call_body){ .rpcvers = RPC_MSG_VERSION,
						.prog = proc->program,
						.vers = proc->version,
						.proc = proc->number,
						.cred = adapter->auth->ah_cred,
						.verf = adapter->auth->ah_verf };
	zdrmem_create(&zdr, record->data + RECORD_MARK_SIZE, LONGEST_CALL - RECORD_MARK_SIZE,
		      ZDR_ENCODE);
	if (!zdr_callmsg(adapter->rpc, &zdr, &header) || !proc->args_codec(&zdr, args)) {
		buffer_release(record);
		return false;
	}
	record_mark(record->data, zdr_getpos(&zdr));
	record->size = RECORD_MARK_SIZE + zdr_getpos(&zdr);
	adapter->long_call = record;
	adapter->long_call_sent = 0;
	return true;
}

bool
adapter_queue(struct adapter *adapter, const struct call *call, uint32_t xid,
	      struct adapter_ticket *ticket)
{
	union proc_args args = call->args; /* libnfs knows no const */

	set_caller(adapter, &call->caller);
	rpc_set_next_xid(adapter->rpc, xid);
	*ticket = (struct adapter_ticket){ xid, queue(adapter->rpc, call->proc->id, &args) };
	return ticket->pdu != NULL || queue_long_call(adapter, call->proc, &args, xid);
}

bool
adapter_flush(struct adapter *adapter)
{
	struct buffer *record = adapter->long_call;
	ssize_t sent;

	if (record == NULL)
		return rpc_service(adapter->rpc, POLLOUT) == 0;
	sent = send(rpc_get_fd(adapter->rpc), record->data + adapter->long_call_sent,
		    record->size - adapter->long_call_sent, MSG_NOSIGNAL);
	if (sent < 0)
		return errno == EAGAIN || errno == EINTR;
	adapter->long_call_sent += (size_t)sent;
	if (adapter->long_call_sent == record->size) {
		buffer_release(record);
		adapter->long_call = NULL;
	}
	return true;
}

#ifdef HAVE_RPC_CANCEL_PDU

void
adapter_retire(struct adapter *adapter, struct adapter_ticket ticket)
{
	if (ticket.pdu != NULL)
		rpc_cancel_pdu(adapter->rpc, ticket.pdu);
}

#else

/* Exported by libnfs 4 and 5, though no installed header declares it. */
int rpc_process_pdu(struct rpc_context *rpc, char *buf, int size);

/* These versions cannot cancel a call, so it gets the shortest reply that there is. */
void
adapter_retire(struct adapter *adapter, struct adapter_ticket ticket)
{
	uint32_t reply[] = {
		0, htonl(ticket.xid),  htonl(REPLY), htonl(MSG_ACCEPTED), htonl(AUTH_NONE),
		0, htonl(PROC_UNAVAIL)
	};

	if (ticket.pdu == NULL)
		return;
	record_mark((char *)reply, sizeof(reply) - RECORD_MARK_SIZE);
	rpc_process_pdu(adapter->rpc, (char *)reply, sizeof(reply));
}

#endif
