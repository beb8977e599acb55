/*
 * The control socket, which any user may open: one line of JSON in, one line out. Main thread.
 */
#ifndef PROXY_CONTROL_SERVER_H
#define PROXY_CONTROL_SERVER_H

#include <event2/event.h>
#include <jansson.h>

struct control_server;

/* Returns the reply, or NULL for a command that it does not know. */
typedef json_t *control_handler(void *context, const char *command);

/* Logs the cause and returns NULL on failure. */
struct control_server *control_server_new(struct event_base *base, const char *path,
					  control_handler *handler, void *context);
void control_server_free(struct control_server *server);

#endif
