/*
 * The control socket, which any user may open: one line of JSON in, one line out. A command that
 * takes a while sends lines of progress before that. Main thread.
 */
#ifndef PROXY_CONTROL_SERVER_H
#define PROXY_CONTROL_SERVER_H

#include <event2/event.h>
#include <jansson.h>

#include "nfs/credential.h"

struct control_server;

/* One connection. */
struct visitor;

/* Replies to the visitor or keeps it. Returns false, doing neither, for an unknown command. */
typedef bool control_handler(void *context, struct visitor *visitor, const char *command,
			     const json_t *request);

/* Logs the cause and returns NULL on failure. */
struct control_server *control_server_new(struct event_base *base, const char *path,
					  control_handler *handler, void *context);
void control_server_free(struct control_server *server);

/* Who has connected, as this host's NFS client would put it. */
bool visitor_credential(const struct visitor *visitor, struct credential *credential);

/* After either, the visitor is the caller's no longer. The reply is taken over. */
void visitor_reply(struct visitor *visitor, json_t *reply);
void visitor_refuse(struct visitor *visitor, const char *cause);

/* Has it wait for its reply without limit. If it leaves before, left() is the last heard of it. */
void visitor_keep(struct visitor *visitor, void (*left)(void *context), void *context);

/* Takes over a line for a kept visitor, and drops it if earlier ones are still unread. */
void visitor_inform(struct visitor *visitor, json_t *line);

/* Takes over a line for a kept visitor, whatever is unread. The caller sets the limit. */
void visitor_send(struct visitor *visitor, json_t *line);
size_t visitor_backlog(const struct visitor *visitor);

#endif
