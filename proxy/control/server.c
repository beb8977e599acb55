#include "proxy/control/server.h"

#include <errno.h>
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "proxy/base/acceptor.h"
#include "proxy/base/log.h"
#include "proxy/base/memory.h"
#include "proxy/config/escape.h"
#include "proxy/state/file.h"

#define MAX_REQUEST 65536
#define MAX_VISITORS 64 /* past it, the oldest makes room */
#define PATIENCE_S 5

struct visitor {
	TAILQ_ENTRY(visitor) entry;
	struct control_server *server;
	struct bufferevent *stream;
};

struct control_server {
	struct event_base *base;
	struct sockaddr_un address;
	int fd;
	struct acceptor *acceptor;
	control_handler *handler;
	void *context;
	TAILQ_HEAD(, visitor) visitors;
	unsigned visitor_count;
};

static void
dismiss(struct visitor *visitor)
{
	TAILQ_REMOVE(&visitor->server->visitors, visitor, entry);
	visitor->server->visitor_count--;
	bufferevent_free(visitor->stream);
	free(visitor);
}

static void
on_event(struct bufferevent *stream, short what, void *visitor)
{
	(void)stream, (void)what;
	dismiss(visitor);
}

static void
on_written(struct bufferevent *stream, void *visitor)
{
	(void)stream;
	dismiss(visitor);
}

static json_t *
refusal(const char *text)
{
	return json_pack("{s:s}", "error", text);
}

static json_t *
handle(struct control_server *server, const char *line, size_t size)
{
	json_t *request = json_loadb(line, size, 0, NULL), *reply;
	const char *command = json_string_value(json_object_get(request, "command"));

	if (command == NULL)
		reply = refusal("a request is one line of JSON with a \"command\"");
	else if ((reply = server->handler(server->context, command)) == NULL)
		reply = refusal("this nfsplusd does not know that command");
	json_decref(request);
	return reply;
}

static void
send_reply(struct visitor *visitor, json_t *reply)
{
	char *text = must(json_dumps(reply, JSON_COMPACT | JSON_REAL_PRECISION(12)));

	bufferevent_disable(visitor->stream, EV_READ);
	bufferevent_setcb(visitor->stream, NULL, on_written, on_event, visitor);
	evbuffer_add_printf(bufferevent_get_output(visitor->stream), "%s\n", text);
	free(text);
	json_decref(reply);
}

static void
on_input(struct bufferevent *stream, void *argument)
{
	struct visitor *visitor = argument;
	struct evbuffer *input = bufferevent_get_input(stream);
	size_t size;
	char *line = evbuffer_readln(input, &size, EVBUFFER_EOL_LF);

	if (line != NULL)
		send_reply(visitor, handle(visitor->server, line, size));
	else if (evbuffer_get_length(input) >= MAX_REQUEST)
		send_reply(visitor, refusal("the request is longer than 64 KiB"));
	free(line);
}

static void
on_connection(void *context, int fd, const struct sockaddr *from)
{
	static const struct timeval patience = { PATIENCE_S, 0 };
	struct control_server *server = context;
	struct visitor *visitor = NEW(struct visitor);

	(void)from;
	if (server->visitor_count == MAX_VISITORS)
		dismiss(TAILQ_FIRST(&server->visitors));
	visitor->server = server;
	visitor->stream = must(bufferevent_socket_new(server->base, fd, BEV_OPT_CLOSE_ON_FREE));
	bufferevent_setcb(visitor->stream, on_input, NULL, on_event, visitor);
	bufferevent_set_timeouts(visitor->stream, &patience, &patience);
	bufferevent_enable(visitor->stream, EV_READ);
	TAILQ_INSERT_TAIL(&server->visitors, visitor, entry);
	server->visitor_count++;
}

static int
unix_socket(void)
{
	return socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

/* Removes the socket that a killed daemon left, and nothing else. */
static void
remove_if_stale(const struct sockaddr_un *address)
{
	struct stat file;
	int fd;

	if (lstat(address->sun_path, &file) != 0 || !S_ISSOCK(file.st_mode))
		return;
	fd = unix_socket();
	if (fd < 0)
		return;
	if (connect(fd, (const struct sockaddr *)address, sizeof(*address)) != 0 &&
	    errno == ECONNREFUSED)
		unlink(address->sun_path);
	close(fd);
}

static bool
listen_on(struct control_server *server)
{
	struct sockaddr_un folder = server->address;

	if (!make_folder(dirname(folder.sun_path), 0755))
		return false;
	remove_if_stale(&server->address);
	server->fd = unix_socket();
	return server->fd >= 0 &&
	       bind(server->fd, (struct sockaddr *)&server->address, sizeof(server->address)) ==
		       0 &&
	       chmod(server->address.sun_path, 0666) == 0 && listen(server->fd, SOMAXCONN) == 0;
}

struct control_server *
control_server_new(struct event_base *base, const char *path, control_handler *handler,
		   void *context)
{
	struct control_server *server = NEW(struct control_server);

	*server = (struct control_server){ .base = base,
					   .address.sun_family = AF_UNIX,
					   .fd = -1,
					   .handler = handler,
					   .context = context };
	snprintf(server->address.sun_path, sizeof(server->address.sun_path), "%s", path);
	TAILQ_INIT(&server->visitors);
	if (listen_on(server)) {
		server->acceptor = acceptor_new(base, server->fd, on_connection, server);
		return server;
	}
	if (errno == EADDRINUSE)
		log_error("the control socket %s is in use, by another nfsplusd or as a file; stop "
			  "that program, or set another control in [proxy]",
			  ESCAPED(path));
	else
		log_error("cannot make the control socket %s: %s", ESCAPED(path),
			  ERROR_TEXT(errno));
	if (server->fd >= 0)
		close(server->fd);
	free(server);
	return NULL;
}

void
control_server_free(struct control_server *server)
{
	struct visitor *visitor, *next;

	for (visitor = TAILQ_FIRST(&server->visitors); visitor != NULL; visitor = next) {
		next = TAILQ_NEXT(visitor, entry);
		dismiss(visitor);
	}
	acceptor_free(server->acceptor);
	unlink(server->address.sun_path);
	close(server->fd);
	free(server);
}
