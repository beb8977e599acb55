/*
 * Takes servers out of use without a failed call: those that root has drained, which outlasts a
 * restart, and those that have left the conf file. Main thread.
 */
#ifndef PROXY_DAEMON_DRAIN_H
#define PROXY_DAEMON_DRAIN_H

#include "proxy/daemon/daemon.h"

#define UNKNOWN_SERVER_MESSAGE                                                                     \
	"no export has that server; give an address that nfsplus-status shows, or a host name of " \
	"the conf file"

/* Reads state_dir, waiting on the disk. Before any monitor is made. */
struct drain_state *drain_open(struct daemon *daemon);

/* Once the control socket is closed, and the disk's jobs have finished. */
void drain_free(struct drain_state *drains);

/* For the monitors. It lasts as long as the drains. */
const struct server_set *drain_server_set(const struct drain_state *drains);

/* Both answer the visitor, a drain once nothing depends on the server any more. */
void drain_server(struct drain_state *drains, struct control_conn *conn, const char *name);
void drain_resume_server(struct drain_state *drains, struct control_conn *conn, const char *name);

/*
 * Before a reload. A server stays drained if `next` has it under another name, and is forgotten
 * soon after if not.
 */
void drain_carry_over(struct drain_state *drains, const struct config *next);

void drain_tick(struct drain_state *drains, int64_t now);

#endif
