/* Moving the listener, as a reload does, and reports that no scenario can bring about. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

#include "proxy/metrics/exposition.h"
#include "proxy/metrics/metrics.h"

struct rig {
	struct event_base *base;
	struct metrics *metrics;
	int holders[2];
	uint16_t ports[2];
};

static union address
at(const char *host, uint16_t port)
{
	union address address;

	assert_true(address_parse(&address, host));
	address_set_port(&address, port);
	return address;
}

/* Until it listens, this keeps the port from other tests but not from the listener. */
static int
hold(union address address)
{
	int fd = socket(AF_INET, SOCK_STREAM, 0), on = 1;

	assert_int_equal(setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)), 0);
	assert_int_equal(bind(fd, &address.any, address_size(&address)), 0);
	return fd;
}

static bool
listens(const char *host, uint16_t port)
{
	union address address = at(host, port);
	int fd = socket(AF_INET, SOCK_STREAM, 0);
	bool connected = connect(fd, &address.any, address_size(&address)) == 0;

	close(fd);
	return connected;
}

static void
expect_moved(const struct rig *rig, union address address)
{
	assert_null(metrics_update(rig->metrics, &(struct config){ .metrics = address }));
}

static void
expect_in_use(const struct rig *rig, union address address)
{
	char *cause = metrics_update(rig->metrics, &(struct config){ .metrics = address });

	assert_true(cause != NULL && strstr(cause, "already in use") != NULL);
	free(cause);
}

static int
set_up(void **state)
{
	static struct rig rig;

	rig.base = event_base_new();
	rig.metrics = metrics_new(rig.base, (struct pages_source){ 0 });
	for (int i = 0; i < 2; i++) {
		union address address = at("0.0.0.0", 0);
		socklen_t size = sizeof(address);

		rig.holders[i] = hold(address);
		assert_int_equal(getsockname(rig.holders[i], &address.any, &size), 0);
		rig.ports[i] = address_port(&address);
	}
	expect_moved(&rig, at("127.0.0.1", rig.ports[0]));
	*state = &rig;
	return 0;
}

static int
tear_down(void **state)
{
	struct rig *rig = *state;

	close(rig->holders[0]);
	close(rig->holders[1]);
	metrics_free(rig->metrics);
	event_base_free(rig->base);
	return 0;
}

static void
it_stays_moves_and_closes(void **state)
{
	const struct rig *rig = *state;

	expect_moved(rig, at("127.0.0.1", rig->ports[0]));
	assert_true(listens("127.0.0.1", rig->ports[0]));
	expect_moved(rig, at("127.0.0.1", rig->ports[1]));
	assert_false(listens("127.0.0.1", rig->ports[0]));
	assert_true(listens("127.0.0.1", rig->ports[1]));
	expect_moved(rig, (union address){ 0 });
	assert_false(listens("127.0.0.1", rig->ports[1]));
}

static void
it_is_not_in_its_own_way(void **state)
{
	const struct rig *rig = *state;

	expect_moved(rig, at("0.0.0.0", rig->ports[0]));
	assert_true(listens("127.0.0.2", rig->ports[0]));
	expect_moved(rig, at("127.0.0.1", rig->ports[0]));
	assert_false(listens("127.0.0.2", rig->ports[0]));
}

static void
a_failure_leaves_it_where_it_was(void **state)
{
	const struct rig *rig = *state;

	for (int i = 0; i < 2; i++) {
		int rival = hold(at("127.0.0.2", rig->ports[i]));

		assert_int_equal(listen(rival, 1), 0);
		expect_in_use(rig, at("0.0.0.0", rig->ports[i]));
		assert_true(listens("127.0.0.1", rig->ports[0]));
		close(rival);
	}
}

static void
odd_text_is_escaped_and_null_is_left_out(void **state)
{
	json_t *report = json_pack("{s:[{s:s, s:i, s:n}]}", "limits", "name", "a\"b\nc\\", "weight",
				   3, "rate");
	char *text;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	(void)state;
	exposition_write(report, out);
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
		cmocka_unit_test_setup_teardown(it_stays_moves_and_closes, set_up, tear_down),
		cmocka_unit_test_setup_teardown(it_is_not_in_its_own_way, set_up, tear_down),
		cmocka_unit_test_setup_teardown(a_failure_leaves_it_where_it_was, set_up,
						tear_down),
		cmocka_unit_test(odd_text_is_escaped_and_null_is_left_out),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
