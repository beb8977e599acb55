/*
 * For `keep_written = trust`, this follows the files that this host writes from empty, and decides
 * whether the data of its WRITEs is still what the NAS has. Any thread may call these functions,
 * with no shard locked. blocks.md says what this evidence cannot see.
 *
 * Neither Linux's nfsd nor NFS-Ganesha says what a file's attributes were before a WRITE, so the
 * reply to ours hides any earlier change. The mutations of a file come in *bursts*, in which one is
 * always in flight. Another host's change between two bursts is always found:
 * - The reply that ends a burst is delayed by WRITTEN_TICK. A change that begins after the client
 *   has that reply therefore gets a later ctime. A mutation during the delay continues the burst.
 * - The next burst waits for a GETATTR, which must show the version that the last one left. If
 *   there is no next burst, a READ's own check of the version does the same.
 *
 * Within a burst, the replies must show no size that our calls do not explain, and pre-operation
 * attributes must lead from one of our calls to the next. On any doubt the file is *given up*: its
 * data is dropped, and it is no longer followed. The same happens if the delays would slow the
 * writer.
 */
#ifndef PROXY_BLOCKS_WRITTEN_FILES_H
#define PROXY_BLOCKS_WRITTEN_FILES_H

#include "nfs/changes.h"
#include "nfs/handle.h"
#include "proxy/blocks/index.h"

/* A kernel's file times advance at least every 10 ms. The rest is for a late timer interrupt. */
#define WRITTEN_TICK (12 * MILLISECOND)

/* Nothing is kept of a file before one burst has written this much, so small files cost nothing. */
#define WRITTEN_MIN_BYTES BLOCK_SIZE

struct written_files;
struct written_file;

/* This is one mutation of a followed file. */
struct written_call {
	/* The caller sets these before written_files_begin(). */
	const struct call *call;
	uint64_t key;      /* of the file; for a RENAME, written_files_begin() sets it */
	uint64_t from, to; /* for a RENAME, hashes of its names; otherwise 0 */

	struct handle handle;
	uint64_t version; /* the made-up version under which the file's data is stored */

	/* The remaining fields are private. */
	struct written_file *file;
	LIST_ENTRY(written_call) entry;
	struct byte_range range;
	uint64_t serial;    /* the file's, if the reply is delayed; otherwise 0 */
	nfstime3 old_ctime; /* a ctime that the NAS's clock had passed when the call began, or 0 */
};

/* This is what a call's reply shows. */
struct written_reply {
	bool succeeded;         /* in full, and at the first attempt */
	const wcc_attr *before; /* or NULL */
	const fattr3 *after;    /* or NULL */
	uint64_t verifier;      /* of a WRITE */
};

enum written_verdict {
	WRITTEN_GO_ON,    /* the burst is not over, or it has left no data in the cache */
	WRITTEN_DELAY,    /* READs may now use the data, and the reply must wait for WRITTEN_TICK */
	WRITTEN_GIVEN_UP, /* the caller must drop the file's data */
};

struct written_files *written_files_new(struct block_index *index);
void written_files_free(struct written_files *files);

/*
 * Follows a file that this host has just created or truncated, if `attributes` show it empty.
 * `name` is the hash of its name, or 0. If the table is full, a file without calls leaves it, but
 * keeps its data until the next mutation.
 */
void written_files_follow(struct written_files *files, uint64_t key, const nfs_fh3 *handle,
			  uint64_t name, const fattr3 *attributes, int64_t now);

/* Gives the file up, if it is followed. The caller then drops its data. */
void written_files_forget(struct written_files *files, uint64_t key);

/* Returns false if a COMMIT's verifier is not that of the file's WRITEs. */
bool written_files_verifier_holds(struct written_files *files, uint64_t key, uint64_t verifier);

/*
 * Returns false if the call's file is not followed. Otherwise written_files_end() and then
 * written_files_release() must follow.
 */
bool written_files_begin(struct written_files *files, struct written_call *call, int64_t now);

/* Returns whether the call must wait for written_files_check(), by this or another call. */
bool written_files_needs_check(struct written_files *files, const struct written_call *call);

/* Takes the result of the GETATTR that begins a burst. `attributes` is NULL if it has failed. */
void written_files_check(struct written_files *files, const struct written_call *call,
			 const fattr3 *attributes, int64_t now);

/* Returns false if nothing of the file is cached, and the call will not change that. */
bool written_files_wants_data(struct written_files *files, const struct written_call *call);

/* A WRITE's data must be in the index by now. */
enum written_verdict written_files_end(struct written_files *files, struct written_call *call,
				       const struct written_reply *reply, int64_t now);

/* Returns whether another mutation has begun since the call ended, so that its delay is over. */
bool written_files_was_overtaken(const struct written_call *call);

/* `waited` is how long the call's delay has kept the writer waiting. */
void written_files_release(struct written_files *files, struct written_call *call, int64_t waited);

#endif
