/*
 * Takes servers out of use without a failed call: those that root has drained, which outlasts a
 * restart, and those that have left the conf file. Main thread.
 */
#ifndef PROXY_DAEMON_DRAINS_H
#define PROXY_DAEMON_DRAINS_H

#include "proxy/daemon/parts.h"

#define UNKNOWN_SERVER                                                                             \
	"no export has that server; give an address that nfsplus-status shows, or a host name of " \
	"the conf file"

/* Reads state_dir, waiting on the disk. Before any monitor is made. */
struct drains *drains_open(struct daemon *daemon);

/* Once the control socket is closed, and the disk's jobs have finished. */
void drains_free(struct drains *drains);

/* For the monitors. It lasts as long as the drains. */
const struct server_set *drains_servers(const struct drains *drains);

/* Both answer the visitor, a drain once nothing depends on the server any more. */
void drains_drain(struct drains *drains, struct visitor *visitor, const char *name);
void drains_resume(struct drains *drains, struct visitor *visitor, const char *name);

/*
 * Before a reload. A server stays drained if `next` has it under another name, and is forgotten
 * soon after if not.
 */
void drains_carry_over(struct drains *drains, const struct config *next);

void drains_tick(struct drains *drains, int64_t now);

#endif
