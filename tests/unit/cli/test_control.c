/* The control client, against a daemon that says what the test tells it to. */
#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cmocka.h>

#include "proxy/cli/control.h"

struct daemon {
	const char *reply;
	bool hangs_up;
	int listener;
	char request[64];
};

static void *
serve(void *context)
{
	struct daemon *daemon = context;
	int fd = accept(daemon->listener, NULL, NULL);
	char byte;

	recv(fd, daemon->request, sizeof(daemon->request) - 1, 0);
	for (const char *next = daemon->reply; *next != '\0'; next++)
		send(fd, next, 1, MSG_NOSIGNAL);
	if (!daemon->hangs_up)
		recv(fd, &byte, 1, 0);
	close(fd);
	return NULL;
}

static json_t *
call(struct daemon *daemon, int timeout_ms, char cause[CONTROL_CAUSE_SIZE])
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	json_t *request = json_pack("{s:s}", "command", "status"), *reply;
	pthread_t thread;

	snprintf(address.sun_path, sizeof(address.sun_path), "test_control.%d.sock", (int)getpid());
	daemon->listener = socket(AF_UNIX, SOCK_STREAM, 0);
	assert_int_equal(bind(daemon->listener, (struct sockaddr *)&address, sizeof(address)), 0);
	assert_int_equal(listen(daemon->listener, 1), 0);
	assert_int_equal(pthread_create(&thread, NULL, serve, daemon), 0);
	reply = control_call(address.sun_path, request, timeout_ms, cause);
	pthread_join(thread, NULL);
	close(daemon->listener);
	unlink(address.sun_path);
	json_decref(request);
	return reply;
}

static void
a_line_in_pieces_is_a_reply(void **state)
{
	struct daemon daemon = { .reply = "{\"format\":1}\n" };
	char cause[CONTROL_CAUSE_SIZE];
	json_t *reply = call(&daemon, CONTROL_TIMEOUT_MS, cause);

	(void)state;
	assert_string_equal(daemon.request, "{\"command\":\"status\"}\n");
	assert_int_equal(json_integer_value(json_object_get(reply, "format")), 1);
	json_decref(reply);
}

static void
anything_else_has_a_cause(void **state)
{
	char cause[CONTROL_CAUSE_SIZE];

	(void)state;
	assert_null(call(&(struct daemon){ .reply = "{\"error\":\"a\\tb\"}\n" }, CONTROL_TIMEOUT_MS,
			 cause));
	assert_string_equal(cause, "the daemon says: a\\x09b");
	assert_null(call(&(struct daemon){ .reply = "[]\n" }, CONTROL_TIMEOUT_MS, cause));
	assert_string_equal(cause, "the reply is not a JSON object");
	assert_null(call(&(struct daemon){ .reply = "{", .hangs_up = true }, CONTROL_TIMEOUT_MS,
			 cause));
	assert_string_equal(cause, "Connection reset by peer");
	assert_null(call(&(struct daemon){ .reply = "{" }, 500, cause));
	assert_string_equal(cause, "no reply for 0.5 s");
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_line_in_pieces_is_a_reply),
		cmocka_unit_test(anything_else_has_a_cause),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
