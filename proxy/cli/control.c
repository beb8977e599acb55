#include "proxy/cli/control.h"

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

#include "proxy/base/clock.h"
#include "proxy/config/escape.h"

/* Several times the status of the most links that a conf file can have. */
#define MAX_REPLY ((size_t)32 << 20)

/* The daemon sends several lines a second. */
#define FOLLOW_TIMEOUT_MS 30000

struct call {
	int fd;
	int64_t deadline_ms;
	size_t received;
	bool whole; /* the line's end has come */
	int error;
};

static int64_t
now_ms(void)
{
	return clock_now() / MILLISECOND;
}

static bool
fail(struct call *call, int error)
{
	call->error = error;
	return false;
}

/* Socket timeouts, since poll() cannot wait for room in a unix socket's backlog. */
static bool
limit_wait(struct call *call, int direction)
{
	int64_t left = call->deadline_ms - now_ms();
	struct timeval limit = { .tv_sec = left / 1000, .tv_usec = left % 1000 * 1000 };

	if (left <= 0)
		return fail(call, EAGAIN);
	if (setsockopt(call->fd, SOL_SOCKET, direction, &limit, sizeof(limit)) < 0)
		return fail(call, errno);
	return true;
}

static bool
dial(struct call *call, const char *path)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };

	if (strlen(path) >= sizeof(address.sun_path))
		return fail(call, ENAMETOOLONG);
	memcpy(address.sun_path, path, strlen(path) + 1);
	if ((call->fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)) < 0)
		return fail(call, errno);
	if (!limit_wait(call, SO_SNDTIMEO))
		return false;
	return connect(call->fd, (struct sockaddr *)&address, sizeof(address)) == 0 ||
	       fail(call, errno);
}

static bool
send_request(struct call *call, const json_t *request)
{
	size_t size = json_dumpb(request, NULL, 0, JSON_COMPACT), sent = 0;
	char *line = size > 0 ? malloc(size + 1) : NULL;

	if (line == NULL)
		return fail(call, ENOMEM);
	json_dumpb(request, line, size, JSON_COMPACT);
	line[size++] = '\n';
	while (sent < size && call->error == 0 && limit_wait(call, SO_SNDTIMEO)) {
		ssize_t taken = send(call->fd, line + sent, size - sent, MSG_NOSIGNAL);

		if (taken >= 0)
			sent += (size_t)taken;
		else if (errno != EINTR)
			call->error = errno;
	}
	free(line);
	return sent == size;
}

/* Feeds Jansson up to the line's end, and leaves the next line in the socket. */
static size_t
receive(void *buffer, size_t size, void *context)
{
	struct call *call = context;

	while (!call->whole && call->error == 0 && limit_wait(call, SO_RCVTIMEO)) {
		ssize_t got = recv(call->fd, buffer, size, MSG_PEEK);
		const char *end = got > 0 ? memchr(buffer, '\n', (size_t)got) : NULL;

		if (got > 0)
			got = recv(call->fd, buffer,
				   end != NULL ? (size_t)(end + 1 - (char *)buffer) : (size_t)got,
				   0);
		if (got < 0) {
			call->error = errno == EINTR ? 0 : errno;
		} else if (got == 0) {
			call->error = ECONNRESET;
		} else if ((call->received += (size_t)got) > MAX_REPLY) {
			call->error = EMSGSIZE;
		} else {
			call->whole = end != NULL;
			return (size_t)got;
		}
	}
	return 0;
}

static void
explain(int error, int timeout_ms, char cause[CONTROL_CAUSE_SIZE])
{
	if (error == EAGAIN)
		snprintf(cause, CONTROL_CAUSE_SIZE, "no reply for %g s", timeout_ms / 1000.0);
	else if (error == ENOENT || error == ECONNREFUSED)
		snprintf(cause, CONTROL_CAUSE_SIZE, "%s; is nfsplusd running, with this conf file?",
			 strerror(error));
	else
		snprintf(cause, CONTROL_CAUSE_SIZE, "%s", strerror(error));
}

/* Returns the reply if it is an object, and otherwise releases it. */
static json_t *
hang_up(const struct call *call, json_t *reply, int timeout_ms, char cause[CONTROL_CAUSE_SIZE])
{
	if (call->fd >= 0)
		close(call->fd);
	if (call->error != 0)
		explain(call->error, timeout_ms, cause);
	else if (!json_is_object(reply))
		snprintf(cause, CONTROL_CAUSE_SIZE, "the reply is not a JSON object");
	else
		return reply;
	json_decref(reply);
	return NULL;
}

json_t *
control_call(const char *path, const json_t *request, int timeout_ms,
	     char cause[CONTROL_CAUSE_SIZE])
{
	struct call call = { .fd = -1, .deadline_ms = now_ms() + timeout_ms };
	json_t *reply = NULL;
	const char *refusal;

	if (dial(&call, path) && send_request(&call, request))
		reply = json_load_callback(receive, &call, 0, NULL);
	reply = hang_up(&call, reply, timeout_ms, cause);
	if ((refusal = json_string_value(json_object_get(reply, "error"))) == NULL)
		return reply;
	snprintf(cause, CONTROL_CAUSE_SIZE, "the daemon says: %s", ESCAPED(refusal));
	json_decref(reply);
	return NULL;
}

json_t *
control_ask(const char *path, const char *command, int timeout_ms, char cause[CONTROL_CAUSE_SIZE])
{
	json_t *request = json_pack("{s:s}", "command", command);
	json_t *reply = control_call(path, request, timeout_ms, cause);

	json_decref(request);
	return reply;
}

/* Time that we spent suspended must not count against a daemon that has written meanwhile. */
static json_t *
next_line(struct call *call)
{
	struct pollfd input = { .fd = call->fd, .events = POLLIN };
	int ready;

	while ((ready = poll(&input, 1, FOLLOW_TIMEOUT_MS)) < 0 && errno == EINTR)
		continue;
	if (ready <= 0) {
		fail(call, ready == 0 ? EAGAIN : errno);
		return NULL;
	}
	*call = (struct call){ .fd = call->fd, .deadline_ms = now_ms() + FOLLOW_TIMEOUT_MS };
	return json_load_callback(receive, call, 0, NULL);
}

json_t *
control_follow(const char *path, const json_t *request,
	       void (*progress)(void *context, const json_t *progress), void *context,
	       char cause[CONTROL_CAUSE_SIZE])
{
	struct call call = { .fd = -1, .deadline_ms = now_ms() + FOLLOW_TIMEOUT_MS };
	json_t *line = NULL;

	if (dial(&call, path) && send_request(&call, request)) {
		while (json_object_get(line = next_line(&call), "progress") != NULL) {
			progress(context, json_object_get(line, "progress"));
			json_decref(line);
		}
	}
	return hang_up(&call, line, FOLLOW_TIMEOUT_MS, cause);
}
