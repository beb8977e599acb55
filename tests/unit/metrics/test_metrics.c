/* Tests moves of the listener, as a reload makes them, and reports that no scenario can produce. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

#include "proxy/metrics/metrics.h"
#include "proxy/metrics/prometheus.h"

struct metrics_fixture {
	struct event_base *base;
	struct metrics *metrics;
	int reserving_fds[2];
	uint16_t ports[2];
};

static union address
make_address(const char *host, uint16_t port)
{
	union address address;

	assert_true(address_parse(&address, host));
	address_set_port(&address, port);
	return address;
}

/* Binds without listening, which keeps the port from other tests but not from our listener. */
static int
reserve_port(union address address)
{
	int fd = socket(AF_INET, SOCK_STREAM, 0), on = 1;

	assert_int_equal(setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)), 0);
	assert_int_equal(bind(fd, &address.any, address_size(&address)), 0);
	return fd;
}

static bool
listens(const char *host, uint16_t port)
{
	union address address = make_address(host, port);
	int fd = socket(AF_INET, SOCK_STREAM, 0);
	bool connected = connect(fd, &address.any, address_size(&address)) == 0;

	close(fd);
	return connected;
}

static void
expect_moved(const struct metrics_fixture *fixture, union address address)
{
	assert_null(metrics_update(fixture->metrics, &(struct config){ .metrics = address }));
}

static void
expect_in_use(const struct metrics_fixture *fixture, union address address)
{
	char *errmsg = metrics_update(fixture->metrics, &(struct config){ .metrics = address });

	assert_true(errmsg != NULL && strstr(errmsg, "already in use") != NULL);
	free(errmsg);
}

static int
set_up(void **state)
{
	static struct metrics_fixture fixture;

	fixture.base = event_base_new();
	fixture.metrics = metrics_new(fixture.base, (struct metrics_source){ 0 });
	for (int i = 0; i < 2; i++) {
		union address address = make_address("0.0.0.0", 0);
		socklen_t size = sizeof(address);

		fixture.reserving_fds[i] = reserve_port(address);
		assert_int_equal(getsockname(fixture.reserving_fds[i], &address.any, &size), 0);
		fixture.ports[i] = address_port(&address);
	}
	expect_moved(&fixture, make_address("127.0.0.1", fixture.ports[0]));
	*state = &fixture;
	return 0;
}

static int
tear_down(void **state)
{
	struct metrics_fixture *fixture = *state;

	close(fixture->reserving_fds[0]);
	close(fixture->reserving_fds[1]);
	metrics_free(fixture->metrics);
	event_base_free(fixture->base);
	return 0;
}

static void
the_listener_stays_moves_and_closes(void **state)
{
	const struct metrics_fixture *fixture = *state;

	expect_moved(fixture, make_address("127.0.0.1", fixture->ports[0]));
	assert_true(listens("127.0.0.1", fixture->ports[0]));
	expect_moved(fixture, make_address("127.0.0.1", fixture->ports[1]));
	assert_false(listens("127.0.0.1", fixture->ports[0]));
	assert_true(listens("127.0.0.1", fixture->ports[1]));
	expect_moved(fixture, (union address){ 0 });
	assert_false(listens("127.0.0.1", fixture->ports[1]));
}

static void
the_listener_changes_address_on_the_same_port(void **state)
{
	const struct metrics_fixture *fixture = *state;

	expect_moved(fixture, make_address("0.0.0.0", fixture->ports[0]));
	assert_true(listens("127.0.0.2", fixture->ports[0]));
	expect_moved(fixture, make_address("127.0.0.1", fixture->ports[0]));
	assert_false(listens("127.0.0.2", fixture->ports[0]));
}

static void
a_failed_move_keeps_the_old_address(void **state)
{
	const struct metrics_fixture *fixture = *state;

	for (int i = 0; i < 2; i++) {
		int other = reserve_port(make_address("127.0.0.2", fixture->ports[i]));

		assert_int_equal(listen(other, 1), 0);
		expect_in_use(fixture, make_address("0.0.0.0", fixture->ports[i]));
		assert_true(listens("127.0.0.1", fixture->ports[0]));
		close(other);
	}
}

static void
labels_are_escaped_and_null_values_are_skipped(void **state)
{
	json_t *report = json_pack("{s:[{s:s, s:i, s:n}]}", "limits", "name", "a\"b\nc\\", "weight",
				   3, "rate");
	char *text;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	(void)state;
	prometheus_write(report, out);
	fclose(out);
	assert_non_null(strstr(text, "\nnfsplus_limit_weight{limit=\"a\\\"b\\nc\\\\\"} 3\n"));
	assert_null(strstr(text, "\nnfsplus_limit_ceiling"));
	free(text);
	json_decref(report);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(the_listener_stays_moves_and_closes, set_up,
						tear_down),
		cmocka_unit_test_setup_teardown(the_listener_changes_address_on_the_same_port,
						set_up, tear_down),
		cmocka_unit_test_setup_teardown(a_failed_move_keeps_the_old_address, set_up,
						tear_down),
		cmocka_unit_test(labels_are_escaped_and_null_values_are_skipped),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
