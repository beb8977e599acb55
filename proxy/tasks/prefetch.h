/*
 * Fetches the files of a directory that the block cache guesses will be read, as the user who is
 * reading it. Worker's thread.
 */
#ifndef PROXY_TASKS_PREFETCH_H
#define PROXY_TASKS_PREFETCH_H

#include "proxy/blocks/blocks.h"
#include "proxy/front/front.h"

struct prefetch_list {
	struct front *front;
	LIST_HEAD(, prefetch) running;
	unsigned count;
};

/* Returns what the worker's stages are to be given. */
struct prefetcher prefetch_list_init(struct prefetch_list *list, struct front *front);

/* Ends those that are left, after front_clear() and while the event base still exists. */
void prefetch_list_clear(struct prefetch_list *list);

#endif
