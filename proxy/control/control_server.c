#include "proxy/control/control_server.h"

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

#include "proxy/lib/acceptor.h"
#include "proxy/lib/escape.h"
#include "proxy/lib/fs.h"
#include "proxy/lib/log.h"
#include "proxy/lib/memory.h"

#define MAX_REQUEST_SIZE 65536

/* Deferred connections do not count and are never evicted. Their commands limit them. */
#define MAX_SHORT_CONNS 64

/* The timeout covers the whole request and reply, so a client gains nothing by sending slowly. */
#define REQUEST_TIMEOUT_S 5

struct control_conn {
	TAILQ_ENTRY(control_conn) entry;
	struct control_server *server;
	struct bufferevent *stream;
	struct event *deadline;
	uid_t uid;
	void (*on_disconnect)(void *context); /* set while the reply is deferred */
	void *context;
};

struct control_server {
	struct event_base *base;
	struct sockaddr_un address;
	int fd;
	struct acceptor *acceptor;
	control_handler *handler;
	void *context;
	TAILQ_HEAD(, control_conn) conns;
};

static void
close_conn(struct control_conn *conn)
{
	int fd = bufferevent_getfd(conn->stream);

	if (conn->on_disconnect != NULL)
		conn->on_disconnect(conn->context);
	TAILQ_REMOVE(&conn->server->conns, conn, entry);
	event_free(conn->deadline);
	bufferevent_disable(conn->stream, EV_READ | EV_WRITE);
	bufferevent_free(conn->stream);
	acceptor_close(conn->server->acceptor, fd);
	free(conn);
}

static void
on_event(struct bufferevent *stream, short what, void *conn)
{
	(void)stream, (void)what;
	close_conn(conn);
}

static void
on_deadline(evutil_socket_t fd, short what, void *conn)
{
	(void)fd, (void)what;
	close_conn(conn);
}

static void
on_written(struct bufferevent *stream, void *conn)
{
	(void)stream;
	close_conn(conn);
}

void
control_conn_send(struct control_conn *conn, json_t *line)
{
	char *text = must(json_dumps(line, JSON_COMPACT | JSON_REAL_PRECISION(12)));

	evbuffer_add_printf(bufferevent_get_output(conn->stream), "%s\n", text);
	free(text);
	json_decref(line);
}

void
control_conn_reply(struct control_conn *conn, json_t *reply)
{
	conn->on_disconnect = NULL;
	bufferevent_disable(conn->stream, EV_READ);
	bufferevent_setcb(conn->stream, NULL, on_written, on_event, conn);
	control_conn_send(conn, reply);
}

void
control_conn_error(struct control_conn *conn, const char *errmsg)
{
	json_t *text = json_string(errmsg);

	/* JSON holds only UTF-8. */
	if (text == NULL)
		text = json_string(ESCAPED(errmsg));
	control_conn_reply(conn, json_pack("{s:o}", "error", text));
}

/* A deferred connection is still read, in order to notice when it closes. */
static void
discard_input(struct bufferevent *stream, void *conn)
{
	struct evbuffer *input = bufferevent_get_input(stream);

	(void)conn;
	evbuffer_drain(input, evbuffer_get_length(input));
}

void
control_conn_defer(struct control_conn *conn, void (*on_disconnect)(void *context), void *context)
{
	conn->on_disconnect = on_disconnect;
	conn->context = context;
	bufferevent_setcb(conn->stream, discard_input, NULL, on_event, conn);
	evtimer_del(conn->deadline);
}

void
control_conn_send_if_idle(struct control_conn *conn, json_t *line)
{
	if (control_conn_backlog(conn) == 0)
		control_conn_send(conn, line);
	else
		json_decref(line);
}

size_t
control_conn_backlog(const struct control_conn *conn)
{
	return evbuffer_get_length(bufferevent_get_output(conn->stream));
}

bool
control_conn_credential(const struct control_conn *conn, struct credential *credential)
{
	int fd = bufferevent_getfd(conn->stream);
	struct ucred peer;
	socklen_t peer_size = sizeof(peer), size = NGROUPS_MAX * sizeof(gid_t);
	gid_t *groups = must(malloc(size));
	bool known = getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &peer_size) == 0 &&
		     getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, groups, &size) == 0;

	if (known) {
		credential_init_root(credential); /* sets the machine name */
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
handle_request(struct control_conn *conn, const char *line, size_t size)
{
	const struct control_server *server = conn->server;
	json_t *request = json_loadb(line, size, 0, NULL);
	const char *command = json_string_value(json_object_get(request, "command"));

	if (command == NULL)
		control_conn_error(conn, "a request is one line of JSON with a \"command\"");
	else if (!server->handler(server->context, conn, command, request))
		control_conn_error(conn, "this nfsplusd does not know that command");
	json_decref(request);
}

static void
on_input(struct bufferevent *stream, void *argument)
{
	struct control_conn *conn = argument;
	struct evbuffer *input = bufferevent_get_input(stream);
	size_t size;
	char *line = evbuffer_readln(input, &size, EVBUFFER_EOL_LF);

	if (line != NULL)
		handle_request(conn, line, size);
	else if (evbuffer_get_length(input) >= MAX_REQUEST_SIZE)
		control_conn_error(conn, "the request is longer than 64 KiB");
	free(line);
}

static unsigned
count_short_conns(const struct control_server *server, const uid_t *uid)
{
	const struct control_conn *conn;
	unsigned count = 0;

	TAILQ_FOREACH(conn, &server->conns, entry)
		count += conn->on_disconnect == NULL && (uid == NULL || conn->uid == *uid);
	return count;
}

/* Returns the oldest connection of the user with the most. Root loses none to other users. */
static struct control_conn *
choose_victim(const struct control_server *server, struct control_conn *new_conn)
{
	struct control_conn *conn, *victim = new_conn;
	unsigned max_count = 0;

	TAILQ_FOREACH(conn, &server->conns, entry) {
		unsigned count;

		if (conn->on_disconnect != NULL || (conn->uid == 0 && new_conn->uid != 0))
			continue;
		if ((count = count_short_conns(server, &conn->uid)) > max_count) {
			max_count = count;
			victim = conn;
		}
	}
	return victim;
}

static void
on_connection(void *context, int fd, const struct sockaddr *from)
{
	static const struct timeval timeout = { REQUEST_TIMEOUT_S, 0 };
	struct control_server *server = context;
	struct control_conn *conn = NEW(struct control_conn);
	struct ucred peer = { .uid = (uid_t)-1 };

	(void)from;
	getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof(peer) });
	conn->uid = peer.uid;
	conn->server = server;
	conn->stream = must(bufferevent_socket_new(server->base, fd, 0));
	conn->deadline = must(evtimer_new(server->base, on_deadline, conn));
	evtimer_add(conn->deadline, &timeout);
	bufferevent_setcb(conn->stream, on_input, NULL, on_event, conn);
	bufferevent_enable(conn->stream, EV_READ);
	TAILQ_INSERT_TAIL(&server->conns, conn, entry);
	if (count_short_conns(server, NULL) > MAX_SHORT_CONNS)
		close_conn(choose_victim(server, conn));
}

static int
unix_socket(void)
{
	return socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

/* Removes a socket that a killed daemon has left, but not a live socket or any other file. */
static void
remove_if_stale(const struct sockaddr_un *address)
{
	struct stat file;
	int fd;

	if (lstat(address->sun_path, &file) != 0 || !S_ISSOCK(file.st_mode))
		return;
	if ((fd = unix_socket()) < 0)
		return;
	if (connect(fd, (const struct sockaddr *)address, sizeof(*address)) != 0 &&
	    errno == ECONNREFUSED)
		unlink(address->sun_path);
	close(fd);
}

static bool
listen_on(struct control_server *server)
{
	struct sockaddr_un dir = server->address;

	if (!fs_make_dir(dirname(dir.sun_path), 0755))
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
	TAILQ_INIT(&server->conns);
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
	struct control_conn *conn, *next;

	for (conn = TAILQ_FIRST(&server->conns); conn != NULL; conn = next) {
		next = TAILQ_NEXT(conn, entry);
		close_conn(conn);
	}
	acceptor_free(server->acceptor);
	unlink(server->address.sun_path);
	close(server->fd);
	free(server);
}
