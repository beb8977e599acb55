/*
 * Reloads the conf file and its certificates. A separate thread reads them. The main thread then
 * checks the new config, and applies it while the workers are paused. A file that is refused
 * changes nothing. Only the main thread may call these functions.
 */
#ifndef PROXY_DAEMON_RELOAD_H
#define PROXY_DAEMON_RELOAD_H

#include "proxy/daemon/daemon.h"

struct reloader *reload_new(struct daemon *daemon);

/* Close the control socket first. If the reading thread is stuck, this fails and frees nothing. */
bool reload_free(struct reloader *reloader);

/* Requests a reload. The result is logged, and is also sent to `conn` unless that is NULL. */
void reload_request(struct reloader *reloader, struct control_conn *conn);

/* Starts a requested reload that had to wait. */
void reload_tick(struct reloader *reloader);

#endif
