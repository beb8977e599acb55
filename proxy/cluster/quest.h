/* One READ's way through the shared tier. For the files of that stage. Its worker's thread. */
#ifndef PROXY_CLUSTER_QUEST_H
#define PROXY_CLUSTER_QUEST_H

#include "metacache/metacache.h"
#include "proxy/cluster/crowd.h"
#include "proxy/cluster/room.h"
#include "proxy/cluster/tier.h"
#include "proxy/cluster/window.h"
#include "proxy/state/export.h"

struct tier_stage {
	struct stage stage;
	struct tier *tier;
	const struct export *export;
	struct meta_export *volume;
	struct engine_client *client;
	struct event_base *base;
	struct reaper reaper;
	struct window window;
	LIST_HEAD(, quest) quests;
	bool bare_replies; /* the NAS last sent data with no attributes, which cannot be stored */
};

enum part_state {
	PART_UNKNOWN,
	PART_MISSING,
	PART_SPOILT,  /* what the engine has is not genuine */
	PART_AWAITED, /* another host has claimed it */
	PART_TO_FETCH,
	PART_FETCHING,
	PART_DONE,
};

struct part {
	struct quest *quest;
	const struct chunk *chunk;
	enum part_state state;
	enum lodging lodging; /* under which it is stored once fetched */
	bool claimed;
};

struct quest {
	LIST_ENTRY(quest) entry;
	struct tier_stage *stage;
	struct request *request;
	fattr3 attributes;
	bool settled;
	int64_t margin;   /* the age at which the version settles */
	unsigned recalls; /* as it began */

	struct chunk chunks[CHUNKS_MAX];
	struct part parts[CHUNKS_MAX];
	unsigned count;
	uint32_t size;         /* of what was asked, within the file */
	struct buffer *buffer; /* for all the chunks, from the first that arrives */

	struct window_turn turn;
	struct crowd crowd;
	bool counted, rested, waited, fetched;
	unsigned commands, hauls; /* in flight */
	struct event *alarm;
	int64_t began_at, resume_at, pause, renewed_at;

	/* Once it has failed. */
	bool failed, refused;
	nfsstat3 status;
};

/* tier.c */

struct edition tier_edition(const struct tier_stage *stage, nfs_fh3 file, const fattr3 *attributes);

/* quest.c */

/* For a READ of at least one byte, by a caller who may read the version in the view. */
void quest_start(struct tier_stage *stage, struct request *request, const struct file_view *view);

/* For one with nothing in flight. */
void quest_stop(struct quest *quest);

void quest_advance(struct quest *quest);
void quest_fail(struct quest *quest, nfsstat3 status);

/* Where the part's bytes go. */
char *part_data(const struct part *part);

/* haul.c */

/* Fetches the parts that are to be from the NAS, and stores those that have a lodging. */
void haul_parts(struct quest *quest);

/* Lets other hosts know that we will not store it. */
void part_disclaim(struct part *part);

/* recall.c */

/* Passes a WRITE down, and sees that the tier does not go on serving what it replaces. */
void recall_write(struct tier_stage *stage, struct request *request);

/* It moves with each such WRITE that keeps the file's version, and now and then besides. */
unsigned recall_count(const struct tier_stage *stage, const nfs_fh3 *file);

#endif
