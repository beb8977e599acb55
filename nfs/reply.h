/* A decoded reply. One thread at a time. */
#ifndef NFS_REPLY_H
#define NFS_REPLY_H

#include <stdbool.h>
#include <sys/uio.h>

#include "nfs/call.h"
#include "nfs/rpc.h"

/* An encoded reply without its data, entries or ACLs. READLINK's is the longest. */
#define REPLY_HEAD_MAX (WIRE_MAX_STRING + 512)

/* All zeros is a reply that holds nothing. */
struct reply {
	struct rpc_status rpc;
	union proc_results results;

	/* What results points into. */
	struct buffer *record;
	struct zdr_mem *strings;
};

/*
 * Where an NFS reply keeps what it says of objects; NULL where it has no such field. Index 0 is the
 * object of the call's first handle, and 1 that of its second. GETATTR's attributes, which are not
 * optional, are not among them: see reply_attributes().
 */
struct reply_parts {
	pre_op_attr *before[2];
	post_op_attr *after[2];
	nfs_fh3 *child; /* what LOOKUP found or a call made */
	post_op_attr *child_attributes;
};

/* Keeps a hold of the record. If it is no reply to this call, empties *reply and returns false. */
bool reply_decode(struct reply *reply, const struct call *call, struct buffer *record);
void reply_clear(struct reply *reply);

/* Leaves *from empty. */
void reply_move(struct reply *to, struct reply *from);

/* Makes it an NFS reply with this status and nothing else. */
void reply_set_status(struct reply *reply, nfsstat3 status);

/* Takes over a hold of what the results now point into. */
void reply_set_record(struct reply *reply, struct buffer *record);

/* The NFS status. An RPC error counts as NFS3ERR_SERVERFAULT. */
nfsstat3 reply_status(const struct reply *reply);

/* Whether the RPC layer says that it does not serve this call of NFSACL. */
bool reply_lacks_acls(const struct reply *reply, const struct proc *proc);

/* For figures and traces, where that is NFS3ERR_NOTSUPP and no fault. */
nfsstat3 reply_reported_status(const struct reply *reply, const struct proc *proc);

struct reply_parts reply_parts(struct reply *reply, const struct proc *proc);

/* The attributes of the object of the call's first handle, or NULL. */
fattr3 *reply_attributes(struct reply *reply, const struct proc *proc);
fattr3 *reply_optional_attributes(post_op_attr *optional);

/*
 * Encodes all but the data, entries or ACLs into head, aligned for words, and returns its size. The
 * rest of the record is *tail, which points into reply->record, and padding to a multiple of 4.
 */
size_t reply_encode(struct reply *reply, const struct proc *proc, uint32_t xid,
		    char head[REPLY_HEAD_MAX], struct iovec *tail);

#endif
