/*
 * A bare client of memcached, with which the daemon's reads from the shared tier are compared. It
 * receives each value into one buffer, and neither copies it, decrypts it nor passes it on.
 *
 * Usage: bareclient BYTES-IN-FLIGHT < VALUES
 *
 * Each line of the input has the address and port of a node, a key, and the size of its value. The
 * values are asked for in that order, over one connection to each node. A miss is an error.
 */
#include <arpa/inet.h>
#include <inttypes.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>

#include "tests/bench/load/operand.h"

#define MAX_NODES 64
#define TIMEOUT_MS 30000

struct bare_value {
	struct bare_node *node;
	struct bare_value *next; /* on the same node */
	char key[256];
	size_t size;
};

struct bare_node {
	struct sockaddr_in address;
	FILE *requests;
	struct bare_value *arriving, *last;
	size_t received; /* of the reply for `arriving` */
};

static struct bare_node nodes[MAX_NODES];
static struct pollfd sockets[MAX_NODES];
static size_t node_count;

static struct bare_node *
get_node(const char *host, uint16_t port)
{
	struct sockaddr_in address = { .sin_family = AF_INET, .sin_port = htons(port) };
	int fd;

	if (inet_pton(AF_INET, host, &address.sin_addr) != 1)
		errx(EXIT_USAGE, "\"%s\" is not an IPv4 address", host);
	for (size_t i = 0; i < node_count; i++)
		if (memcmp(&nodes[i].address, &address, sizeof(address)) == 0)
			return &nodes[i];
	if (node_count == MAX_NODES)
		errx(EXIT_USAGE, "there are more than %d nodes", MAX_NODES);
	if ((fd = socket(AF_INET, SOCK_STREAM, 0)) < 0 ||
	    connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0 ||
	    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int)) < 0 ||
	    (nodes[node_count].requests = fdopen(fd, "w")) == NULL)
		err(EXIT_FAILURE, "%s:%u", host, port);
	sockets[node_count] = (struct pollfd){ .fd = fd, .events = POLLIN };
	nodes[node_count].address = address;
	return &nodes[node_count++];
}

static size_t
read_values(struct bare_value **values)
{
	struct bare_value value = { 0 };
	char host[32], port[32], size[32];
	size_t count = 0;

	while (scanf("%31s %31s %255s %31s", host, port, value.key, size) == 4) {
		if (powerof2(count) &&
		    (*values = reallocarray(*values, 2 * count + 1, sizeof(value))) == NULL)
			err(EXIT_FAILURE, "the list of values");
		value.node = get_node(host, (uint16_t)operand_number(port, UINT16_MAX));
		value.size = operand_number(size, UINT32_MAX);
		(*values)[count++] = value;
	}
	return count;
}

static void
ask_for(struct bare_value *value)
{
	struct bare_node *node = value->node;

	fprintf(node->requests, "mg %s v\r\n", value->key);
	*(node->arriving == NULL ? &node->arriving : &node->last->next) = value;
	node->last = value;
}

/* Receives what has arrived from `node`. Returns the size of the values that are now complete. */
static size_t
receive(struct bare_node *node)
{
	static char buffer[256 << 10];
	ssize_t size = recv(fileno(node->requests), buffer, sizeof(buffer), 0);
	size_t complete = 0;

	if (size <= 0)
		errx(EXIT_FAILURE, "a connection is lost");
	for (size_t at = 0; at < (size_t)size;) {
		const struct bare_value *value = node->arriving;
		char header[32];
		size_t header_size, reply_size, step;

		if (value == NULL)
			errx(EXIT_FAILURE, "a reply is too long");
		header_size = (size_t)snprintf(header, sizeof(header), "VA %zu\r\n", value->size);
		reply_size = header_size + value->size + 2;
		step = MIN(reply_size - node->received, (size_t)size - at);
		if (node->received < header_size &&
		    memcmp(buffer + at, header + node->received,
			   MIN(step, header_size - node->received)) != 0)
			errx(EXIT_FAILURE, "%s is missing, or has another size", value->key);
		at += step;
		if ((node->received += step) == reply_size) {
			complete += value->size;
			node->received = 0;
			node->arriving = value->next;
		}
	}
	return complete;
}

/* Returns the size of all values. */
static uint64_t
get_values(struct bare_value *values, size_t count, uint64_t max_in_flight)
{
	uint64_t asked = 0, received = 0;

	for (size_t next = 0; next < count || received < asked;) {
		for (; next < count && asked - received < max_in_flight; next++) {
			ask_for(&values[next]);
			asked += values[next].size;
		}
		for (size_t i = 0; i < node_count; i++)
			if (fflush(nodes[i].requests) != 0)
				err(EXIT_FAILURE, "cannot send");
		if (poll(sockets, node_count, TIMEOUT_MS) <= 0)
			errx(EXIT_FAILURE, "the nodes do not answer");
		for (size_t i = 0; i < node_count; i++)
			if (sockets[i].revents != 0)
				received += receive(&nodes[i]);
	}
	return received;
}

static double
seconds_of(clockid_t clock)
{
	struct timespec time;

	clock_gettime(clock, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

int
main(int argc, char **argv)
{
	struct bare_value *values = NULL;
	uint64_t max_in_flight, bytes;
	double start, cpu_start;
	size_t count;

	if (argc != 2)
		errx(EXIT_USAGE, "usage: bareclient BYTES-IN-FLIGHT < VALUES");
	max_in_flight = operand_number(argv[1], UINT32_MAX);
	count = read_values(&values);
	start = seconds_of(CLOCK_MONOTONIC);
	cpu_start = seconds_of(CLOCK_PROCESS_CPUTIME_ID);
	bytes = get_values(values, count, max_in_flight);
	printf("{\"bytes\": %" PRIu64 ", \"seconds\": %f, \"cpu_s\": %f}\n", bytes,
	       seconds_of(CLOCK_MONOTONIC) - start,
	       seconds_of(CLOCK_PROCESS_CPUTIME_ID) - cpu_start);
	free(values);
	return EXIT_SUCCESS;
}
