/*
 * Tells whether metadata that another host fetched from the NAS may still be cached here. That host
 * takes a mark before it asks the NAS, and passes the mark on with the reply. The history covers
 * the last few thousand entries of the stream, including those from before this host started. Any
 * thread may call these functions.
 */
#ifndef PROXY_INVALIDATION_CHANGE_HISTORY_H
#define PROXY_INVALIDATION_CHANGE_HISTORY_H

#include <stdbool.h>

#include "nfs/handle.h"

#define CHANGE_MARK_SIZE 32

struct change_history;

/* Says up to where a host had applied invalidations. Its bytes may be sent as they are. */
struct change_mark {
	unsigned char bytes[CHANGE_MARK_SIZE];
};

/* Returns false if no mark can be given now, because this host has not caught up. */
bool change_history_mark(struct change_history *history, struct change_mark *mark);

/*
 * Returns true if it is certain that no host has changed `object` since `mark`, as far as this host
 * can know yet, and that it is not being written. `ctime` is the one that came with the mark. Any
 * later change is delivered as usual. Read the time that is passed to the metadata cache before
 * this call, so that an invalidation that arrives in between counts as later.
 */
bool change_history_unchanged(struct change_history *history, const struct change_mark *mark,
			      const nfs_fh3 *object, nfstime3 ctime);

#endif
