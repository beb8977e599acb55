/* Decides whether data that has come stays, and in which tiers. Any thread. */
#ifndef PROXY_BLOCKS_ADMIT_H
#define PROXY_BLOCKS_ADMIT_H

#include "proxy/blocks/blocks_stage.h"
#include "proxy/blocks/reserve.h"

/*
 * Fills the lot, which ends it. The harvest says only what has come, and whether it is unread.
 * Returns whether it is more than a guest.
 */
bool admit_data(struct blocks_shared *shared, struct fill_reservation *reservation,
		struct fill_data fill_data, enum evict_mode evict);

/* Has a resident written to a disk, if one will take it. */
void admit_to_disk(struct blocks_shared *shared, struct cache_range range,
		   const struct file_label *label, enum evict_mode evict);

/* Whether the label's data goes to a disk at present. */
bool admit_uses_disk(const struct blocks_shared *shared, const struct file_label *label);

/* Whether so much would be kept without evicting anything. */
bool admit_has_free_space(const struct blocks_shared *shared, const struct file_label *label,
			  uint32_t size);

#endif
