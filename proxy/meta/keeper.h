/*
 * Keeps the metadata cache in state_dir between runs. Loading and saving run on a thread of their
 * own, beside the workers. Main thread.
 */
#ifndef PROXY_META_KEEPER_H
#define PROXY_META_KEEPER_H

#include "metacache/metacache.h"

struct keeper;

/* Before the cache's first use. Waits a moment for the loading, which may then go on. */
struct keeper *keeper_open(const char *state_dir, struct metacache *cache);

bool keeper_loaded(struct keeper *keeper);

void keeper_begin_saving(struct keeper *keeper);

/* Turns false after half a minute at the latest, with what has been saved by then. */
bool keeper_saving(struct keeper *keeper);

/* Once the cache is out of use. Returns false, and frees nothing, if its thread is stuck. */
bool keeper_close(struct keeper *keeper);

#endif
