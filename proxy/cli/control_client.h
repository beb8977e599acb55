/*
 * The client side of the daemon's control socket. Requests and replies are JSON objects, one per
 * line, and each request uses its own connection. These functions take ownership of the request.
 * Any thread may call them, and they block.
 */
#ifndef PROXY_CLI_CONTROL_CLIENT_H
#define PROXY_CLI_CONTROL_CLIENT_H

#include <jansson.h>

#include "proxy/lib/errmsg.h"

#define CONTROL_CLIENT_TIMEOUT_MS 5000

#define CONTROL_CLIENT_UNKNOWN_FORMAT                                                              \
	"the reply has an unknown format; is nfsplusd of another version?"

/*
 * Sends a request and returns the reply, which the caller releases. Returns NULL if the daemon
 * refuses the request or the whole reply has not arrived within timeout_ms. errmsg then has the
 * cause, which is safe to print.
 */
json_t *control_client_call(const char *path, json_t *request, int timeout_ms,
			    struct errmsg *errmsg);

/* Does the same for a request that consists only of a command name. */
json_t *control_client_query(const char *path, const char *command, int timeout_ms,
			     struct errmsg *errmsg);

/*
 * Runs a long command. Calls progress() for each reply line that has a "progress" member, and
 * returns the first line that has none. That line may have an "error" member. Returns NULL and sets
 * errmsg if the connection fails or the daemon stops sending lines.
 */
json_t *control_client_follow(const char *path, json_t *request,
			      void (*progress)(void *context, const json_t *progress),
			      void *context, struct errmsg *errmsg);

#endif
