/*
 * The uncommitted data of one export, and the one write verifier that the client sees for it.
 *
 * Data that a node has acknowledged as UNSTABLE is kept until that node has committed it. If the
 * node loses it or goes out of reach, we write it again ourselves. Our verifier changes, which has
 * the client write again (RFC 1813 section 3.3.7), only if data may be lost that we do not have.
 *
 * A *batch* is the data of one file on one node that one COMMIT will cover. This module decides
 * what is to be sent, and the commit stage of any worker sends it. Any thread.
 */
#ifndef PROXY_WRITES_UNSTABLE_H
#define PROXY_WRITES_UNSTABLE_H

#include "proxy/core/request.h"
#include "proxy/export/export.h"
#include "proxy/fence/write_state.h"
#include "proxy/writes/retained.h"

struct unstable;
struct unstable_file;

/* Takes up the last run's verifier and batches, if `state` has them. `index` is the export's. */
struct unstable *unstable_new(const struct export *export, size_t index, struct mem_budget *budget,
			      const struct write_state *state);

/* The records of batches that are still uncommitted are left for the next run. */
void unstable_free(struct unstable *unstable);

/* It goes up by one with each change. */
uint64_t unstable_verifier(const struct unstable *unstable);

/* A client's WRITE or truncation that is under way. No data is written again across its range. */
struct unstable_change {
	LIST_ENTRY(unstable_change) entry;
	struct unstable_file *file;
	struct byte_range range;
	struct unstable_record *record; /* or NULL; in reserve for a new batch */
};

/*
 * Returns false if the call must wait, for room or for older data of its range to become stable.
 * It may make a WRITE stable. unstable_end_change() must follow, and sets the reply's verifier.
 */
bool unstable_begin_change(struct unstable *unstable, struct unstable_change *change,
			   struct call *call, int64_t now);
void unstable_end_change(struct unstable *unstable, struct unstable_change *change,
			 struct request *request, int64_t now);

/* A client's COMMIT that waits for batches. */
struct unstable_waiter {
	LIST_ENTRY(unstable_waiter) entry;
	struct unstable_file *file;
	uint64_t last_batch;

	/* A node's error if there is one, else the latest attributes. It points to nothing. */
	struct reply reply;
	struct request_trace trace;
};

/* Returns false if the file has no uncommitted data. */
bool unstable_begin_commit(struct unstable *unstable, struct unstable_waiter *waiter,
			   const struct call *commit);

/* Returns true once the waiter has its reply, or with `give_up`. The waiter is then let go. */
bool unstable_end_commit(struct unstable *unstable, struct unstable_waiter *waiter, bool cancel);

/* A COMMIT of a batch, or a stable WRITE of an extent. */
struct unstable_job {
	struct request request;
	struct handle file;
	uint64_t batch;
	struct retained_extent *extent; /* of a WRITE */
};

/* What a worker has room for. It always has room for a COMMIT that a client waits for. */
struct unstable_job_mask {
	bool commit, rewrite;
};

/* Whether unstable_take_job() may have one. It takes no lock. */
bool unstable_has_jobs(const struct unstable *unstable);

/* Fills in a job that is all zeros, or returns false. unstable_end_job() must follow. */
bool unstable_take_job(struct unstable *unstable, struct unstable_job_mask allowed,
		       struct unstable_job *job);
void unstable_end_job(struct unstable *unstable, struct unstable_job *job, int64_t now);

/* Finds batches that are due for their age, or whose node is out of reach. */
void unstable_tick(struct unstable *unstable, int64_t now);

/* Has a node's batches committed now. Returns how many files it still holds data of. */
size_t unstable_flush_node(struct unstable *unstable, uint32_t node);

/* From now on, has every batch committed at once. */
void unstable_flush_all(struct unstable *unstable);

struct unstable_stats {
	uint64_t retained_bytes, rewritten_bytes, verifier_changes;
};

struct unstable_stats unstable_stats(struct unstable *unstable);

#endif
