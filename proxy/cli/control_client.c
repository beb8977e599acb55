#include "proxy/cli/control_client.h"

#include <errno.h>
#include <poll.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/un.h>
#include <unistd.h>

#include "proxy/lib/clock.h"
#include "proxy/lib/escape.h"

/* This is several times the size of the status of the most links that a conf file allows. */
#define MAX_REPLY_SIZE ((size_t)32 << 20)

/*
 * During a long command the daemon sends several lines a second, so this much silence means that it
 * hangs.
 */
#define FOLLOW_TIMEOUT_MS 30000

struct control_exchange {
	int fd;
	int64_t deadline_ms;
	size_t received;
	bool line_complete; /* the newline has been read */
	int error;
};

static int64_t
now_ms(void)
{
	return clock_now() / MILLISECOND;
}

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
	int64_t left = exchange->deadline_ms - now_ms();
	struct timeval timeout = { .tv_sec = left / 1000, .tv_usec = left % 1000 * 1000 };

	if (left <= 0)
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
	size_t size = json_dumpb(request, NULL, 0, JSON_COMPACT), sent = 0;
	char *line = size > 0 ? malloc(size + 1) : NULL;

	if (line == NULL)
		return set_error(exchange, ENOMEM);
	json_dumpb(request, line, size, JSON_COMPACT);
	line[size++] = '\n';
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

static void
format_error(int error, int timeout_ms, char errmsg[CONTROL_CLIENT_ERRMSG_SIZE])
{
	if (error == EAGAIN)
		snprintf(errmsg, CONTROL_CLIENT_ERRMSG_SIZE, "no reply for %g s",
			 timeout_ms / 1000.0);
	else if (error == ENOENT || error == ECONNREFUSED)
		snprintf(errmsg, CONTROL_CLIENT_ERRMSG_SIZE,
			 "%s; is nfsplusd running, with this conf file?", strerror(error));
	else
		snprintf(errmsg, CONTROL_CLIENT_ERRMSG_SIZE, "%s", strerror(error));
}

/*
 * Closes the connection, and returns `reply` if it is an object. Otherwise releases it, sets errmsg
 * and returns NULL.
 */
static json_t *
finish_exchange(const struct control_exchange *exchange, json_t *reply, int timeout_ms,
		char errmsg[CONTROL_CLIENT_ERRMSG_SIZE])
{
	if (exchange->fd >= 0)
		close(exchange->fd);
	if (exchange->error != 0)
		format_error(exchange->error, timeout_ms, errmsg);
	else if (!json_is_object(reply))
		snprintf(errmsg, CONTROL_CLIENT_ERRMSG_SIZE, "the reply is not a JSON object");
	else
		return reply;
	json_decref(reply);
	return NULL;
}

json_t *
control_client_call(const char *path, const json_t *request, int timeout_ms,
		    char errmsg[CONTROL_CLIENT_ERRMSG_SIZE])
{
	struct control_exchange exchange = { .fd = -1, .deadline_ms = now_ms() + timeout_ms };
	json_t *reply = NULL;
	const char *error_text;

	if (connect_socket(&exchange, path) && send_request(&exchange, request))
		reply = json_load_callback(read_line_part, &exchange, 0, NULL);
	reply = finish_exchange(&exchange, reply, timeout_ms, errmsg);
	if ((error_text = json_string_value(json_object_get(reply, "error"))) == NULL)
		return reply;
	snprintf(errmsg, CONTROL_CLIENT_ERRMSG_SIZE, "the daemon says: %s", ESCAPED(error_text));
	json_decref(reply);
	return NULL;
}

json_t *
control_client_query(const char *path, const char *command, int timeout_ms,
		     char errmsg[CONTROL_CLIENT_ERRMSG_SIZE])
{
	json_t *request = json_pack("{s:s}", "command", command);
	json_t *reply = control_client_call(path, request, timeout_ms, errmsg);

	json_decref(request);
	return reply;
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
	*exchange = (struct control_exchange){ .fd = exchange->fd,
					       .deadline_ms = now_ms() + FOLLOW_TIMEOUT_MS };
	return json_load_callback(read_line_part, exchange, 0, NULL);
}

json_t *
control_client_follow(const char *path, const json_t *request,
		      void (*progress)(void *context, const json_t *progress), void *context,
		      char errmsg[CONTROL_CLIENT_ERRMSG_SIZE])
{
	struct control_exchange exchange = { .fd = -1,
					     .deadline_ms = now_ms() + FOLLOW_TIMEOUT_MS };
	json_t *line = NULL;

	if (connect_socket(&exchange, path) && send_request(&exchange, request)) {
		while (json_object_get(line = read_next_line(&exchange), "progress") != NULL) {
			progress(context, json_object_get(line, "progress"));
			json_decref(line);
		}
	}
	return finish_exchange(&exchange, line, FOLLOW_TIMEOUT_MS, errmsg);
}
