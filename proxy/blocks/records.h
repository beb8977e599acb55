/* The index as the disks use it: which extents have a record, and where. Any thread. */
#ifndef PROXY_BLOCKS_RECORDS_H
#define PROXY_BLOCKS_RECORDS_H

#include "proxy/blocks/index.h"

/* What a record is written from: another record, or the copy that came with a ticket. */
struct provenance {
	const struct segment *segment;
	uint64_t ticket;
};

/* Has a resident without a record wait for one. Returns false if it is no such thing. */
bool records_await(struct index *index, struct range range);

/* Lends the data of an extent that waits for its record, and describes it. NULL if it has gone. */
struct buffer *records_borrow(struct index *index, struct index_entry *entry, const char **data,
			      struct provenance *from);

/* It gets none. */
void records_decline(struct index *index, struct range range, moment now);

/* A record has been written. It counts only if what it was written from is still there. */
void records_place(struct index *index, const struct index_entry *entry, struct segment *segment,
		   struct provenance from, moment now);

/* Takes in a record of an earlier run, unless something newer is in its way. */
void records_adopt(struct index *index, const struct index_entry *entry, struct segment *segment,
		   const struct label *label, moment now);

/* Returns false if the record is dead. Otherwise it brings the entry up to date. */
bool records_refresh(struct index *index, struct index_entry *entry, const struct segment *segment);

/* Whether it is live, and may have a copy in memory but has none. */
bool records_lacks_copy(struct index *index, const struct index_entry *entry,
			const struct segment *segment);

/* Its room as a resident has been taken, and is given back if the data is not wanted. */
void records_add_copy(struct index *index, const struct index_entry *entry,
		      const struct segment *segment, struct buffer *data, moment now);

enum fate {
	FATE_DEAD,
	FATE_REPLACEABLE,
	FATE_STAYS,
};

/* Sets *idle unless it is dead. */
enum fate records_judge(struct index *index, const struct index_entry *entry,
			const struct segment *segment, struct claim claim, bool lenient, moment now,
			uint32_t *idle);

/* Forgets a record. Returns false if the index had done so already. */
bool records_lose(struct index *index, const struct location *location);

#endif
