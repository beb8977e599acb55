/*
 * The copies of mutations that one worker has abandoned on connections that are still open. Each
 * has a fence, which its own reply ends best. This decides for how long that reply is waited for.
 * Its worker's thread.
 */
#ifndef PROXY_FENCE_ABANDONED_H
#define PROXY_FENCE_ABANDONED_H

#include "proxy/fence/fences.h"
#include "proxy/link/nas_conn.h"

/* What the replay stage and the router share of one mutation. It must outlast its open copies. */
struct mutation_copies {
	struct fence_subject subject;
	const struct handle
		*source_handle;   /* what its first name led to beforehand; empty if not known */
	unsigned abandoned_count; /* so far */
	unsigned open_count;      /* of those, whose replies may yet come */
	uint32_t last_node;       /* that the last was sent to; NODE_ANY before the first */
	bool node_stalled;        /* the last was abandoned for the silence of its link */

	/* Of the replies that those have had, but for a WRITE's. */
	unsigned late_replies;
	bool succeeded_late;
	struct handle late_handle;

	/* One of the open copies has ended, and is no longer counted. */
	void (*on_copy_ended)(struct mutation_copies *copies);
};

struct abandoned_copy {
	TAILQ_ENTRY(abandoned_copy) entry;
	struct mutation_copies *mutation;
	struct rpc_task *task;
	struct nas_conn *conn;
	const struct link *link;
	struct fence *fence;
	struct call *call;       /* only its procedure, to decode the reply by; NULL for a WRITE */
	int64_t responsive_time; /* for which its link has answered probes promptly, in all */
};

struct abandoned_copies {
	struct fences *fences;
	const struct linkset *links;
	TAILQ_HEAD(, abandoned_copy) list;
	int64_t scanned_at;
};

void abandoned_init(struct abandoned_copies *copies, struct fences *fences,
		    const struct linkset *links);

/* Raises the fence. The copy's mutation, exchange, channel and link must be set. */
void abandoned_add(struct abandoned_copies *copies, struct abandoned_copy *copy,
		   struct mutation_record *record, int64_t now);

/* Its exchange is done. Takes over the reply, which may be NULL. */
void abandoned_end(struct abandoned_copies *copies, struct abandoned_copy *copy,
		   enum request_outcome outcome, struct reply *reply, int64_t now);

/* Returns an earlier copy of the request on a connection that is still in use, or NULL. */
const struct abandoned_copy *abandoned_find_on_live_conn(const struct abandoned_copies *copies,
							 const struct request *request);

/* Resets the connections that are no longer worth waiting on. */
void abandoned_tick(struct abandoned_copies *copies, int64_t now);

/* Resets them all. */
void abandoned_clear(struct abandoned_copies *copies);

#endif
