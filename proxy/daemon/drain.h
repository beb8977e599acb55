/*
 * Takes servers out of use without failing a call. That applies to servers that root has drained,
 * which stay drained across restarts, and to those that have left the conf file. A link is unused
 * once it has no calls in flight, no locks, and no uncommitted data that only it can reach. Only
 * the main thread may call these functions.
 */
#ifndef PROXY_DAEMON_DRAIN_H
#define PROXY_DAEMON_DRAIN_H

#include "proxy/daemon/daemon.h"

/* Reads the drained servers from state_dir, which blocks. Call it before any monitor is created. */
struct drain_state *drain_open(struct daemon *daemon);

/* Call this after the control socket is closed and state_queue has finished. */
void drain_free(struct drain_state *drains);

/* Returns the drained servers, for the monitors. The set is valid until drain_free(). */
const struct server_set *drain_server_set(const struct drain_state *drains);

/*
 * These serve the commands of the same names. drain_server() replies only when nothing uses the
 * server any more. drain_declare_dead() ends the server's fences.
 */
void drain_server(struct daemon *daemon, struct control_conn *conn, const char *name);
void drain_resume_server(struct daemon *daemon, struct control_conn *conn, const char *name);
void drain_declare_dead(struct daemon *daemon, struct control_conn *conn, const char *name);

/*
 * Call this before a reload. A drained server stays drained if `next` lists it under another name.
 * Otherwise it is forgotten soon afterwards.
 */
void drain_carry_over(struct drain_state *drains, const struct config *next);

void drain_tick(struct drain_state *drains, int64_t now);

#endif
