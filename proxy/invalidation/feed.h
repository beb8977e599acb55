/* One export's part in invalidation, and what the status says of it. Main thread. */
#ifndef PROXY_INVALIDATION_FEED_H
#define PROXY_INVALIDATION_FEED_H

#include <jansson.h>

#include "proxy/invalidation/bookmarks.h"
#include "proxy/invalidation/follower.h"
#include "proxy/invalidation/stage.h"

struct feed {
	struct stream stream;
	struct newsroom newsroom;
	struct publisher publisher;
	struct follower follower;
};

struct feed *feed_new(struct cluster *cluster, struct event_base *base, struct audience audience,
		      const struct bookmarks *bookmarks);

/* Once its stages are gone and no command is in flight. Returns where the next run goes on. */
struct bookmark feed_free(struct feed *feed);

json_t *feed_report(const struct feed *feed, json_t *warnings);

#endif
