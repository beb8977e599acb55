/* A decoded call. One thread at a time. */
#ifndef NFS_CALL_H
#define NFS_CALL_H

#include <stdbool.h>
#include <sys/uio.h>

#include "nfs/buffer.h"
#include "nfs/credential.h"
#include "nfs/proc.h"

struct call {
	const struct proc *proc;
	union proc_args args;
	struct credential caller;

	/* What args points into, for a call that was decoded. */
	struct buffer *record;
	struct zdr_mem *strings;
};

/* Decodes call->args from `start` on, and keeps a hold of the record. False means garbage. */
bool call_decode(struct call *call, const struct proc *proc, struct buffer *record, size_t start);
void call_clear(struct call *call);

/*
 * Writes the call's record, with its mark, and returns the size written, or 0 on failure. The room
 * must be aligned and enough, as libnfs may write past its end. With `data_follows`, a WRITE's data
 * and its padding are left for the caller to send.
 */
size_t call_encode(const struct call *call, uint32_t xid, bool data_follows, struct iovec out);

/* The directory and name that a call is about; the second is RENAME's target. NULL if none. */
diropargs3 *call_name(struct call *call, unsigned index);

/* The second handle of RENAME and LINK, or NULL. */
nfs_fh3 *call_second_handle(struct call *call);

/* The first handle for index 0, and call_second_handle() for 1. */
nfs_fh3 *call_handle(struct call *call, unsigned index);

/* The most bytes of data or entries that the reply may carry, or NULL for a reply without. */
uint32_t *call_reply_limit(struct call *call);

/* An UNCHECKED CREATE that sets a size. */
bool call_may_truncate_by_name(const struct call *call);

/* The bytes of data or entries that the call sends or asks for. */
uint32_t call_payload_size(const struct call *call);

#endif
