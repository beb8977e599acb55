/*
 * Translates calls and replies between the client's view of an export and the NAS's. It wraps and
 * unwraps handles, changes the fsid, keeps ".." inside the export, enforces `read_only`, and
 * applies our size limits. Any thread may call these functions.
 */
#ifndef PROXY_FRONT_TRANSLATE_H
#define PROXY_FRONT_TRANSLATE_H

#include "nfs/reply.h"
#include "proxy/export/export.h"

/*
 * The first handle must be unwrapped already. The second may point into `*scratch` afterwards.
 * Returns NFS3_OK, or the error for the reply.
 */
nfsstat3 translate_call(const struct export *export, struct call *call, struct handle *scratch);

/* The reply may point into `*scratch` until it has been encoded. */
void translate_reply(struct export *export, const struct call *call, struct reply *reply,
		     struct handle *scratch);

/*
 * Wraps a handle of the NAS. One that is too long for a tag needs a template, or the right to go
 * untagged. This returns NFS3ERR_JUKEBOX while either is being saved for `export`, and
 * NFS3ERR_SERVERFAULT if it can get neither.
 */
nfsstat3 translate_handle(struct export *export, const nfs_fh3 *nas, struct handle *ours);

#endif
