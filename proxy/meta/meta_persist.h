/*
 * Keeps the metadata cache in state_dir between runs. Loading and saving run on a thread of their
 * own, beside the workers. Main thread.
 */
#ifndef PROXY_META_META_PERSIST_H
#define PROXY_META_META_PERSIST_H

#include "metacache/metacache.h"

struct meta_persist;

/* Before the cache's first use. Waits a moment for the loading, which may then go on. */
struct meta_persist *meta_persist_open(const char *state_dir, struct metacache *cache);

bool meta_persist_loaded(struct meta_persist *persist);

void meta_persist_begin_saving(struct meta_persist *persist);

/* Turns false after half a minute at the latest, with what has been saved by then. */
bool meta_persist_saving(struct meta_persist *persist);

/* Once the cache is out of use. Returns false, and frees nothing, if its thread is stuck. */
bool meta_persist_close(struct meta_persist *persist);

#endif
