/*
 * A cache load brings a range of a file into a cache and returns no data. Warm-ups and prefetches
 * are made of these. The block cache's stage carries out those for this host, and the tier's stage
 * those for the cluster. A load never leaves its worker's thread.
 */
#ifndef PROXY_CORE_CACHE_LOAD_H
#define PROXY_CORE_CACHE_LOAD_H

#include <stdatomic.h>

#include "proxy/core/request.h"

/* With one of these, a load fills the cluster's tier instead of this host's cache. */
enum share_mode {
	SHARE_MODE_NONE,
	SHARE_MODE_FIRST_PASS, /* store the data that no other host is about to store */
	SHARE_MODE_LAST_PASS,  /* store all data that is still missing */
	SHARE_MODE_CHECK,      /* store nothing; only see whether the data is there */
};

/* What these point to must outlive the load. */
struct load_args {
	const struct credential *caller;
	nfs_fh3 file;
	uint64_t offset;
	uint32_t count;               /* the range must lie within one block */
	enum request_purpose purpose; /* PURPOSE_PREFETCH or a later one */
	enum share_mode share_mode;
	uint64_t dataset_mask;        /* one bit for each dataset that the file is loaded for */
	const atomic_bool *cancelled; /* once set, a load that is waiting may stop */
};

enum load_status {
	LOAD_CACHED,
	LOAD_NOT_CACHED,       /* there is no room, or SHARE_MODE_CHECK did not find the data */
	LOAD_TOO_YOUNG,        /* the file is changing, or changed too recently; try again later */
	LOAD_TIER_UNREACHABLE, /* the tier did not answer, or refused the data */
	LOAD_FAILED,           /* the NAS or a cache disk gave an error */
	LOAD_STOPPED,          /* it was cancelled, or the daemon is exiting */
};

struct load_result {
	enum load_status status;
	nfsstat3 error; /* for LOAD_FAILED */
};

typedef void load_callback(void *context, const struct load_args *args, struct load_result result);

struct cache_load {
	struct load_args args;
	load_callback *done;
	void *context;

	/*
	 * This READ of the range is never sent down the pipeline. It is the parent of the calls
	 * that the load needs, and stands for the load in wait queues.
	 */
	struct request parent;
};

/* Gives a new load to `stages`. `done` is called once, possibly before this returns. */
void cache_load_start(struct stage *stages, const struct load_args *args, load_callback *done,
		      void *context);

/* Gives `load` to the first stage from `stage` down that takes loads, or else ends it. */
void cache_load_submit(struct cache_load *load, struct stage *stage);

/* Reports the result, and frees `load`. */
void cache_load_complete(struct cache_load *load, struct load_result result);

/* Returns the result for a load whose call `failed` has not succeeded. */
struct load_result cache_load_failure(const struct request *failed);

#endif
