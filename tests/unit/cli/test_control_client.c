/* Tests the control client against a fake daemon that sends a given reply. */
#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cmocka.h>

#include "proxy/cli/control_client.h"

struct fake_daemon {
	const char *reply;
	bool closes_early;
	int listener;
	char request[64];
};

static void *
serve(void *context)
{
	struct fake_daemon *daemon = context;
	int fd = accept(daemon->listener, NULL, NULL);
	char byte;

	recv(fd, daemon->request, sizeof(daemon->request) - 1, 0);
	for (const char *next = daemon->reply; *next != '\0'; next++)
		send(fd, next, 1, MSG_NOSIGNAL);
	if (!daemon->closes_early)
		recv(fd, &byte, 1, 0);
	close(fd);
	return NULL;
}

static json_t *
call_fake_daemon(struct fake_daemon *daemon, int timeout_ms, struct errmsg *errmsg)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	json_t *request = json_pack("{s:s}", "command", "status"), *reply;
	pthread_t thread;

	snprintf(address.sun_path, sizeof(address.sun_path), "test_control.%d.sock", (int)getpid());
	daemon->listener = socket(AF_UNIX, SOCK_STREAM, 0);
	assert_int_equal(bind(daemon->listener, (struct sockaddr *)&address, sizeof(address)), 0);
	assert_int_equal(listen(daemon->listener, 1), 0);
	assert_int_equal(pthread_create(&thread, NULL, serve, daemon), 0);
	reply = control_client_call(address.sun_path, request, timeout_ms, errmsg);
	pthread_join(thread, NULL);
	close(daemon->listener);
	unlink(address.sun_path);
	return reply;
}

static void
reply_is_reassembled_from_single_bytes(void **state)
{
	struct fake_daemon daemon = { .reply = "{\"format\":1}\n" };
	struct errmsg errmsg;
	json_t *reply = call_fake_daemon(&daemon, CONTROL_CLIENT_TIMEOUT_MS, &errmsg);

	(void)state;
	assert_string_equal(daemon.request, "{\"command\":\"status\"}\n");
	assert_int_equal(json_integer_value(json_object_get(reply, "format")), 1);
	json_decref(reply);
}

static void
bad_replies_give_an_error_message(void **state)
{
	struct errmsg errmsg;

	(void)state;
	assert_null(call_fake_daemon(&(struct fake_daemon){ .reply = "{\"error\":\"a\\tb\"}\n" },
				     CONTROL_CLIENT_TIMEOUT_MS, &errmsg));
	assert_string_equal(errmsg.text, "the daemon says: a\\x09b");
	assert_null(call_fake_daemon(&(struct fake_daemon){ .reply = "[]\n" },
				     CONTROL_CLIENT_TIMEOUT_MS, &errmsg));
	assert_string_equal(errmsg.text, "the reply is not a JSON object");
	assert_null(call_fake_daemon(&(struct fake_daemon){ .reply = "{", .closes_early = true },
				     CONTROL_CLIENT_TIMEOUT_MS, &errmsg));
	assert_string_equal(errmsg.text, "Connection reset by peer");
	assert_null(call_fake_daemon(&(struct fake_daemon){ .reply = "{" }, 500, &errmsg));
	assert_string_equal(errmsg.text, "no reply for 0.5 s");
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(reply_is_reassembled_from_single_bytes),
		cmocka_unit_test(bad_replies_give_an_error_message),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
