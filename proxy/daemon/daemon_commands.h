/* Gives each command of the control socket to the part that serves it. Main thread. */
#ifndef PROXY_DAEMON_DAEMON_COMMANDS_H
#define PROXY_DAEMON_DAEMON_COMMANDS_H

#include "proxy/control/control_server.h"

/* The context of both is the struct daemon. */

/* A control_handler. */
bool daemon_commands_dispatch(void *context, struct control_conn *conn, const char *command,
			      const json_t *request);

/* The reply to "status". */
json_t *daemon_commands_status(void *context);

#endif
