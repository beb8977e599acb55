/*
 * The catalog of the datasets that have been warmed, and of their pins. A dataset's slot is also
 * the bit with which the block cache marks its files, so a set of datasets is a 64-bit mask. Times
 * are Unix seconds. It is saved as state_dir/datasets.json; see formats.md. Main thread only.
 */
#ifndef PROXY_TASKS_CATALOG_H
#define PROXY_TASKS_CATALOG_H

#include "proxy/blocks/blocks.h"
#include "proxy/lib/pin_tag.h"
#include "proxy/lib/state_file.h"
#include "proxy/tasks/selection_file.h"

#define CATALOG_MAX_USERS 64 /* per dataset; the earliest user is dropped for a new one */
#define CATALOG_MAX_PINS 1024
#define CATALOG_MAX_PINS_PER_USER 16

#define DATASET_BIT(slot) (UINT64_C(1) << (slot))

struct dataset_name {
	uint32_t export_id;
	char *path;         /* normalized, and relative to the export's root */
	uint64_t selection; /* a hash of the listed paths below `path`, or 0 for all */
};

struct dataset {
	struct dataset_name name; /* `path` is NULL in a free slot */
	struct cache_usage size;
	uint64_t unreadable; /* the files and directories that `size` leaves out */
	json_t *mounts;      /* NULL, or as in the request that pinned it; see task_json.h */
	int64_t warmed_at;
	uint32_t users[CATALOG_MAX_USERS]; /* the users for whom it was warmed */
	size_t user_count;
};

/* Who warms a dataset, and whether and for how long it is pinned. */
struct pin_terms {
	uint32_t owner; /* the uid that sent the command */
	uint32_t user;  /* the uid on whose behalf it was sent */
	bool pinned;
	char tag[PIN_TAG_SIZE]; /* may be empty */
	int64_t expires_at;     /* 0 for never */
};

struct dataset_pin {
	unsigned slot;
	struct pin_terms terms;

	/* With terms.user, these are the credential with which the dataset is loaded again. */
	bool has_groups; /* false for a pin of version 0.1.0 */
	uint32_t gid, group_count, groups[CREDENTIAL_MAX_GROUPS];
};

/* A zeroed struct is an empty catalog. */
struct catalog {
	struct dataset datasets[BLOCKS_MAX_DATASETS];
	struct dataset_pin pins[CATALOG_MAX_PINS];
	size_t pin_count;
};

/* A dataset that is about to be warmed. catalog_register() sets `slot` and `is_new`. */
struct dataset_spec {
	struct dataset_name name;
	struct cache_usage size;
	uint64_t unreadable;

	/* These are used only if it is pinned, and may be NULL or empty. */
	const struct credential *caller;
	json_t *mounts;
	struct path_list paths; /* of a selection */

	unsigned slot;
	bool is_new; /* files may still have the slot's mark from an earlier dataset */
};

void catalog_clear(struct catalog *catalog);

/* Returns the dataset's bit, or 0 if it is not in the catalog. */
uint64_t catalog_find(const struct catalog *catalog, const struct dataset_name *name);

/* These return the mask of the datasets at or below `path`, and those at or above it. */
typedef uint64_t catalog_find_fn(const struct catalog *catalog, uint32_t export_id,
				 const char *path);
catalog_find_fn catalog_below, catalog_above;

/* These return the mask of the pinned datasets: all, or those with a pin of another owner. */
uint64_t catalog_pinned(const struct catalog *catalog);
uint64_t catalog_pinned_by_others(const struct catalog *catalog, uint32_t owner);

/* Returns the mask of the datasets that were warmed or pinned for `uid`, or all for root. */
uint64_t catalog_visible_to(const struct catalog *catalog, uint32_t uid);

/*
 * Adds or updates all of `specs`, whose names must differ. If slots run out, it replaces the oldest
 * datasets that are neither pinned nor in `busy`. Returns NULL, or an error message with nothing
 * changed.
 */
const char *catalog_register(struct catalog *catalog, struct dataset_spec *specs, size_t count,
			     const struct pin_terms *terms, uint64_t busy, int64_t now);

/* Returns a pin of a pinned dataset. Turn 0 gives the newest, and later turns cycle through all. */
const struct dataset_pin *catalog_pin_in_turn(const struct catalog *catalog, unsigned slot,
					      unsigned turn);

/* If the pin's groups are not known, the credential has none, and so grants no extra access. */
void catalog_pin_credential(const struct dataset_pin *pin, struct credential *credential);

struct pin_filter {
	uint64_t datasets;
	const char *tag; /* NULL for any */
	uint32_t user;   /* matches pin_terms.user; 0 for any */
};

bool catalog_pin_matches(const struct dataset_pin *pin, const struct pin_filter *filter);

/*
 * These return the number of pins that they removed. catalog_unpin() removes only the pins of
 * `owner`, unless that is root.
 */
size_t catalog_unpin(struct catalog *catalog, const struct pin_filter *filter, uint32_t owner);
size_t catalog_expire(struct catalog *catalog, int64_t now);

/* Returns the number of pins that catalog_unpin() would remove. */
size_t catalog_count_pins(const struct catalog *catalog, const struct pin_filter *filter,
			  uint32_t owner);

/* Removes those of `datasets` that are not pinned. */
void catalog_forget(struct catalog *catalog, uint64_t datasets);

/* Returns the file's text for the struct catalog in `context`. The caller frees it. */
char *catalog_file_encode(const void *context);

/*
 * Fills an empty catalog, blocking on the disk, and returns the state_file that saves it. An
 * unusable file is renamed, and leaves the catalog empty.
 */
struct state_file *catalog_file_open(const char *state_dir, struct workqueue *workqueue,
				     struct catalog *catalog);

#endif
