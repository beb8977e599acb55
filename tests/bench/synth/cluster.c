/*
 * clusternas is the synthetic NAS as a scale-out NAS. Each address is a node, and each directory of
 * the tree has one owner. Any other node delays its replies about that directory and its files.
 */
#include <err.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/queue.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#include "../load/connection.h"
#include "../load/operand.h"
#include "../load/options.h"
#include "answer.h"

#define MAX_NODES 16
#define MAX_CLIENTS 256
#define MAX_COUNT 100000000
#define FIRST_ADDRESS 6 /* among the operands */

struct reply {
	STAILQ_ENTRY(reply) entry;
	int64_t due;
	size_t size;
	uint8_t bytes[];
};

STAILQ_HEAD(replies, reply);

struct client {
	struct connection connection;
	unsigned node;
	struct replies immediate, delayed;
};

struct cluster {
	struct shape shape;
	int64_t non_owner_delay;
	unsigned nodes, moves;
	uint64_t at_owner, elsewhere; /* counts of calls about files that have an owner */

	unsigned count;
	struct client *clients[MAX_CLIENTS];
	struct pollfd polled[MAX_NODES + 1 + MAX_CLIENTS]; /* listeners, signals, clients */
};

static int64_t
clock_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * SECOND + now.tv_nsec;
}

static void
accept_client(struct cluster *cluster, unsigned node)
{
	int fd = accept(cluster->polled[node].fd, NULL, NULL);
	struct client *client;

	if (fd < 0)
		return;
	if (cluster->count == MAX_CLIENTS || (client = calloc(1, sizeof(*client))) == NULL)
		errx(EXIT_FAILURE, "no room for more than %u connections", cluster->count);
	connection_adopt(&client->connection, fd);
	client->node = node;
	STAILQ_INIT(&client->immediate);
	STAILQ_INIT(&client->delayed);
	cluster->clients[cluster->count++] = client;
}

static void
close_client(struct cluster *cluster, unsigned index)
{
	struct client *client = cluster->clients[index];

	STAILQ_CONCAT(&client->immediate, &client->delayed);
	for (struct reply *reply = STAILQ_FIRST(&client->immediate), *next; reply; reply = next) {
		next = STAILQ_NEXT(reply, entry);
		free(reply);
	}
	connection_close(&client->connection);
	free(client);
	cluster->clients[index] = cluster->clients[--cluster->count];
}

/* Counts the call, and returns whether it came to the wrong node. */
static bool
count_call(struct cluster *cluster, const struct client *client, struct node about)
{
	bool at_wrong_node;

	if (about.kind == NODE_FILE)
		about = tree_parent(&cluster->shape, about);
	if (about.kind != NODE_DIR)
		return false;
	at_wrong_node = (about.number + cluster->moves) % cluster->nodes != client->node;
	cluster->elsewhere += at_wrong_node;
	cluster->at_owner += !at_wrong_node;
	return at_wrong_node;
}

static void
receive_calls(struct cluster *cluster, struct client *client)
{
	static uint8_t record[ANSWER_ROOM];
	const uint8_t *call;
	size_t size;

	connection_receive(&client->connection);
	while ((call = connection_next_record(&client->connection, &size)) != NULL) {
		struct answer header = answer(&cluster->shape, call, size, record);
		struct reply *reply;

		if (header.size == 0) {
			client->connection.broken = "it sent something other than a call";
			return;
		}
		if ((reply = calloc(1, sizeof(*reply) + header.size + header.zeros)) == NULL)
			err(EXIT_FAILURE, "replies");
		reply->size = header.size + header.zeros;
		memcpy(reply->bytes, record, header.size);
		if (count_call(cluster, client, header.node)) {
			reply->due = clock_now() + cluster->non_owner_delay;
			STAILQ_INSERT_TAIL(&client->delayed, reply, entry);
		} else {
			STAILQ_INSERT_TAIL(&client->immediate, reply, entry);
		}
	}
}

/* Moves the replies that are due into the batch. Returns when the next one is. */
static int64_t
queue_due_replies(struct connection *connection, struct replies *replies, int64_t now)
{
	struct reply *reply;

	while ((reply = STAILQ_FIRST(replies)) != NULL) {
		uint8_t *room = connection_reserve(connection, reply->size);

		if (reply->due > now || room == NULL)
			return reply->due;
		memcpy(room, reply->bytes, reply->size);
		connection_commit(connection, reply->size);
		STAILQ_REMOVE_HEAD(replies, entry);
		free(reply);
	}
	return NEVER;
}

/* Returns when to call it again. */
static int64_t
send_replies(struct client *client, struct pollfd *polled, int64_t now)
{
	int64_t delayed = queue_due_replies(&client->connection, &client->delayed, now);
	int64_t immediate = queue_due_replies(&client->connection, &client->immediate, now);
	bool flushed = connection_flush(&client->connection);

	*polled = (struct pollfd){ client->connection.fd, flushed ? POLLIN : POLLOUT, 0 };
	return flushed ? earlier(delayed, immediate) : NEVER;
}

static void
handle_signal(struct cluster *cluster, int fd)
{
	struct signalfd_siginfo signal;

	if (read(fd, &signal, sizeof(signal)) != sizeof(signal))
		return;
	if (signal.ssi_signo == SIGUSR2) {
		cluster->moves++;
		return;
	}
	printf("%" PRIu64 " %" PRIu64 "\n", cluster->at_owner, cluster->elsewhere);
	fflush(stdout);
}

static void
poll_once(struct cluster *cluster)
{
	struct pollfd *signals = &cluster->polled[cluster->nodes], *clients = signals + 1;
	int64_t now = clock_now(), wake = now + SECOND, wait;

	for (unsigned i = 0; i < cluster->count; i++)
		wake = earlier(wake, send_replies(cluster->clients[i], &clients[i], now));
	now = clock_now();
	wait = wake > now ? wake - now : 0;
	if (ppoll(cluster->polled, cluster->nodes + 1 + cluster->count,
		  &(struct timespec){ wait / SECOND, wait % SECOND }, NULL) < 0)
		return;
	for (unsigned i = cluster->count; i-- > 0;) {
		if (clients[i].revents & ~POLLOUT)
			receive_calls(cluster, cluster->clients[i]);
		if (cluster->clients[i]->connection.broken != NULL)
			close_client(cluster, i);
	}
	for (unsigned node = 0; node < cluster->nodes; node++)
		if (cluster->polled[node].revents & POLLIN)
			accept_client(cluster, node);
	if (signals->revents & POLLIN)
		handle_signal(cluster, signals->fd);
}

static int
catch_signals(void)
{
	sigset_t set;
	int fd;

	sigemptyset(&set);
	sigaddset(&set, SIGUSR1);
	sigaddset(&set, SIGUSR2);
	if (sigprocmask(SIG_BLOCK, &set, NULL) < 0 || (fd = signalfd(-1, &set, 0)) < 0)
		err(EXIT_FAILURE, "cannot catch signals");
	return fd;
}

int
main(int argc, char **argv)
{
	static struct cluster cluster;
	uint16_t port;

	if (argc <= FIRST_ADDRESS || argc > FIRST_ADDRESS + MAX_NODES) {
		fputs("Usage: clusternas PORT DIRS FILES BYTES MICROSECONDS ADDRESS...\n"
		      "Serves what synthnas does. The addresses own the directories of\n"
		      "/data/tree in turn. A call to a non-owner takes MICROSECONDS more.\n"
		      "SIGUSR1 prints how many calls have reached their owner, and how many not.\n"
		      "SIGUSR2 gives each directory to the next address.\n",
		      stderr);
		return EXIT_USAGE;
	}
	port = (uint16_t)operand_number(argv[1], UINT16_MAX);
	cluster.shape.dirs = operand_number(argv[2], MAX_COUNT);
	cluster.shape.files = operand_number(argv[3], MAX_COUNT);
	cluster.shape.file_size = operand_number(argv[4], ANSWER_MAX_DATA);
	cluster.non_owner_delay = (int64_t)operand_number(argv[5], 10000000) * 1000;
	for (int i = FIRST_ADDRESS; i < argc; i++)
		cluster.polled[cluster.nodes++] =
			(struct pollfd){ connection_listen(argv[i], port), POLLIN, 0 };
	cluster.polled[cluster.nodes] = (struct pollfd){ catch_signals(), POLLIN, 0 };
	/* By default a timer may be 50 microseconds late. */
	prctl(PR_SET_TIMERSLACK, 1UL);
	puts("listening");
	fflush(stdout);
	for (;;)
		poll_once(&cluster);
}
