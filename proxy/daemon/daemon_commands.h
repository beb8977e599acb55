/*
 * Passes each command from the control socket to the module that serves it. The `context` of both
 * functions is the struct daemon. Only the main thread may call them.
 */
#ifndef PROXY_DAEMON_DAEMON_COMMANDS_H
#define PROXY_DAEMON_DAEMON_COMMANDS_H

#include "proxy/control/control_server.h"

/* This is the control server's handler. It returns false for an unknown command. */
bool daemon_commands_dispatch(void *context, struct control_conn *conn, const char *command,
			      const json_t *request);

/* Returns the status report as an unprivileged user sees it, for the metrics listener. */
json_t *daemon_commands_status(void *context);

#endif
