/* One READ's way through the shared tier. For the files of that stage. Its worker's thread. */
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
	bool nas_omits_attributes; /* the NAS last sent data with no attributes, which cannot be
				      stored */
};

enum tier_part_state {
	PART_UNKNOWN,
	PART_MISSING,
	PART_INVALID,           /* what the engine has is not genuine */
	PART_CLAIMED_ELSEWHERE, /* another host has claimed it */
	PART_TO_FETCH,
	PART_FETCHING,
	PART_DONE,
};

struct tier_part {
	struct tier_read *read;
	const struct tier_chunk *chunk;
	enum tier_part_state state;
	enum tier_retention retention; /* under which it is stored once fetched */
	bool claimed;
};

struct tier_read {
	LIST_ENTRY(tier_read) entry;
	struct tier_stage *stage;
	struct request *request;
	fattr3 attributes;
	bool settled;
	int64_t settle_age; /* the age at which the version settles */
	unsigned write_seq; /* as it began */

	struct tier_chunk chunks[MAX_CHUNKS_PER_READ];
	struct tier_part parts[MAX_CHUNKS_PER_READ];
	unsigned part_count;
	uint32_t size;         /* of what was asked, within the file */
	struct buffer *buffer; /* for all the chunks, from the first that arrives */

	struct tier_window_waiter waiter;
	struct reader_count readers;
	bool readers_counted, waited_to_settle, waited_for_claim, fetched;
	unsigned pending_commands, pending_fills; /* in flight */
	struct event *timer;
	int64_t started_at, resume_at, poll_interval, renewed_at;

	/* Once it has failed. */
	bool failed, refused_by_limits;
	nfsstat3 status;
};

/* tier.c */

struct tier_file tier_describe_file(const struct tier_stage *stage, nfs_fh3 file,
				    const fattr3 *attributes);

/* quest.c */

/* For a READ of at least one byte, by a caller who may read the version in the view. */
void tier_read_start(struct tier_stage *stage, struct request *request,
		     const struct file_view *view);

/* For one with nothing in flight. */
void tier_read_stop(struct tier_read *read);

void schedule_step(struct tier_read *read);
void fail_read(struct tier_read *read, nfsstat3 status);

/* Where the part's bytes go. */
char *part_data(const struct tier_part *part);

/* haul.c */

/* Fetches the parts that are to be from the NAS, and stores those that have a lodging. */
void start_fills(struct tier_read *read);

/* Lets other hosts know that we will not store it. */
void release_claim(struct tier_part *part);

/* recall.c */

/* Passes a WRITE down, and sees that the tier does not go on serving what it replaces. */
void handle_write(struct tier_stage *stage, struct request *request);

/* It moves with each such WRITE that keeps the file's version, and now and then besides. */
unsigned tier_write_seq(const struct tier_stage *stage, const nfs_fh3 *file);

#endif
