/*
 * The NLM lock manager for this host's kernel. It takes each lock on the NAS, or grants it itself
 * under `locks = local`. It also recovers the locks of an earlier run, and warns of mounts whose
 * options contradict the setting. lock_table.h describes the data structures. Main thread only.
 */
#ifndef PROXY_LOCKS_LOCKS_H
#define PROXY_LOCKS_LOCKS_H

#include <jansson.h>

#include "proxy/export/monitor.h"

struct locks;
struct meta;

/*
 * `monitors` must have an entry for each export by the time that the event loop runs. `rpcbind`
 * runs the blocking calls to rpcbind.
 */
struct locks *locks_new(struct event_base *base, const struct active_config *active,
			struct monitor *const *monitors, struct workqueue *rpcbind);

/*
 * Restores the saved locks, which blocks on the disk, and starts to register with rpcbind. Logs the
 * cause and returns false on failure.
 */
bool locks_start(struct locks *locks);

/* Gives the lock manager the cache that it must revalidate. Call it before the event loop runs. */
void locks_attach(struct locks *locks, struct meta *meta);

void locks_tick(struct locks *locks, int64_t now);

/*
 * Stops serving, and queues the work that gives lockd its rpcbind entries back. The locks stay on
 * the NAS for the next run.
 */
void locks_stop(struct locks *locks);

/* Call this after the `rpcbind` workqueue. If the disk is stuck, it fails and frees nothing. */
bool locks_free(struct locks *locks);

/* Returns the number of owners that hold a lock over that link. */
unsigned locks_held_on(const struct locks *locks, const struct monitored_link *mlink);

/* Returns why the kernel cannot reach our lock manager and how to fix that, or NULL. */
const char *locks_errmsg(const struct locks *locks);

/* These give the "nas_locks" object and the warnings of the status report. */
json_t *locks_report(const struct locks *locks);
void locks_add_warnings(const struct locks *locks, json_t *warnings, int64_t now);

#endif
