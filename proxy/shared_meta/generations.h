/*
 * A generation is a random number in the shared tier. A record holds a digest of the generations
 * that were current when it was fetched, and is valid only while they are. So deleting one
 * generation, which is called ending it, invalidates any number of records without knowing their
 * keys. A generation that the tier loses only causes misses.
 *
 * Each directory has a generation for itself and its files, which a change ends. Its id is the
 * directory's key. Each path on the NAS has one for all that lies below it, which a refresh ends.
 * Objects whose path is unknown share GENERATION_NO_PATH. Only one worker may use a struct
 * generations.
 */
#ifndef PROXY_SHARED_META_GENERATIONS_H
#define PROXY_SHARED_META_GENERATIONS_H

#include <event2/event.h>

#include "proxy/cluster/store.h"
#include "proxy/export/export.h"
#include "proxy/tls/cluster_keys.h"

#define GENERATION_NO_PATH 0

/* A refresh of a deeper path ends the generation of its ancestor at this depth. */
#define GENERATION_MAX_DEPTH 16

/*
 * File data fills a node up to TIER_FULLNESS_LONG_TTL, and is not deleted to make room for records.
 * So records have higher thresholds. From METADATA_FULLNESS_LONG_TTL they are kept only briefly,
 * and from METADATA_FULLNESS_MAX neither records nor generations are stored.
 */
#define METADATA_FULLNESS_LONG_TTL 0.93
#define METADATA_FULLNESS_MAX 0.97

/* The generations that the records of one directory and its files depend on. */
struct generation_chain {
	uint64_t path_hash; /* hosts that differ in it have different chains */
	unsigned count;
	uint64_t ids[1 + GENERATION_MAX_DEPTH + 1];
};

/*
 * `path` is that of the directory `dir_key` on the NAS, with a slash before each name, or NULL if
 * it is unknown. `dir_key` may then be 0.
 */
void generation_chain_init(struct generation_chain *chain, const char *path, uint64_t dir_key);

/* Returns the id of the generation that covers all below `path`. */
uint64_t generation_of_tree(const char *path);

struct generations;

struct generations *generations_new(const struct export *export,
				    const struct cluster_secret *secret, struct store_client *store,
				    struct event_base *base);

/* The store's client must have been stopped. */
void generations_free(struct generations *generations);

/* `digest` combines the generations of a chain. It is 0 if the tier has not answered. */
typedef void generations_callback(void *context, uint64_t digest);

/*
 * Gets the generations of `chain`, and begins those that are missing. They may be up to a second
 * old. `done` may be called before this returns.
 */
void generations_get(struct generations *generations, const struct generation_chain *chain,
		     generations_callback *done, void *context);

/* Keeps the generations of `chain` for as long as a record that is stored now. */
void generations_renew(struct generations *generations, const struct generation_chain *chain);

/*
 * Ends a generation. One that keeps being ended is deleted only a few times a second. A
 * deletion is repeated until the generation's own node has got it.
 */
void generations_end(struct generations *generations, uint64_t id);

#endif
