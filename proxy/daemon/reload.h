/*
 * Reads the conf file and its certificates again, checks them, and puts them in force while the
 * workers pause. A file that is refused changes nothing. Main thread.
 */
#ifndef PROXY_DAEMON_RELOAD_H
#define PROXY_DAEMON_RELOAD_H

#include "proxy/daemon/daemon.h"

struct reloader *reload_new(struct daemon *daemon);

/* Once the control socket is closed. Returns false, and frees nothing, if its thread is stuck. */
bool reload_free(struct reloader *reloader);

/* The outcome goes to the log, and to the visitor unless that is NULL. */
void reload_request(struct reloader *reloader, struct control_conn *conn);

void reload_tick(struct reloader *reloader);

#endif
