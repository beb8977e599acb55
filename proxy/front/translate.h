/*
 * Between the client's view of an export and the NAS's: handles, the fsid, the fence at the root,
 * `read_only`, and our own size limits. Any thread.
 */
#ifndef PROXY_FRONT_TRANSLATE_H
#define PROXY_FRONT_TRANSLATE_H

#include "nfs/reply.h"
#include "proxy/export/export.h"

/* For a call whose first handle is already the NAS's. Any status but NFS3_OK is its answer. */
nfsstat3 translate_call(const struct export *export, struct call *call);

/* The reply may point into *scratch until it has been encoded. */
void translate_reply(struct export *export, const struct call *call, struct reply *reply,
		     struct handle *scratch);

/*
 * Returns NFS3ERR_JUKEBOX while the export's right to untagged handles is being saved, and
 * NFS3ERR_SERVERFAULT if it cannot have it.
 */
nfsstat3 translate_handle(struct export *export, const nfs_fh3 *nas, struct handle *ours);

#endif
