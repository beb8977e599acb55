/*
 * Keeps the metadata cache in state_dir between runs, in the two files of snapshot.h. A thread of
 * its own loads and saves the snapshot while the workers serve calls. Only the main thread may call
 * these functions.
 */
#ifndef PROXY_META_META_PERSIST_H
#define PROXY_META_META_PERSIST_H

#include "metacache/metacache.h"

struct meta_persist;

/* Starts the load and waits briefly for it. Call this before the cache is first used. */
struct meta_persist *meta_persist_open(const char *state_dir, struct metacache *cache);

bool meta_persist_loaded(struct meta_persist *persist);

void meta_persist_begin_saving(struct meta_persist *persist);

/*
 * Must be polled after meta_persist_begin_saving(). It returns false once the snapshot is written,
 * or after 30 s. When time runs short, the snapshot is cut off and holds a part of the cache.
 */
bool meta_persist_saving(struct meta_persist *persist);

/*
 * Writes the seal if the snapshot was saved. Nothing may use the cache any more. Returns false, and
 * frees nothing, if the thread is stuck on the disk.
 */
bool meta_persist_close(struct meta_persist *persist);

#endif
