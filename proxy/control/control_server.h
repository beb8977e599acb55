/*
 * The server of the control socket, which any user may open. A connection carries one request and
 * one reply, each a line of JSON. A long-running command sends progress lines before its reply.
 * Main thread only.
 */
#ifndef PROXY_CONTROL_CONTROL_SERVER_H
#define PROXY_CONTROL_CONTROL_SERVER_H

#include <event2/event.h>
#include <jansson.h>

#include "nfs/credential.h"

struct control_server;

/* One client's connection. */
struct control_conn;

/*
 * Handles a request, by replying or by calling control_conn_defer(). For an unknown command, it
 * does neither and returns false.
 */
typedef bool control_handler(void *context, struct control_conn *conn, const char *command,
			     const json_t *request);

/* Logs the cause and returns NULL on failure. */
struct control_server *control_server_new(struct event_base *base, const char *path,
					  control_handler *handler, void *context);
void control_server_free(struct control_server *server);

/*
 * Gets the client's credential from the kernel, in the form that this host's NFS client would send.
 */
bool control_conn_credential(const struct control_conn *conn, struct credential *credential);

/*
 * These send the final reply, after which the caller may not use `conn`. control_conn_reply() takes
 * ownership of `reply`.
 */
void control_conn_reply(struct control_conn *conn, json_t *reply);
void control_conn_error(struct control_conn *conn, const char *errmsg);

/*
 * Lets `conn` wait for its reply with no timeout. If the client disconnects first, `on_disconnect`
 * is called and `conn` is freed.
 */
void control_conn_defer(struct control_conn *conn, void (*on_disconnect)(void *context),
			void *context);

/*
 * Sends a line on a deferred connection, or drops it if earlier output is still unread. Takes
 * ownership of `line`.
 */
void control_conn_send_if_idle(struct control_conn *conn, json_t *line);

/*
 * Sends a line on a deferred connection, and takes ownership of it. The caller must limit the
 * unread bytes, which control_conn_backlog() returns.
 */
void control_conn_send(struct control_conn *conn, json_t *line);
size_t control_conn_backlog(const struct control_conn *conn);

#endif
