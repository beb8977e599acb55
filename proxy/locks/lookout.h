/* Watches the mount table for mounts of ours whose locks do not fit the conf file. Main thread. */
#ifndef PROXY_LOCKS_LOOKOUT_H
#define PROXY_LOCKS_LOOKOUT_H

#include <event2/event.h>
#include <jansson.h>

#include "proxy/config/config.h"

struct lookout {
	/* Set by the owner. */
	void (*changed)(struct lookout *lookout); /* before the table has been read again */

	json_t *warnings; /* an array of strings */
	bool sends_locks; /* a mount of ours has the kernel call a lock manager */

	int fd;
	struct event *event;
	bool stale;
};

void lookout_start(struct lookout *lookout, struct event_base *base);
void lookout_stop(struct lookout *lookout);

/* Reads the table if it has changed, and logs the warnings that are new. */
void lookout_tick(struct lookout *lookout, const struct config *config);

#endif
