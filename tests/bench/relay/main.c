/*
 * delay is a TCP relay that lengthens the round trip, for kernels without netem. It holds all data
 * back for the same time and limits no rate. Each direction of a connection has a thread.
 *
 * The benchmark cannot use tests/harness/relay.py for this. That relay parses and logs every call
 * under Python's global lock, so its own CPU time and jitter would be measured with the delay. This
 * one must keep a delay of a millisecond or less at hundreds of MB/s, on the cores that the daemon
 * uses too.
 */
#include <err.h>
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/queue.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#include "../load/connection.h"
#include "../load/operand.h"

#define SECOND INT64_C(1000000000)
#define CHUNK_SIZE ((size_t)256 * 1024)
#define MAX_CHUNKS 256 /* in one direction */

struct chunk {
	STAILQ_ENTRY(chunk) entry;
	int64_t due;
	size_t size;
	uint8_t bytes[CHUNK_SIZE];
};

STAILQ_HEAD(chunks, chunk);

struct direction {
	int source, sink;
	int64_t delay;
	struct chunks held, spare;
	unsigned held_count;
};

struct relay {
	struct connection server;
	struct direction calls, replies;
};

static int64_t
clock_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * SECOND + now.tv_nsec;
}

/* Returns false once the source has ended. */
static bool
receive_chunk(struct direction *direction)
{
	struct chunk *chunk = STAILQ_FIRST(&direction->spare);
	ssize_t got;

	if (chunk != NULL)
		STAILQ_REMOVE_HEAD(&direction->spare, entry);
	else if ((chunk = malloc(sizeof(*chunk))) == NULL)
		err(EXIT_FAILURE, "buffers");
	got = recv(direction->source, chunk->bytes, CHUNK_SIZE, 0);
	chunk->size = got > 0 ? (size_t)got : 0;
	chunk->due = clock_now() + direction->delay;
	STAILQ_INSERT_TAIL(&direction->held, chunk, entry);
	direction->held_count++;
	return got > 0;
}

/* Passes on the oldest chunk. Returns false if that was the end, or the sink has gone. */
static bool
send_oldest_chunk(struct direction *direction)
{
	struct chunk *chunk = STAILQ_FIRST(&direction->held);

	STAILQ_REMOVE_HEAD(&direction->held, entry);
	STAILQ_INSERT_HEAD(&direction->spare, chunk, entry);
	direction->held_count--;
	return chunk->size > 0 && send(direction->sink, chunk->bytes, chunk->size, MSG_NOSIGNAL) ==
					  (ssize_t)chunk->size;
}

static void
free_chunks(struct chunks *chunks)
{
	for (struct chunk *chunk = STAILQ_FIRST(chunks), *next; chunk != NULL; chunk = next) {
		next = STAILQ_NEXT(chunk, entry);
		free(chunk);
	}
}

/* Ends the other direction too when it is done, as RPC has no use for half a connection. */
static void *
relay_direction(void *argument)
{
	struct direction *direction = argument;
	bool open = true;

	STAILQ_INIT(&direction->held);
	STAILQ_INIT(&direction->spare);
	for (;;) {
		const struct chunk *oldest = STAILQ_FIRST(&direction->held);
		int64_t wait = oldest != NULL ? oldest->due - clock_now() : SECOND;
		bool wants_more = open && direction->held_count < MAX_CHUNKS;
		struct pollfd polled = { wants_more ? direction->source : -1, POLLIN, 0 };
		struct timespec timeout = { .tv_sec = wait / SECOND, .tv_nsec = wait % SECOND };

		if (wait > 0 && ppoll(&polled, 1, &timeout, NULL) > 0)
			open = receive_chunk(direction);
		if (wait <= 0 && !send_oldest_chunk(direction))
			break;
	}
	shutdown(direction->source, SHUT_RDWR);
	shutdown(direction->sink, SHUT_RDWR);
	free_chunks(&direction->held);
	free_chunks(&direction->spare);
	return NULL;
}

static pthread_t
start_thread(void *(*run)(void *), void *argument)
{
	pthread_t thread;

	if ((errno = pthread_create(&thread, NULL, run, argument)) != 0)
		err(EXIT_FAILURE, "cannot start a thread");
	return thread;
}

static void *
serve(void *argument)
{
	struct relay *relay = argument;
	pthread_t other = start_thread(relay_direction, &relay->replies);

	relay_direction(&relay->calls);
	pthread_join(other, NULL);
	close(relay->calls.source);
	connection_close(&relay->server);
	free(relay);
	return NULL;
}

static void
start_relay(int client, const char *address, unsigned target, int64_t delay)
{
	struct relay *relay = calloc(1, sizeof(*relay));

	if (relay == NULL)
		err(EXIT_FAILURE, "relay");
	if (!connection_open(&relay->server, address, target, true)) {
		warn("cannot connect to %s port %u", address, target);
		close(client);
		free(relay);
		return;
	}
	relay->calls.source = relay->replies.sink = client;
	relay->calls.sink = relay->replies.source = relay->server.fd;
	relay->calls.delay = relay->replies.delay = delay;
	pthread_detach(start_thread(serve, relay));
}

int
main(int argc, char **argv)
{
	struct pollfd listener = { .events = POLLIN };
	unsigned target;
	int64_t round_trip;

	if (argc != 5) {
		fputs("Usage: delay ADDRESS PORT TARGET MICROSECONDS\n"
		      "Passes connections on from PORT to the port TARGET of the same address, "
		      "from\n"
		      "a reserved port, and adds MICROSECONDS to their round trip.\n",
		      stderr);
		return EXIT_USAGE;
	}
	target = (unsigned)operand_number(argv[3], UINT16_MAX);
	round_trip = (int64_t)operand_number(argv[4], 10000000) * 1000;
	listener.fd = connection_listen(argv[1], (uint16_t)operand_number(argv[2], UINT16_MAX));
	/* By default a timer may be 50 microseconds late. */
	prctl(PR_SET_TIMERSLACK, 1UL);
	puts("listening");
	fflush(stdout);
	for (;;) {
		int client;

		if (poll(&listener, 1, -1) > 0 && (client = accept(listener.fd, NULL, NULL)) >= 0)
			start_relay(client, argv[1], target, round_trip / 2);
	}
}
