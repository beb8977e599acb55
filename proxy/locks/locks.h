/*
 * A lock manager for this host's kernel. It takes each lock on the NAS, or under `locks = local`
 * keeps it to itself. It also warns of mounts whose locks do not fit the setting, and sees to locks
 * that an earlier run left. Main thread.
 */
#ifndef PROXY_LOCKS_LOCKS_H
#define PROXY_LOCKS_LOCKS_H

#include <jansson.h>

#include "proxy/export/monitor.h"
#include "proxy/front/front.h"
#include "proxy/locks/rpcb_cleanup.h"

struct locks;

/* There will be a monitor for each export before the loop runs. */
struct locks *locks_new(struct event_base *base, const struct service *service,
			struct monitor *const *monitors, struct workqueue *rpcbind);

/* Waits on the disk, and says why on failure. It adds a first job to `rpcbind`. */
bool locks_start(struct locks *locks, const struct rpcb_cleanup *cleanup);

void locks_tick(struct locks *locks, int64_t now);

/* The locks stay on the NAS, for the next run. It adds a last job to `rpcbind`. */
void locks_stop(struct locks *locks);

/* Once those jobs have finished. Returns false, and frees nothing, if the disk is stuck. */
bool locks_free(struct locks *locks);

/* How many owners have a lock over that link. */
unsigned locks_held_on(const struct locks *locks, const struct monitored_link *mlink);

/* Why the kernel cannot reach the lock manager, and the way out; or NULL. */
const char *locks_errmsg(const struct locks *locks);

/* For status. */
json_t *locks_report(const struct locks *locks);
void locks_add_warnings(const struct locks *locks, json_t *warnings, int64_t now);

#endif
