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
struct control_conn;

/* A handler replies or calls control_conn_defer(). For an unknown command it returns false. */
typedef bool control_handler(void *context, struct control_conn *conn, const char *command,
			     const json_t *request);

/* Logs the cause and returns NULL on failure. */
struct control_server *control_server_new(struct event_base *base, const char *path,
					  control_handler *handler, void *context);
void control_server_free(struct control_server *server);

/* Gets the client's credential from the kernel, as this host's NFS client would send it. */
bool control_conn_credential(const struct control_conn *conn, struct credential *credential);

/* These send the final reply, and end the use of `conn`. The first one frees `reply`. */
void control_conn_reply(struct control_conn *conn, json_t *reply);
void control_conn_error(struct control_conn *conn, const char *errmsg);

/*
 * Lets `conn` wait for its reply with no timeout. If the client disconnects first, `on_disconnect`
 * is called and `conn` is freed.
 */
void control_conn_defer(struct control_conn *conn, void (*on_disconnect)(void *context),
			void *context);

/*
 * These send `line` on a deferred connection, and free it. control_conn_send_if_idle() drops it if
 * earlier output is unread. Otherwise the caller must limit that backlog, in bytes.
 */
void control_conn_send(struct control_conn *conn, json_t *line);
void control_conn_send_if_idle(struct control_conn *conn, json_t *line);
size_t control_conn_backlog(const struct control_conn *conn);

#endif
