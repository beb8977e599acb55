/* Decides whether data that has come stays, and in which tiers. Any thread. */
#ifndef PROXY_BLOCKS_ADMIT_H
#define PROXY_BLOCKS_ADMIT_H

#include "proxy/blocks/lot.h"
#include "proxy/blocks/stage.h"

/*
 * Fills the lot, which ends it. The harvest says only what has come, and whether it is unread.
 * Returns whether it is more than a guest.
 */
bool admit_harvest(struct block_parts *parts, struct lot *lot, struct harvest harvest,
		   enum urge urge);

/* Has a resident written to a disk, if one will take it. */
void admit_to_disk(struct block_parts *parts, struct range range, const struct label *label,
		   enum urge urge);

/* Whether the label's data goes to a disk at present. */
bool admit_uses_disk(const struct block_parts *parts, const struct label *label);

/* Whether so much would be kept without evicting anything. */
bool admit_has_vacancy(const struct block_parts *parts, const struct label *label, uint32_t size);

#endif
