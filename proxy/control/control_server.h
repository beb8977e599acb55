/*
 * The control socket, which any user may open: one line of JSON in, one line out. A command that
 * takes a while sends lines of progress before that. Main thread.
 */
#ifndef PROXY_CONTROL_CONTROL_SERVER_H
#define PROXY_CONTROL_CONTROL_SERVER_H

#include <event2/event.h>
#include <jansson.h>

#include "nfs/credential.h"

struct control_server;

/* One connection. */
struct control_conn;

/* Replies to the visitor or keeps it. Returns false, doing neither, for an unknown command. */
typedef bool control_handler(void *context, struct control_conn *conn, const char *command,
			     const json_t *request);

/* Logs the cause and returns NULL on failure. */
struct control_server *control_server_new(struct event_base *base, const char *path,
					  control_handler *handler, void *context);
void control_server_free(struct control_server *server);

/* Who has connected, as this host's NFS client would put it. */
bool control_conn_credential(const struct control_conn *conn, struct credential *credential);

/* After either, the visitor is the caller's no longer. The reply is taken over. */
void control_conn_reply(struct control_conn *conn, json_t *reply);
void control_conn_error(struct control_conn *conn, const char *errmsg);

/* Has it wait for its reply without limit. If it leaves before, left() is the last heard of it. */
void control_conn_defer(struct control_conn *conn, void (*on_disconnect)(void *context),
			void *context);

/* Takes over a line for a kept visitor, and drops it if earlier ones are still unread. */
void control_conn_send_if_idle(struct control_conn *conn, json_t *line);

/* Takes over a line for a kept visitor, whatever is unread. The caller sets the limit. */
void control_conn_send(struct control_conn *conn, json_t *line);
size_t control_conn_backlog(const struct control_conn *conn);

#endif
