/* The news of one `refresh --cluster`, and whether it has been published. Main thread. */
#ifndef PROXY_INVALIDATION_BROADCAST_H
#define PROXY_INVALIDATION_BROADCAST_H

#include "proxy/invalidation/invalidation.h"

struct broadcast;

struct broadcast *broadcast_new(void);
void broadcast_free(struct broadcast *broadcast);

/* Before a path of that export is walked, as the directories on the way are part of the news. */
void broadcast_cover(struct broadcast *broadcast, struct feed *feed);

/* What a path has led to. */
void broadcast_add(struct feed *feed, const struct handle *object, ftype3 type);

/*
 * To be repeated, for a few seconds at most. Then *trouble is NULL, or says why not all is
 * published and lasts as long as the broadcast.
 */
bool broadcast_ended(struct broadcast *broadcast, const char **trouble);

#endif
