/*
 * A decoded RPC reply, and accessors for the results that several procedures share. One thread at a
 * time may use a reply.
 */
#ifndef NFS_REPLY_H
#define NFS_REPLY_H

#include <stdbool.h>
#include <sys/uio.h>

#include "nfs/call.h"
#include "nfs/rpc.h"

/* This bounds an encoded reply without its data, entries or ACLs. READLINK's is the longest. */
#define REPLY_HEAD_MAX (WIRE_MAX_STRING + 512)

/* A zeroed reply is valid and holds no references. */
struct reply {
	struct rpc_status rpc;
	union proc_results results;

	/* `results` points into these two. */
	struct buffer *record;
	struct zdr_mem *strings;
};

/*
 * A reply_parts points at the attributes and the handle within a reply. A pointer is NULL if the
 * procedure has no such field. Index 0 is for the call's first handle, and index 1 for its second.
 * GETATTR's attributes are not optional and so are not here; use reply_attributes() for them.
 */
struct reply_parts {
	pre_op_attr *before[2];
	post_op_attr *after[2];
	nfs_fh3 *child; /* the object that was looked up or created */
	post_op_attr *child_attributes;
};

/*
 * Decodes `record` and takes a reference to it. If the record is not a valid reply to `call`,
 * clears `reply` and returns false.
 */
bool reply_decode(struct reply *reply, const struct call *call, struct buffer *record);
void reply_clear(struct reply *reply);

/* Clears `to`, moves `from` into it, and leaves `from` zeroed. */
void reply_move(struct reply *to, struct reply *from);

/* Replaces `reply` with an NFS reply that has only this status. */
void reply_set_status(struct reply *reply, nfsstat3 status);

/*
 * Replaces `reply` with a successful READ reply. `attributes` may be NULL. `data` lies in `buffer`,
 * and the reply takes over the caller's reference to that.
 */
void reply_set_read(struct reply *reply, const fattr3 *attributes, struct buffer *buffer,
		    char *data, uint32_t count, bool eof);

/* Replaces reply->record, and takes over the caller's reference to the new one. */
void reply_set_record(struct reply *reply, struct buffer *record);

/* Returns the NFS status. An RPC error counts as NFS3ERR_SERVERFAULT. */
nfsstat3 reply_status(const struct reply *reply);

/* Returns true if `proc` is of NFSACL and the server's RPC layer says that it does not serve it. */
bool reply_lacks_acls(const struct reply *reply, const struct proc *proc);

/* Returns the status for stats and traces, where a lack of NFSACL is NFS3ERR_NOTSUPP. */
nfsstat3 reply_reported_status(const struct reply *reply, const struct proc *proc);

struct reply_parts reply_parts(struct reply *reply, const struct proc *proc);

/* Returns the attributes that the reply has for the call's first handle, or NULL. */
fattr3 *reply_attributes(struct reply *reply, const struct proc *proc);

/* Returns NULL if `optional` is NULL or has no attributes. */
fattr3 *reply_optional_attributes(post_op_attr *optional);

/*
 * Encodes all but the data, entries or ACLs into `head`, which must be word-aligned, and returns
 * that size. The caller sends *tail next, which points into reply->record, and pads it to a
 * multiple of 4 bytes.
 */
size_t reply_encode(struct reply *reply, const struct proc *proc, uint32_t xid,
		    char head[REPLY_HEAD_MAX], struct iovec *tail);

#endif
