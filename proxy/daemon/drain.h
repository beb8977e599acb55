/*
 * Takes servers out of use without failing a call. That applies to servers that root has drained,
 * which stay drained across restarts, and to those that have left the conf file. A link is unused
 * once it has no calls in flight, no locks, and no uncommitted data that only it can reach. Only
 * the main thread may call these functions.
 */
#ifndef PROXY_DAEMON_DRAIN_H
#define PROXY_DAEMON_DRAIN_H

#include "proxy/daemon/daemon.h"

#define UNKNOWN_SERVER_MESSAGE                                                                     \
	"no export has that server; give an address that nfsplus-status shows, or a host name of " \
	"the conf file"

/* Reads the drained servers from state_dir, which blocks. Call it before any monitor is created. */
struct drain_state *drain_open(struct daemon *daemon);

/* Call this after the control socket is closed and disk_queue has finished. */
void drain_free(struct drain_state *drains);

/* Returns the drained servers, for the monitors. The set is valid until drain_free(). */
const struct server_set *drain_server_set(const struct drain_state *drains);

/* Both reply on `conn`. drain_server() does so only when nothing uses the server any more. */
void drain_server(struct drain_state *drains, struct control_conn *conn, const char *name);
void drain_resume_server(struct drain_state *drains, struct control_conn *conn, const char *name);

/*
 * Call this before a reload. A drained server stays drained if `next` lists it under another name.
 * Otherwise it is forgotten soon afterwards.
 */
void drain_carry_over(struct drain_state *drains, const struct config *next);

void drain_tick(struct drain_state *drains, int64_t now);

#endif
