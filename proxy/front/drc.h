/*
 * The duplicate request cache keeps a mutation from being executed twice when the client
 * retransmits it, on any connection. The retransmission gets the reply to the original, and waits
 * for it if need be.
 *
 * Replies expire, because XIDs wrap and an old reply must not answer a new call. They do so by the
 * cache's own clock, together with the journal's entries. That clock stands still while the daemon
 * is stopped or is not reading a connection, since a retransmission may be waiting in the socket.
 *
 * Any thread may call the functions that take a struct drc. Those that take a struct front are for
 * its worker's thread.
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
	DRC_IN_PROGRESS,           /* the original has no reply yet */
	DRC_IN_PROGRESS_SAME_CONN, /* likewise, but this connection will get that reply anyway */
	DRC_REPLIED,
};

struct drc_reply {
	struct iovec bytes;
	bool is_write;
	bool undelivered; /* the connection has closed, so the reply is kept longer */
};

struct drc *drc_new(void);
void drc_free(struct drc *drc);

/*
 * Hashes the XID, the procedure, the credential and all arguments, including a WRITE's data. The
 * result is never 0.
 */
uint64_t drc_fingerprint(const struct rpc_header *header, const struct credential *caller,
			 const struct buffer *record);

/*
 * Looks up a call that has arrived on the connection `conn_serial`. With `insert`, a new call is
 * recorded as in progress, and drc_complete() must follow. For DRC_REPLIED, the caller must release
 * `*reply`, and the entry's lifetime starts again.
 */
enum drc_status drc_lookup(struct drc *drc, uint64_t fingerprint, uint64_t conn_serial, bool insert,
			   struct buffer **reply, int64_t now);

/* Returns true if the call is in progress or has a reply, without extending its lifetime. */
bool drc_contains(struct drc *drc, uint64_t fingerprint);

/* Stores a copy of `reply` for a call in progress, or forgets the call if `reply` is NULL. */
void drc_complete(struct drc *drc, uint64_t fingerprint, const struct drc_reply *reply,
		  int64_t now);

/*
 * Keeps the replies that a connection got at or after `since` for longer, because it closed before
 * it had written them.
 */
void drc_mark_undelivered(struct drc *drc, uint64_t conn_serial, int64_t since);

/* Advances the cache's clock, which starts at 0, frees what expires, and returns the new time. */
int64_t drc_advance_clock(struct drc *drc, int64_t elapsed);

/* This describes what a worker did between two of its ticks. */
struct worker_interval {
	int64_t start, end;
	bool paused; /* some connection is not being read */
	uint64_t calls;
};

/*
 * Each worker calls this on every tick. Every few seconds, one of those calls advances the clock
 * and expires entries of the cache and of `journal`.
 */
void drc_expire(struct drc *drc, struct journal *journal, struct worker_interval interval);

/*
 * Returns true if the call is a retransmission. The caller then drops it, and it is answered now or
 * when the original is. See drc_lookup() for `insert`.
 */
bool drc_handle_retransmission(struct front *front, const struct rpc_peer *peer,
			       uint64_t fingerprint, bool insert);

/*
 * Answers the retransmissions whose originals have completed, and drops those of closed
 * connections. They are polled, because the original may be on another worker.
 */
void drc_poll_waiters(struct front *front);

#endif
