/* Tests the monitor of the memcached nodes: the list of nodes, and what the status says of them. */

#include "tests/unit/nfs/check.h"

#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "proxy/lib/clock.h"
#include "proxy/memcached/memcached.h"
#include "proxy/memcached/memcached_node.h"

#define LOOPBACK "127.0.0.1"

/* Returns a [cluster] section with `count` nodes on loopback. The caller frees its list. */
static struct config_cluster
section_with(unsigned first_port, unsigned count)
{
	struct config_endpoint *nodes = calloc(count, sizeof(*nodes));

	assert_non_null(nodes);
	for (unsigned i = 0; i < count; i++)
		assert_true(endpoint_set(&nodes[i], LOOPBACK, strlen(LOOPBACK), first_port + i));
	return (struct config_cluster){ .memcached = { nodes, count }, .timeout = MINUTE };
}

/* The event loop never runs, so nothing is sent to these ports. */
static void
a_new_list_is_used_whole_though_both_lists_would_not_fit_the_table(void **state)
{
	unsigned count = MEMCACHED_MAX_NODES / 2 + 1;
	struct config_cluster old = section_with(1, count), new = section_with(1 + count, count);
	struct event_base *base = event_base_new();
	struct memcached *memcached = memcached_open(base, &old);

	(void)state;
	memcached_update(memcached, &new);
	assert_int_equal(memcached->nodes_in_use, count);
	assert_true(memcached_close(memcached));
	event_base_free(base);
	free(old.memcached.items);
	free(new.memcached.items);
}

static int
listen_on_loopback(unsigned *port)
{
	union address address;
	int listener = socket(AF_INET, SOCK_STREAM, 0);

	assert_true(address_parse(&address, LOOPBACK));
	assert_int_equal(bind(listener, &address.any, address_size(&address)), 0);
	assert_int_equal(listen(listener, 1), 0);
	assert_int_equal(getsockname(listener, &address.any, &(socklen_t){ sizeof(address) }), 0);
	*port = address_port(&address);
	return listener;
}

/* Fails unless the status has a reason for a node that answers its probe with `line`. */
static void
check_reason_for(const char *line)
{
	unsigned port;
	int listener = listen_on_loopback(&port), server;
	struct config_cluster config = section_with(port, 1);
	struct event_base *base = event_base_new();
	struct memcached *memcached = memcached_open(base, &config);
	json_t *warnings = json_array(), *report;
	const char *reason;

	event_base_loop(base, EVLOOP_ONCE);
	server = accept(listener, NULL, NULL);
	assert_true(dprintf(server, "%s\r\n", line) > 0);
	while (memcached->nodes_in_use > 0)
		event_base_loop(base, EVLOOP_ONCE);

	report = memcached_report(memcached, 1, warnings);
	assert_int_equal(json_unpack(report, "{s:[{s:s}]}", "nodes", "reason", &reason), 0);
	assert_non_null(strstr(reason, "it is not memcached"));
	assert_int_equal(json_array_size(warnings), 1);

	json_decref(report);
	json_decref(warnings);
	assert_true(memcached_close(memcached));
	event_base_free(base);
	free(config.memcached.items);
	close(server);
	close(listener);
}

/*
 * JSON holds only valid UTF-8. A cut after any number of bytes would split a character in one of
 * the two lines.
 */
static void
a_long_reply_of_another_server_is_cut_between_characters(void **state)
{
	char line[1024] = "x", *end = line + 1;

	(void)state;
	while (end + sizeof("é") <= line + sizeof(line))
		end = stpcpy(end, "é");
	check_reason_for(line);
	check_reason_for(line + 1);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(
			a_new_list_is_used_whole_though_both_lists_would_not_fit_the_table),
		cmocka_unit_test(a_long_reply_of_another_server_is_cut_between_characters),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
