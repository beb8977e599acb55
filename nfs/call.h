/*
 * A decoded RPC call, and accessors for the arguments that several procedures share. One thread at
 * a time may use a call.
 */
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

	/* After call_decode(), `args` points into these two. */
	struct buffer *record;
	struct zdr_mem *strings;
};

/*
 * Decodes call->args from offset `start` of `record`, and takes a reference to `record`. Returns
 * false if the arguments are malformed. In both cases the caller must use call_clear().
 */
bool call_decode(struct call *call, const struct proc *proc, struct buffer *record, size_t start);
void call_clear(struct call *call);

/*
 * Encodes the call with its record mark into `out`. Returns the size written, or 0 on failure.
 * `out` must be word-aligned and large enough, because libnfs may write past its end. With
 * `data_follows`, the caller sends a WRITE's data and padding itself.
 */
size_t call_encode(const struct call *call, uint32_t xid, bool data_follows, struct iovec out);

/* Returns the call's directory and name, or NULL if it has none. Index 1 is RENAME's target. */
diropargs3 *call_name(struct call *call, unsigned index);

/* Returns the target directory of RENAME or LINK, and NULL for other procedures. */
nfs_fh3 *call_second_handle(struct call *call);

/* Returns the first handle for index 0, and call_second_handle() for index 1. */
nfs_fh3 *call_handle(struct call *call, unsigned index);

/* Points to the count that limits the reply to READ, READDIR or READDIRPLUS; else NULL. */
uint32_t *call_reply_limit(struct call *call);

/* Returns true for an UNCHECKED CREATE that sets a size, which truncates an existing file. */
bool call_may_truncate_by_name(const struct call *call);

/* Returns how many bytes of data or directory entries the call sends or asks for. */
uint32_t call_payload_size(const struct call *call);

#endif
