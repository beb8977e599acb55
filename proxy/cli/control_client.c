#include "proxy/cli/control_client.h"

#include <errno.h>
#include <poll.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "proxy/lib/clock.h"
#include "proxy/lib/escape.h"
#include "proxy/lib/memory.h"

/* This is several times the size of the status of the most links that a conf file allows. */
#define MAX_REPLY_SIZE ((size_t)32 << 20)

/*
 * During a long command the daemon sends several lines a second, so this much silence means that it
 * hangs.
 */
#define FOLLOW_TIMEOUT_MS 30000

struct control_exchange {
	int fd;
	int64_t deadline;
	size_t received;
	bool line_complete; /* the newline has been read */
	int error;
};

static bool
set_error(struct control_exchange *exchange, int error)
{
	exchange->error = error;
	return false;
}

/*
 * Sets SO_SNDTIMEO or SO_RCVTIMEO to the time that is left. poll() would not do, because it cannot
 * wait for room in the backlog of a unix socket.
 */
static bool
set_socket_timeout(struct control_exchange *exchange, int option)
{
	int64_t left = exchange->deadline - clock_now();
	struct timeval timeout = clock_timeval(left);

	if (left < MILLISECOND) /* a timeout of 0 would never end */
		return set_error(exchange, EAGAIN);
	if (setsockopt(exchange->fd, SOL_SOCKET, option, &timeout, sizeof(timeout)) < 0)
		return set_error(exchange, errno);
	return true;
}

static bool
connect_socket(struct control_exchange *exchange, const char *path)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };

	if (strlen(path) >= sizeof(address.sun_path))
		return set_error(exchange, ENAMETOOLONG);
	memcpy(address.sun_path, path, strlen(path) + 1);
	if ((exchange->fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)) < 0)
		return set_error(exchange, errno);
	if (!set_socket_timeout(exchange, SO_SNDTIMEO))
		return false;
	return connect(exchange->fd, (struct sockaddr *)&address, sizeof(address)) == 0 ||
	       set_error(exchange, errno);
}

static bool
send_request(struct control_exchange *exchange, const json_t *request)
{
	char *line = must(json_dumps(request, JSON_COMPACT));
	size_t size = strlen(line) + 1, sent = 0;

	line[size - 1] = '\n';
	while (sent < size && exchange->error == 0 && set_socket_timeout(exchange, SO_SNDTIMEO)) {
		ssize_t written = send(exchange->fd, line + sent, size - sent, MSG_NOSIGNAL);

		if (written >= 0)
			sent += (size_t)written;
		else if (errno != EINTR)
			exchange->error = errno;
	}
	free(line);
	return sent == size;
}

/*
 * This is the read callback for json_load_callback(). It reads no further than the newline, so that
 * the next line stays in the socket.
 */
static size_t
read_line_part(void *buffer, size_t size, void *context)
{
	struct control_exchange *exchange = context;

	while (!exchange->line_complete && exchange->error == 0 &&
	       set_socket_timeout(exchange, SO_RCVTIMEO)) {
		ssize_t received = recv(exchange->fd, buffer, size, MSG_PEEK);
		const char *end = received > 0 ? memchr(buffer, '\n', (size_t)received) : NULL;

		if (received > 0)
			received = recv(exchange->fd, buffer,
					end != NULL ? (size_t)(end + 1 - (char *)buffer)
						    : (size_t)received,
					0);
		if (received < 0) {
			exchange->error = errno == EINTR ? 0 : errno;
		} else if (received == 0) {
			exchange->error = ECONNRESET;
		} else if ((exchange->received += (size_t)received) > MAX_REPLY_SIZE) {
			exchange->error = EMSGSIZE;
		} else {
			exchange->line_complete = end != NULL;
			return (size_t)received;
		}
	}
	return 0;
}

/* Closes the connection. Returns `reply` if it is an object, and otherwise sets errmsg. */
static json_t *
finish_exchange(const struct control_exchange *exchange, json_t *reply, int timeout_ms,
		struct errmsg *errmsg)
{
	if (exchange->fd >= 0)
		close(exchange->fd);
	if (exchange->error == EAGAIN)
		errmsg_set(errmsg, "no reply for %g s", timeout_ms / 1000.0);
	else if (exchange->error == ENOENT || exchange->error == ECONNREFUSED)
		errmsg_set(errmsg, "%s; is nfsplusd running, with this conf file?",
			   strerror(exchange->error));
	else if (exchange->error != 0)
		errmsg_set(errmsg, "%s", strerror(exchange->error));
	else if (!json_is_object(reply))
		errmsg_set(errmsg, "the reply is not a JSON object");
	else
		return reply;
	json_decref(reply);
	return NULL;
}

json_t *
control_client_call(const char *path, json_t *request, int timeout_ms, struct errmsg *errmsg)
{
	struct control_exchange exchange = { .fd = -1,
					     .deadline = clock_now() + timeout_ms * MILLISECOND };
	json_t *reply = NULL;
	const char *error_text;

	if (connect_socket(&exchange, path) && send_request(&exchange, request))
		reply = json_load_callback(read_line_part, &exchange, 0, NULL);
	json_decref(request);
	reply = finish_exchange(&exchange, reply, timeout_ms, errmsg);
	if ((error_text = json_string_value(json_object_get(reply, "error"))) == NULL)
		return reply;
	errmsg_set(errmsg, "the daemon says: %s", ESCAPED(error_text));
	json_decref(reply);
	return NULL;
}

json_t *
control_client_query(const char *path, const char *command, int timeout_ms, struct errmsg *errmsg)
{
	return control_client_call(path, json_pack("{s:s}", "command", command), timeout_ms,
				   errmsg);
}

/*
 * Waits with poll() before it sets a deadline. Otherwise, time during which this process was
 * suspended would count against a daemon that has written in the meantime.
 */
static json_t *
read_next_line(struct control_exchange *exchange)
{
	struct pollfd input = { .fd = exchange->fd, .events = POLLIN };
	int ready;

	while ((ready = poll(&input, 1, FOLLOW_TIMEOUT_MS)) < 0 && errno == EINTR)
		continue;
	if (ready <= 0) {
		set_error(exchange, ready == 0 ? EAGAIN : errno);
		return NULL;
	}
	*exchange = (struct control_exchange){
		.fd = exchange->fd, .deadline = clock_now() + FOLLOW_TIMEOUT_MS * MILLISECOND
	};
	return json_load_callback(read_line_part, exchange, 0, NULL);
}

json_t *
control_client_follow(const char *path, json_t *request,
		      void (*progress)(void *context, const json_t *progress), void *context,
		      struct errmsg *errmsg)
{
	struct control_exchange exchange = {
		.fd = -1, .deadline = clock_now() + FOLLOW_TIMEOUT_MS * MILLISECOND
	};
	json_t *line = NULL;

	if (connect_socket(&exchange, path) && send_request(&exchange, request)) {
		while (json_object_get(line = read_next_line(&exchange), "progress") != NULL) {
			progress(context, json_object_get(line, "progress"));
			json_decref(line);
		}
	}
	json_decref(request);
	return finish_exchange(&exchange, line, FOLLOW_TIMEOUT_MS, errmsg);
}
