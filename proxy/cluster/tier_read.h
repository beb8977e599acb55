/*
 * Serves one READ from the shared tier. Only the READ's worker may call these functions.
 *
 * The READ is split into parts, one for each chunk that it touches, and proceeds in rounds:
 * 1. Look up the parts in Redis.
 * 2. Claim the missing parts. A claim is a short placeholder that is set with NX under the chunk's
 *    own key, so that only one host fetches the chunk.
 * 3. Fetch the claimed parts from the NAS, and store them.
 * 4. Poll for the parts that other hosts have claimed.
 *
 * A version of a file is stored only once it has settled, which means that no later change can get
 * the same timestamps.
 */
#ifndef PROXY_CLUSTER_TIER_READ_H
#define PROXY_CLUSTER_TIER_READ_H

#include "metacache/metacache.h"
#include "proxy/cluster/reader_count.h"
#include "proxy/cluster/tier.h"
#include "proxy/cluster/tier_evictor.h"
#include "proxy/cluster/tier_window.h"
#include "proxy/export/export.h"

struct tier_stage {
	struct stage stage;
	struct tier *tier;
	const struct export *export;
	struct meta_export *meta_export;
	struct redis_client *client;
	struct event_base *base;
	struct tier_evictor evictor;
	struct tier_window window;
	LIST_HEAD(, tier_read) reads;
	/*
	 * The last READ reply had no attributes. Such data has no known version and cannot be
	 * stored.
	 */
	bool nas_omits_attributes;
};

enum tier_part_state {
	PART_UNKNOWN,
	PART_MISSING,
	PART_INVALID, /* failed authentication, or its claim timed out */
	PART_CLAIMED_ELSEWHERE,
	PART_TO_FETCH,
	PART_FETCHING,
	PART_DONE,
};

/* The progress of one chunk of a READ. */
struct tier_part {
	struct tier_read *read;
	const struct tier_chunk *chunk;
	enum tier_part_state state;
	enum tier_retention retention; /* applies once the part is fetched */
	bool claimed;
};

struct tier_read {
	LIST_ENTRY(tier_read) entry;
	struct tier_stage *stage;
	struct request *request;
	fattr3 attributes;
	bool settled;
	int64_t settle_age; /* the age at which the version settles */
	unsigned write_seq; /* tier_write_seq() when the READ began */

	struct tier_chunk chunks[MAX_CHUNKS_PER_READ];
	struct tier_part parts[MAX_CHUNKS_PER_READ];
	unsigned part_count;
	uint32_t size;         /* bytes asked for, clipped to the file */
	struct buffer *buffer; /* holds all chunks; allocated when the first arrives */

	struct tier_window_waiter waiter;
	struct reader_count readers;
	bool readers_counted, waited_to_settle, waited_for_claim, fetched;
	unsigned pending_commands, pending_fills; /* in flight */
	struct event *timer;
	int64_t started_at, resume_at, poll_interval, renewed_at;

	/*
	 * fail_read() sets `failed` and `status`. `refused_by_limits` means that a fill got JUKEBOX
	 * from the limits stage, and that the request already has this reply.
	 */
	bool failed, refused_by_limits;
	nfsstat3 status;
};

struct tier_file tier_describe_file(const struct tier_stage *stage, nfs_fh3 file,
				    const fattr3 *attributes);

/*
 * Takes over a READ of at least one byte within the file. The caller must have checked that the
 * READ's credential may read the version in `view`.
 */
void tier_read_start(struct tier_stage *stage, struct request *request,
		     const struct file_view *view);

/* Ends a READ that has nothing in flight, with OUTCOME_STOPPED. */
void tier_read_stop(struct tier_read *read);

void schedule_step(struct tier_read *read);
void fail_read(struct tier_read *read, nfsstat3 status);

/* Returns where the bytes of `part` belong in the READ's buffer. */
char *part_data(const struct tier_part *part);

/* Fetches all PART_TO_FETCH parts from the NAS. */
void start_fills(struct tier_read *read);

/* Deletes our claim, so that other hosts stop waiting for a part that we will not store. */
void release_claim(struct tier_part *part);

/* Passes a WRITE down, and keeps the tier from serving the data that the WRITE replaces. */
void handle_write(struct tier_stage *stage, struct request *request);

/*
 * Returns a counter that changes with each WRITE that leaves the version of `file` unchanged. Files
 * share counters, so it may also change for another file.
 */
unsigned tier_write_seq(const struct tier_stage *stage, const nfs_fh3 *file);

#endif
