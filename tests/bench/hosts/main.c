/*
 * Simulates many hosts on the shared tier, with the daemon's own client of memcached.
 *
 * Usage: tierhosts HOSTS MONITORS PORT...
 *
 * The nodes listen on these ports of 127.0.0.1. The hosts share MONITORS monitors, which probe the
 * nodes. Once each host has a connection to each node, the program prints "{}". It then does the
 * job on each line of its input, and answers with a line of totals. A job has a list of file ids
 * for each host:
 *
 *	{"file_size": 110000, "replicas": true, "files": [[1, 4], [3, 2]]}
 */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "proxy/cluster/store_memcached.h"
#include "proxy/lib/fd_shortage.h"
#include "proxy/lib/memory.h"
#include "proxy/memcached/memcached_node.h"
#include "tests/bench/hosts/tier_host.h"
#include "tests/bench/load/operand.h"

#define MAX_HOSTS 1000

/* One machine does the work of a fleet, so a reply may take far longer than it would there. */
#define TIMEOUT (30 * SECOND)

static struct tier_host *hosts[MAX_HOSTS];
static size_t host_count, pending_greetings;
static json_t *job_spec;

static void
on_greeted(void *context, const struct store_reply *reply)
{
	(void)context;
	if (reply->status != STORE_MISSING)
		errx(EXIT_FAILURE, "a node does not answer");
	if (--pending_greetings == 0)
		puts("{}");
}

/* Asks each node for a key that it does not have. A daemon that has run for a while is connected.
 */
static void
greet_nodes(const struct memcached *memcached, struct store_client *client)
{
	bool greeted[MEMCACHED_MAX_NODES] = { false };
	char key[STORE_KEY_SIZE];
	struct store_command command = { .op = STORE_SIZE, .key = key };

	for (unsigned number = 0, left = memcached->nodes_in_use; left > 0; number++) {
		unsigned index;

		snprintf(key, sizeof(key), "nfsplus:absent:%u", number);
		index = memcached_node_for_key(memcached, key, NULL)->index;
		if (greeted[index])
			continue;
		if (!store_send(client, &command, on_greeted, NULL))
			errx(EXIT_FAILURE, "a node is out of use");
		greeted[index] = true;
		pending_greetings++;
		left--;
	}
}

static void
on_job_done(struct tier_job *job)
{
	printf("{\"hit_bytes\": %" PRIu64 ", \"fetched_bytes\": %" PRIu64 "}\n", job->hit_bytes,
	       job->fetched_bytes);
}

/* A job is written as a whole, and only after the answer to the last one. */
static void
on_input(evutil_socket_t fd, short what, void *argument)
{
	static struct tier_job job;
	char *line = NULL;
	json_int_t file_size;
	json_t *files;
	int replicas;

	(void)fd, (void)what, (void)argument;
	if (getline(&line, &(size_t){ 0 }, stdin) < 0)
		_exit(EXIT_SUCCESS);
	json_decref(job_spec);
	job_spec = json_loads(line, 0, NULL);
	free(line);
	if (json_unpack(job_spec, "{s:I, s:b, s:o}", "file_size", &file_size, "replicas", &replicas,
			"files", &files) != 0 ||
	    file_size <= 0 || json_array_size(files) != host_count)
		errx(EXIT_USAGE, "a job needs file_size, replicas, and files for each host");
	job = (struct tier_job){ (uint64_t)file_size, replicas, .done = on_job_done };
	for (size_t i = 0; i < host_count; i++)
		tier_host_read(hosts[i], &job, json_array_get(files, i));
}

int
main(int argc, char **argv)
{
	static struct config_endpoint nodes[MEMCACHED_MAX_NODES];
	static struct config_cluster config = { .memcached.items = nodes,
						.timeout = TIMEOUT,
						.keep = HOUR };
	struct event_base *base = must(event_base_new());
	struct memcached *memcached = NULL;
	size_t hosts_per_monitor;

	if (argc < 4 || argc - 3 > MEMCACHED_MAX_NODES)
		errx(EXIT_USAGE, "usage: tierhosts HOSTS MONITORS PORT...");
	host_count = operand_number(argv[1], MAX_HOSTS);
	hosts_per_monitor = host_count / operand_number(argv[2], host_count);
	for (int i = 3; i < argc; i++)
		nodes[config.memcached.count++] =
			(struct config_endpoint){ "127.0.0.1",
						  (uint16_t)operand_number(argv[i], UINT16_MAX) };
	setlinebuf(stdout);
	memory_tune();
	fd_shortage_raise_limit();
	for (size_t i = 0; i < host_count; i++) {
		struct store_client *client;

		if (i % hosts_per_monitor == 0)
			memcached = memcached_open(base, &config);
		client = store_memcached_new(memcached, base, &config.keep);
		hosts[i] = tier_host_new(base, client);
		greet_nodes(memcached, client);
	}
	event_add(must(event_new(base, STDIN_FILENO, EV_READ | EV_PERSIST, on_input, NULL)), NULL);
	event_base_dispatch(base);
	return EXIT_FAILURE;
}
