/*
 * The datasets that have been warmed, and their pins. A dataset's slot is the bit with which the
 * block cache marks its files, so a set of datasets is a mask. Times are Unix seconds. Pure.
 */
#ifndef PROXY_TASKS_CATALOG_H
#define PROXY_TASKS_CATALOG_H

#include "proxy/blocks/blocks.h"
#include "proxy/lib/pin_tag.h"

#define CATALOG_MAX_USERS 64 /* of a dataset; past it, the earliest no longer sees it */
#define CATALOG_MAX_PINS 1024
#define CATALOG_MAX_PINS_PER_USER 16

#define DATASET_BIT(slot) (UINT64_C(1) << (slot))

struct dataset_name {
	uint32_t export_id; /* its id */
	char *path;         /* normal, from the export's root */
	uint64_t selection; /* a digest of the paths below that it consists of; 0 for all */
};

struct dataset {
	struct dataset_name name; /* with no path in a free slot */
	struct cache_usage size;
	int64_t warmed_at;
	uint32_t users[CATALOG_MAX_USERS]; /* by or for whom it was warmed */
	size_t user_count;
};

/* Who warms a dataset, and on what terms. */
struct pin_terms {
	uint32_t owner; /* the peer */
	uint32_t user;  /* for whom it acts */
	bool pinned;
	char tag[PIN_TAG_SIZE]; /* may be empty */
	int64_t expires_at;     /* or 0 */
};

struct dataset_pin {
	unsigned slot;
	struct pin_terms terms;
};

/* All zeros is an empty one. */
struct catalog {
	struct dataset datasets[BLOCKS_MAX_DATASETS];
	struct dataset_pin pins[CATALOG_MAX_PINS];
	size_t pin_count;
};

/* A dataset that is to be warmed. */
struct dataset_spec {
	struct dataset_name name;
	struct cache_usage size;
	unsigned slot; /* set by catalog_register() */
	bool is_new;   /* likewise; files may still bear the slot's mark for an earlier dataset */
};

void catalog_clear(struct catalog *catalog);

/* Each returns a set of datasets. */
uint64_t catalog_find(const struct catalog *catalog, const struct dataset_name *name);
uint64_t catalog_below(const struct catalog *catalog, uint32_t export_id, const char *path);
uint64_t catalog_above(const struct catalog *catalog, uint32_t export_id, const char *path);
uint64_t catalog_pinned(const struct catalog *catalog);
uint64_t catalog_pinned_by_others(const struct catalog *catalog, uint32_t owner);
uint64_t catalog_visible_to(const struct catalog *catalog, uint32_t uid);

/*
 * Takes in all the candidates, whose names differ, or returns why not and changes nothing. For want
 * of slots it forgets the oldest datasets that are neither pinned nor `busy`.
 */
const char *catalog_register(struct catalog *catalog, struct dataset_spec *specs, size_t count,
			     const struct pin_terms *terms, uint64_t busy, int64_t now);

/* Which pins are meant. */
struct pin_filter {
	uint64_t datasets;
	const char *tag; /* or NULL for any */
	uint32_t user;   /* who made them or for whom they were made; root stands for anyone */
};

bool catalog_pin_matches(const struct dataset_pin *pin, const struct pin_filter *filter);

/* Releases those that `owner` may release. Both return how many pins went. */
size_t catalog_unpin(struct catalog *catalog, const struct pin_filter *filter, uint32_t owner);
size_t catalog_expire(struct catalog *catalog, int64_t now);

/* Forgets those of the datasets that are not pinned. */
void catalog_forget(struct catalog *catalog, uint64_t datasets);

#endif
