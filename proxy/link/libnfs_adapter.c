#include "proxy/link/libnfs_adapter.h"

#include <arpa/inet.h>
#include <assert.h>
#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "nfs/record.h"
#include "proxy/lib/memory.h"

/* libnfs encodes a call, except a WRITE's data, into a buffer of this size. */
#define LIBNFS_BUFFER_SIZE 4096U

/* An upper bound on a call without its strings: header, credential, handles and attributes. */
#define MAX_FIXED_CALL_SIZE 1024U

/* nas_conn.c batches MNT with other calls, so MNT must never need queue_long_call(). */
static_assert(MNTPATHLEN + MAX_FIXED_CALL_SIZE <= LIBNFS_BUFFER_SIZE, "MNT must be a short call");

struct libnfs_adapter {
	struct rpc_context *rpc;
	struct AUTH *auth; /* owned by `rpc`; encodes `caller` */
	struct credential caller;
	bool failed; /* a write has failed, and libnfs has freed all its calls */

	struct buffer *long_call;
	size_t long_call_sent;
};

#ifdef HAVE_RPC_CANCEL_PDU
/* libnfs 6 exports this function, but no installed header declares it. */
void rpc_set_timeout(struct rpc_context *rpc, int timeout);
#endif

struct libnfs_adapter *
libnfs_adapter_new(int fd)
{
	struct libnfs_adapter *adapter = NEW(struct libnfs_adapter);

	adapter->rpc = must(rpc_init_context());
#ifdef HAVE_RPC_CANCEL_PDU
	/* libnfs 6 would free an unanswered call after a minute, and leave `pdu` dangling. */
	rpc_set_timeout(adapter->rpc, 0);
	/*
	 * In 6.0.2, rpc_cancel_pdu() searches the hash bucket of the last reply that libnfs read,
	 * instead of the call's own bucket. With a single bucket, the two are the same.
	 */
	if (rpc_set_hash_size(adapter->rpc, 1) != 0)
		must(NULL);
#endif
	rpc_set_fd(adapter->rpc, fd);
	rpc_service(adapter->rpc, POLLOUT);
	return adapter;
}

void
libnfs_adapter_free(struct libnfs_adapter *adapter)
{
	rpc_destroy_context(adapter->rpc);
	buffer_release(adapter->long_call);
	free(adapter);
}

bool
libnfs_adapter_busy(struct libnfs_adapter *adapter)
{
	return adapter->long_call != NULL || (rpc_which_events(adapter->rpc) & POLLOUT) != 0;
}

static void
set_caller(struct libnfs_adapter *adapter, const struct credential *caller)
{
	struct credential *cached = &adapter->caller;

	if (adapter->auth != NULL && credential_equal(cached, caller))
		return;
	*cached = *caller;
	adapter->auth =
		must(cached->anonymous
			     ? libnfs_authnone_create()
			     : libnfs_authunix_create(cached->machine, cached->uid, cached->gid,
						      cached->group_count, cached->groups));
	rpc_set_auth(adapter->rpc, adapter->auth);
}

static void
ignore_reply(struct rpc_context *rpc, int status, void *data, void *context)
{
	(void)rpc, (void)status, (void)data, (void)context;
}

#ifdef LIBNFS_API_V2
#define QUEUE(name, ...) rpc_##name##_task(rpc, __VA_ARGS__, NULL)
/* libnfs 6 requires a buffer for the data. It never sees the reply, so any pointer will do. */
#define QUEUE_READ(args) QUEUE(nfs3_read, ignore_reply, rpc, (args)->count, args)
#define QUEUE_GETACL(args) QUEUE(nfsacl3_getacl, ignore_reply, args)
#else
#define QUEUE(name, ...) (rpc_##name##_async(rpc, __VA_ARGS__, NULL) == 0 ? rpc : NULL)
#define QUEUE_READ(args) QUEUE(nfs3_read, ignore_reply, args)
#define QUEUE_GETACL(args) QUEUE(nfsacl_getacl, ignore_reply, args)
#endif

#define NFS_CASE(id, name)                                                                         \
	case id:                                                                                   \
		return QUEUE(nfs3_##name, ignore_reply, &args->name)

/* Returns the PDU under libnfs 6, another non-NULL pointer under 4 and 5, or NULL on failure. */
static void *
queue_libnfs_call(struct rpc_context *rpc, unsigned proc, union proc_args *args)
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
	case PROC_GETACL:
		return QUEUE_GETACL(&args->getacl);
	case PROC_MNT:
		return QUEUE(mount3_mnt, ignore_reply, args->mnt);
	case PROC_EXPORT:
		return QUEUE(mount3_export, ignore_reply);
	case PROC_GETPORT:
		return QUEUE(pmap2_getport, (int)args->getport.prog, (int)args->getport.vers,
			     (int)args->getport.prot, ignore_reply);
	default:
		assert(proc == NFS3_NULL);
		return QUEUE(nfs3_null, ignore_reply);
	}
}

/* Returns an upper bound on the size of the call's record, not counting a WRITE's data. */
static size_t
max_encoded_size(struct call *call)
{
	size_t size = MAX_FIXED_CALL_SIZE;
	const diropargs3 *where;

	for (unsigned i = 0; (where = call_name(call, i)) != NULL; i++)
		size += strlen(where->name);
	if (call->proc->id == NFS3_SYMLINK)
		size += strlen(call->args.symlink.symlink.symlink_data);
	if (call->proc->id == PROC_SETACL)
		size += call->args.setacl.lists.size;
	if (call->proc->id == PROC_MNT)
		size += strlen(call->args.mnt);
	if (call->proc->program == NLM_PROGRAM)
		size += MAX_FIXED_CALL_SIZE;
	return size;
}

/* Bypasses libnfs: encodes the call into `long_call`, which libnfs_adapter_flush() sends. */
static bool
queue_long_call(struct libnfs_adapter *adapter, const struct call *call, uint32_t xid, size_t size)
{
	struct buffer *record = must(buffer_new(size));

	record->size = call_encode(call, xid, false, (struct iovec){ record->data, size });
	if (record->size == 0) {
		buffer_release(record);
		return false;
	}
	adapter->long_call = record;
	adapter->long_call_sent = 0;
	return true;
}

bool
libnfs_adapter_queue(struct libnfs_adapter *adapter, const struct call *call, uint32_t xid,
		     struct libnfs_call *queued)
{
	union proc_args args = call->args; /* libnfs takes non-const pointers */
	size_t size = max_encoded_size((struct call *)call);

	*queued = (struct libnfs_call){ .xid = xid };
	/*
	 * libnfs may overrun its buffer instead of refusing a long call. It also cannot take
	 * SETACL's lists in wire form, and it lacks some NLM procedures.
	 */
	if (size > LIBNFS_BUFFER_SIZE || call->proc->id == PROC_SETACL ||
	    call->proc->program == NLM_PROGRAM)
		return queue_long_call(adapter, call, xid, size);
	set_caller(adapter, &call->caller);
	rpc_set_next_xid(adapter->rpc, xid);
	queued->pdu = queue_libnfs_call(adapter->rpc, call->proc->id, &args);
	return queued->pdu != NULL;
}

bool
libnfs_adapter_flush(struct libnfs_adapter *adapter)
{
	struct buffer *record = adapter->long_call;
	ssize_t sent;

	if (record == NULL) {
		adapter->failed |= rpc_service(adapter->rpc, POLLOUT) != 0;
		return !adapter->failed;
	}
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
libnfs_adapter_forget(struct libnfs_adapter *adapter, struct libnfs_call queued)
{
	if (queued.pdu != NULL && !adapter->failed)
		rpc_cancel_pdu(adapter->rpc, queued.pdu);
}

#else

/* libnfs 4 and 5 export this function, but no installed header declares it. */
int rpc_process_pdu(struct rpc_context *rpc, char *buf, int size);

/* From 5.0.3, which added rpc_set_hash_size(), rpc_process_pdu() expects no record mark. */
#ifdef HAVE_RPC_SET_HASH_SIZE
#define REPLY_START RECORD_MARK_SIZE
#else
#define REPLY_START 0
#endif

/* libnfs 4 and 5 cannot cancel a call, so feed them the shortest possible reply to it. */
void
libnfs_adapter_forget(struct libnfs_adapter *adapter, struct libnfs_call queued)
{
	uint32_t reply[] = {
		0, htonl(queued.xid),  htonl(REPLY), htonl(MSG_ACCEPTED), htonl(AUTH_NONE),
		0, htonl(PROC_UNAVAIL)
	};

	if (queued.pdu == NULL)
		return;
	record_mark((char *)reply, sizeof(reply) - RECORD_MARK_SIZE);
	rpc_process_pdu(adapter->rpc, (char *)reply + REPLY_START, sizeof(reply) - REPLY_START);
}

#endif
