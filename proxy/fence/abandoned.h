/*
 * Tracks the copies of mutations that a worker has abandoned on connections that are still open.
 *
 * Each such copy has a fence (see fences.h). The copy's own reply is the best evidence for ending
 * that fence, so the connection is kept open for it. This module handles such late replies, and
 * resets the connection once waiting is useless or dangerous.
 *
 * Each worker has its own list for each export, and only that worker's thread may use it.
 */
#ifndef PROXY_FENCE_ABANDONED_H
#define PROXY_FENCE_ABANDONED_H

#include "proxy/fence/fences.h"
#include "proxy/link/nas_conn.h"

/*
 * The replay stage and the router share this state about all copies of one mutation. The replay
 * stage owns it, and must keep it until `open_count` is 0.
 */
struct mutation_copies {
	struct fence_subject subject;

	/* This is what the call's first name led to beforehand. It is empty if that is unknown. */
	const struct handle *source_handle;

	unsigned abandoned_count;   /* copies abandoned so far */
	unsigned open_count;        /* abandoned copies whose replies may still arrive */
	uint32_t last_node;         /* node of the last abandoned copy, or NODE_ANY */
	bool node_stalled;          /* that copy's link was unresponsive */
	unsigned malformed_replies; /* replies that could not be decoded */

	/* These sum up the replies to abandoned copies. Replies to a WRITE are not counted. */
	unsigned late_replies;
	bool succeeded_late;
	struct handle late_handle;

	/* This is called after an open copy has ended and `open_count` has been decremented. */
	void (*on_copy_ended)(struct mutation_copies *copies);
};

struct abandoned_copy {
	TAILQ_ENTRY(abandoned_copy) entry;
	struct mutation_copies *mutation;
	struct rpc_task *task;
	struct nas_conn *conn;
	const struct link *link;
	struct fence *fence;
	struct call *call;       /* only `proc` is set, to decode the reply; NULL for a WRITE */
	int64_t responsive_time; /* total time for which `link` has answered probes promptly */
};

struct abandoned_copies {
	struct fences *fences;
	const struct linkset *links;
	TAILQ_HEAD(, abandoned_copy) list;
	int64_t scanned_at;
};

void abandoned_init(struct abandoned_copies *copies, struct fences *fences,
		    const struct linkset *links);

/*
 * Adds `copy` to the list and creates its fence, which takes over `record`. The caller must have
 * set the copy's `mutation`, `task`, `conn` and `link`.
 */
void abandoned_add(struct abandoned_copies *copies, struct abandoned_copy *copy,
		   struct mutation_record *record, int64_t now);

/* Removes `copy` when its rpc_task has ended. Takes over `reply`, which may be NULL. */
void abandoned_end(struct abandoned_copies *copies, struct abandoned_copy *copy,
		   enum request_outcome outcome, struct reply *reply, int64_t now);

/* Returns an abandoned copy of `request` whose connection still takes calls, or NULL. */
const struct abandoned_copy *abandoned_find_on_live_conn(const struct abandoned_copies *copies,
							 const struct request *request);

/* Resets the connections on which a late reply is no longer worth waiting for. */
void abandoned_tick(struct abandoned_copies *copies, int64_t now);

/* Closes the connections of all abandoned copies. */
void abandoned_clear(struct abandoned_copies *copies);

#endif
