/*
 * The duplicate request cache: a mutation that the client sends again, on any connection, is not
 * carried out again. Replies expire by a clock of the cache's own, which expiry.c advances. Any
 * thread.
 */
#ifndef PROXY_FRONT_DRC_H
#define PROXY_FRONT_DRC_H

#include <stdbool.h>
#include <sys/uio.h>

#include "nfs/buffer.h"
#include "nfs/rpc.h"
#include "proxy/writes/journal.h"

struct drc;
struct front;
struct rpc_peer;

enum drc_status {
	DRC_NEW,
	DRC_IN_PROGRESS,           /* it has no reply yet */
	DRC_IN_PROGRESS_SAME_CONN, /* and this connection will get one as it is */
	DRC_REPLIED,
};

struct drc_reply {
	struct iovec bytes;
	bool is_write;
	bool undelivered; /* its connection has closed, so it is kept for longer */
};

struct drc *drc_new(void);
void drc_free(struct drc *drc);

/* Covers the XID, the caller and all arguments, a WRITE's data too. Never 0. */
uint64_t drc_fingerprint(const struct rpc_header *header, const struct credential *caller,
			 const struct buffer *record);

/*
 * Looks for a call that has come on a connection. With `enter`, one that was never seen becomes
 * pending, and drc_complete() must follow. For DRC_REPLIED the caller releases *reply,
 * whose lifetime starts again.
 */
enum drc_status drc_lookup(struct drc *drc, uint64_t fingerprint, uint64_t conn_serial, bool insert,
			   struct buffer **reply, int64_t now);

/* Whether the call is pending or has a reply. This does not extend its lifetime. */
bool drc_contains(struct drc *drc, uint64_t fingerprint);

/* Keeps a copy of the reply; with NULL, forgets the call. */
void drc_complete(struct drc *drc, uint64_t fingerprint, const struct drc_reply *reply,
		  int64_t now);

/* For a connection that has closed without writing the replies that it was given from `since` on.
 */
void drc_mark_undelivered(struct drc *drc, uint64_t conn_serial, int64_t since);

/* Advances the cache's clock, which starts at 0, and forgets what expires. Returns the new time. */
int64_t drc_advance_clock(struct drc *drc, int64_t elapsed);

/* What a worker did between two of its ticks. */
struct worker_interval {
	int64_t start, end;
	bool paused; /* it is not reading some connection */
	uint64_t calls;
};

void drc_expire(struct drc *drc, struct journal *journal, struct worker_interval interval);

/*
 * Returns true for a copy, which needs nothing more: it is answered now or once the first is.
 * For `enter`, see drc_lookup().
 */
bool drc_handle_retransmission(struct front *front, const struct rpc_peer *peer,
			       uint64_t fingerprint, bool insert);

/* The first may be on another worker, so the copies look for its reply on the tick. */
void drc_poll_waiters(struct front *front);

#endif
