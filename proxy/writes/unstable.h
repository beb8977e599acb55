/*
 * Tracks the uncommitted data of one export.
 *
 * Data that a node has acknowledged as UNSTABLE is retained until that node has committed it. If
 * the node changes its verifier, fails the COMMIT or becomes unreachable, the daemon *rewrites* the
 * data as FILE_SYNC over any link. Only if that is impossible does the export's verifier change,
 * which makes the client resend the data (see write_verifier.h).
 *
 * A *batch* is the data of one file on one node that one COMMIT will cover. A batch is committed
 * when a client's COMMIT waits for it, when it gets old, or when memory is short. Each batch has a
 * record in CONTROL.writes, so that the next run can commit it too.
 *
 * This module only decides what to send, as *jobs*. The commit stage of any worker sends them. Any
 * thread may call these functions.
 */
#ifndef PROXY_WRITES_UNSTABLE_H
#define PROXY_WRITES_UNSTABLE_H

#include "proxy/core/request.h"
#include "proxy/export/export.h"
#include "proxy/fence/write_state.h"
#include "proxy/writes/retained.h"

struct unstable;
struct unstable_file;

/* Restores the last run's verifier and batches from `state`. `index` is the export's index. */
struct unstable *unstable_new(const struct export *export, size_t index, struct mem_budget *budget,
			      const struct write_state *state);

/* The records of uncommitted batches are kept for the next run. */
void unstable_free(struct unstable *unstable);

/* Returns the write verifier that the client sees. It takes no lock. */
uint64_t unstable_verifier(const struct unstable *unstable);

/* This is a client's WRITE or truncation in flight. No rewrite may overlap its `range`. */
struct unstable_change {
	LIST_ENTRY(unstable_change) entry;
	struct unstable_file *file;
	struct byte_range range;
	struct unstable_record *record; /* reserved in case the WRITE starts a batch, or NULL */
};

/*
 * unstable_begin_change() returns false if `call` must wait, for memory or for older data in its
 * range to become stable. It may change a WRITE to FILE_SYNC. If it returns true,
 * unstable_end_change() must follow, which retains the data and sets the reply's verifier.
 */
bool unstable_begin_change(struct unstable *unstable, struct unstable_change *change,
			   struct call *call, int64_t now);
void unstable_end_change(struct unstable *unstable, struct unstable_change *change,
			 struct request *request, int64_t now);

/* This is a client's COMMIT that waits for the file's batches up to `last_batch`. */
struct unstable_waiter {
	LIST_ENTRY(unstable_waiter) entry;
	struct unstable_file *file;
	uint64_t last_batch;

	/* This holds a node's error, or else the latest attributes. It references no buffer. */
	struct reply reply;
	struct request_trace trace;
};

/* Registers `waiter`. Returns false instead if the file has no uncommitted data. */
bool unstable_begin_commit(struct unstable *unstable, struct unstable_waiter *waiter,
			   const struct call *commit);

/* Returns true, and unregisters `waiter`, if its reply is ready or `cancel` is set. */
bool unstable_end_commit(struct unstable *unstable, struct unstable_waiter *waiter, bool cancel);

/* A job is a COMMIT of a batch, or a rewrite of an extent. */
struct unstable_job {
	struct request request;
	struct handle file;
	uint64_t batch;
	struct retained_extent *extent; /* NULL for a COMMIT */
};

/* This says which jobs a worker can take. It always takes a COMMIT that a client waits for. */
struct unstable_job_mask {
	bool commit, rewrite;
};

/* Returns whether unstable_take_job() may find a job. It takes no lock. */
bool unstable_has_jobs(const struct unstable *unstable);

/* Fills in `job`, which must be zeroed, or returns false. unstable_end_job() must follow. */
bool unstable_take_job(struct unstable *unstable, struct unstable_job_mask allowed,
		       struct unstable_job *job);
void unstable_end_job(struct unstable *unstable, struct unstable_job *job, int64_t now);

/* Makes old batches due, and starts rewriting the batches of nodes that have gone silent. */
void unstable_tick(struct unstable *unstable, int64_t now);

/* Makes the batches on `node` due. Returns how many files still have uncommitted data there. */
size_t unstable_flush_node(struct unstable *unstable, uint32_t node);

/* From now on, each batch becomes due at once. This is for shutdown. */
void unstable_flush_all(struct unstable *unstable);

struct unstable_stats {
	uint64_t retained_bytes, rewritten_bytes, verifier_changes;
};

struct unstable_stats unstable_stats(struct unstable *unstable);

#endif
