#include "proxy/control/server.h"

#include <errno.h>
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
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

/* Those that are kept do not count: each command sets its own limit, and none is pushed out. */
#define MAX_LOOSE 64

/* For the whole of a request and its reply, so that dripping bytes buys no time. */
#define PATIENCE_S 5

struct visitor {
	TAILQ_ENTRY(visitor) entry;
	struct control_server *server;
	struct bufferevent *stream;
	struct event *deadline;
	uid_t uid;
	void (*left)(void *context); /* NULL unless it is kept */
	void *context;
};

struct control_server {
	struct event_base *base;
	struct sockaddr_un address;
	int fd;
	struct acceptor *acceptor;
	control_handler *handler;
	void *context;
	TAILQ_HEAD(, visitor) visitors;
};

static void
dismiss(struct visitor *visitor)
{
	int fd = bufferevent_getfd(visitor->stream);

	if (visitor->left != NULL)
		visitor->left(visitor->context);
	TAILQ_REMOVE(&visitor->server->visitors, visitor, entry);
	event_free(visitor->deadline);
	bufferevent_disable(visitor->stream, EV_READ | EV_WRITE);
	bufferevent_free(visitor->stream);
	acceptor_close(visitor->server->acceptor, fd);
	free(visitor);
}

static void
on_event(struct bufferevent *stream, short what, void *visitor)
{
	(void)stream, (void)what;
	dismiss(visitor);
}

static void
on_deadline(evutil_socket_t fd, short what, void *visitor)
{
	(void)fd, (void)what;
	dismiss(visitor);
}

static void
on_written(struct bufferevent *stream, void *visitor)
{
	(void)stream;
	dismiss(visitor);
}

static void
send_line(struct visitor *visitor, const json_t *line)
{
	char *text = must(json_dumps(line, JSON_COMPACT | JSON_REAL_PRECISION(12)));

	evbuffer_add_printf(bufferevent_get_output(visitor->stream), "%s\n", text);
	free(text);
}

void
visitor_reply(struct visitor *visitor, json_t *reply)
{
	visitor->left = NULL;
	bufferevent_disable(visitor->stream, EV_READ);
	bufferevent_setcb(visitor->stream, NULL, on_written, on_event, visitor);
	send_line(visitor, reply);
	json_decref(reply);
}

void
visitor_refuse(struct visitor *visitor, const char *cause)
{
	json_t *text = json_string(cause);

	/* JSON holds only UTF-8. */
	if (text == NULL)
		text = json_string(ESCAPED(cause));
	visitor_reply(visitor, json_pack("{s:o}", "error", text));
}

/* It is still read from, to notice when it closes. */
static void
discard_input(struct bufferevent *stream, void *visitor)
{
	struct evbuffer *input = bufferevent_get_input(stream);

	(void)visitor;
	evbuffer_drain(input, evbuffer_get_length(input));
}

void
visitor_keep(struct visitor *visitor, void (*left)(void *context), void *context)
{
	visitor->left = left;
	visitor->context = context;
	bufferevent_setcb(visitor->stream, discard_input, NULL, on_event, visitor);
	evtimer_del(visitor->deadline);
}

void
visitor_inform(struct visitor *visitor, json_t *line)
{
	if (evbuffer_get_length(bufferevent_get_output(visitor->stream)) == 0)
		send_line(visitor, line);
	json_decref(line);
}

void
visitor_send(struct visitor *visitor, json_t *line)
{
	send_line(visitor, line);
	json_decref(line);
}

size_t
visitor_backlog(const struct visitor *visitor)
{
	return evbuffer_get_length(bufferevent_get_output(visitor->stream));
}

bool
visitor_credential(const struct visitor *visitor, struct credential *credential)
{
	int fd = bufferevent_getfd(visitor->stream);
	struct ucred peer;
	socklen_t peer_size = sizeof(peer), size = NGROUPS_MAX * sizeof(gid_t);
	gid_t *groups = must(malloc(size));
	bool known = getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &peer_size) == 0 &&
		     getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, groups, &size) == 0;

	if (known) {
		credential_init_root(credential); /* for the host's name */
		credential->uid = peer.uid;
		credential->gid = peer.gid;
		credential->group_count = MIN(size / sizeof(gid_t), CREDENTIAL_MAX_GROUPS);
		for (uint32_t i = 0; i < credential->group_count; i++)
			credential->groups[i] = groups[i];
	}
	free(groups);
	return known;
}

static void
handle(struct visitor *visitor, const char *line, size_t size)
{
	const struct control_server *server = visitor->server;
	json_t *request = json_loadb(line, size, 0, NULL);
	const char *command = json_string_value(json_object_get(request, "command"));

	if (command == NULL)
		visitor_refuse(visitor, "a request is one line of JSON with a \"command\"");
	else if (!server->handler(server->context, visitor, command, request))
		visitor_refuse(visitor, "this nfsplusd does not know that command");
	json_decref(request);
}

static void
on_input(struct bufferevent *stream, void *argument)
{
	struct visitor *visitor = argument;
	struct evbuffer *input = bufferevent_get_input(stream);
	size_t size;
	char *line = evbuffer_readln(input, &size, EVBUFFER_EOL_LF);

	if (line != NULL)
		handle(visitor, line, size);
	else if (evbuffer_get_length(input) >= MAX_REQUEST)
		visitor_refuse(visitor, "the request is longer than 64 KiB");
	free(line);
}

static unsigned
count_loose(const struct control_server *server, const uid_t *uid)
{
	const struct visitor *visitor;
	unsigned count = 0;

	TAILQ_FOREACH(visitor, &server->visitors, entry)
		count += visitor->left == NULL && (uid == NULL || visitor->uid == *uid);
	return count;
}

/* The oldest of the user who has most, but never root's for another user's sake. */
static struct visitor *
choose_victim(const struct control_server *server, struct visitor *newcomer)
{
	struct visitor *visitor, *victim = newcomer;
	unsigned most = 0;

	TAILQ_FOREACH(visitor, &server->visitors, entry) {
		unsigned count;

		if (visitor->left != NULL || (visitor->uid == 0 && newcomer->uid != 0))
			continue;
		if ((count = count_loose(server, &visitor->uid)) > most) {
			most = count;
			victim = visitor;
		}
	}
	return victim;
}

static void
on_connection(void *context, int fd, const struct sockaddr *from)
{
	static const struct timeval patience = { PATIENCE_S, 0 };
	struct control_server *server = context;
	struct visitor *visitor = NEW(struct visitor);
	struct ucred peer = { .uid = (uid_t)-1 };

	(void)from;
	getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof(peer) });
	visitor->uid = peer.uid;
	visitor->server = server;
	visitor->stream = must(bufferevent_socket_new(server->base, fd, 0));
	visitor->deadline = must(evtimer_new(server->base, on_deadline, visitor));
	evtimer_add(visitor->deadline, &patience);
	bufferevent_setcb(visitor->stream, on_input, NULL, on_event, visitor);
	bufferevent_enable(visitor->stream, EV_READ);
	TAILQ_INSERT_TAIL(&server->visitors, visitor, entry);
	if (count_loose(server, NULL) > MAX_LOOSE)
		dismiss(choose_victim(server, visitor));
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

	if (!fs_make_dir(dirname(folder.sun_path), 0755))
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
		acceptor_keep_spare(server->acceptor);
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
