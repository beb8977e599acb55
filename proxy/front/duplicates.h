/*
 * The duplicate request cache: a mutation that the client sends again, on any connection, is not
 * carried out again. Replies expire by a clock of the cache's own, which expiry.c advances. Any
 * thread.
 */
#ifndef PROXY_FRONT_DUPLICATES_H
#define PROXY_FRONT_DUPLICATES_H

#include <stdbool.h>
#include <sys/uio.h>

#include "nfs/buffer.h"
#include "nfs/rpc.h"

struct duplicates;

enum sighted {
	SIGHTED_NEVER,
	SIGHTED_PENDING,      /* it has no reply yet */
	SIGHTED_PENDING_HERE, /* and this connection will get one as it is */
	SIGHTED_ANSWERED,
};

struct cached_reply {
	struct iovec bytes;
	bool is_write;
	bool undelivered; /* its connection has closed, so it is kept for longer */
};

struct duplicates *duplicates_new(void);
void duplicates_free(struct duplicates *duplicates);

/* Covers the XID, the caller and all arguments, a WRITE's data too. Never 0. */
uint64_t duplicates_fingerprint(const struct rpc_header *header, const struct credential *caller,
				const struct buffer *record);

/*
 * Looks for a call that has come on a connection. With `enter`, one that was never seen becomes
 * pending, and duplicates_settle() must follow. For SIGHTED_ANSWERED the caller releases *reply,
 * whose lifetime starts again.
 */
enum sighted duplicates_look(struct duplicates *duplicates, uint64_t fingerprint,
			     uint64_t connection, bool enter, struct buffer **reply, int64_t now);

/* Whether the call is pending or has a reply. This does not extend its lifetime. */
bool duplicates_contains(struct duplicates *duplicates, uint64_t fingerprint);

/* Keeps a copy of the reply; with NULL, forgets the call. */
void duplicates_settle(struct duplicates *duplicates, uint64_t fingerprint,
		       const struct cached_reply *reply, int64_t now);

/* For a connection that has closed without writing the replies that it was given from `since` on.
 */
void duplicates_mark_undelivered(struct duplicates *duplicates, uint64_t connection, int64_t since);

/* Advances the cache's clock, which starts at 0, and forgets what expires. Returns the new time. */
int64_t duplicates_advance(struct duplicates *duplicates, int64_t span);

#endif
