/*
 * synthnas is a read-only NFSv3 server with any number of synthetic files. Its one thread answers
 * all the calls from one recv() with one sendmsg(), so the benchmark also uses it as the ceiling
 * for hits.
 */
#include <err.h>
#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "../load/connection.h"
#include "../load/operand.h"
#include "batch.h"

#define MAX_CLIENTS 256
#define MAX_COUNT 100000000
#define DEFAULT_FILE_SIZE 110000

struct server {
	struct shape shape;
	int listener;
	unsigned count;
	struct connection clients[MAX_CLIENTS];
	struct batch *batches[MAX_CLIENTS];
	struct pollfd polled[MAX_CLIENTS + 1]; /* the clients, and then the listener */
};

static void
accept_client(struct server *server)
{
	int fd = accept(server->listener, NULL, NULL);

	if (fd < 0)
		return;
	connection_adopt(&server->clients[server->count], fd);
	if ((server->batches[server->count] = calloc(1, sizeof(struct batch))) == NULL)
		err(EXIT_FAILURE, "buffers");
	server->polled[server->count++] = (struct pollfd){ .fd = fd, .events = POLLIN };
}

static void
close_client(struct server *server, unsigned index)
{
	connection_close(&server->clients[index]);
	free(server->batches[index]);
	server->count--;
	server->batches[index] = server->batches[server->count];
	server->clients[index] = server->clients[server->count];
	server->polled[index] = server->polled[server->count];
}

/* Returns whether the batch filled up, so that calls may be left. */
static bool
fill_batch(const struct shape *shape, struct connection *client, struct batch *batch)
{
	uint8_t *record;

	while ((record = batch_reserve(batch, client)) != NULL) {
		struct answer reply;
		size_t size;
		const uint8_t *call = connection_next_record(client, &size);

		if (call == NULL)
			return false;
		reply = answer(shape, call, size, record);
		if (reply.size == 0)
			client->broken = "it sent something other than a call";
		else
			batch_commit(batch, client, reply);
	}
	return true;
}

/* Nothing more is read from a client until it has taken all its replies. */
static void
serve(const struct shape *shape, struct connection *client, struct batch *batch,
      struct pollfd *polled)
{
	bool more;

	if (polled->events == POLLIN)
		connection_receive(client);
	more = fill_batch(shape, client, batch);
	polled->events = batch_flush(batch, client) && !more ? POLLIN : POLLOUT;
}

static void
poll_once(struct server *server)
{
	struct pollfd *listener = &server->polled[server->count];
	bool has_new_client;

	*listener =
		(struct pollfd){ server->listener, server->count < MAX_CLIENTS ? POLLIN : 0, 0 };
	if (poll(server->polled, server->count + 1, -1) < 0) {
		if (errno != EINTR)
			err(EXIT_FAILURE, "poll");
		return;
	}
	has_new_client = listener->revents & POLLIN;
	for (unsigned i = server->count; i-- > 0;) {
		if (server->polled[i].revents != 0)
			serve(&server->shape, &server->clients[i], server->batches[i],
			      &server->polled[i]);
		if (server->clients[i].broken != NULL)
			close_client(server, i);
	}
	if (has_new_client)
		accept_client(server);
}

int
main(int argc, char **argv)
{
	static struct server server;

	if (argc != 5 && argc != 6) {
		fputs("Usage: synthnas ADDRESS PORT DIRS FILES [BYTES]\n"
		      "Serves NFSv3 and MOUNT on one TCP port. /data/tree has DIRS directories of\n"
		      "FILES files each, and /data/steady has 1,000 files. A file has BYTES bytes\n"
		      "(110000), but /data/big has 256 MiB.\n",
		      stderr);
		return EXIT_USAGE;
	}
	server.shape.dirs = operand_number(argv[3], MAX_COUNT);
	server.shape.files = operand_number(argv[4], MAX_COUNT);
	server.shape.file_size =
		argc == 6 ? operand_number(argv[5], ANSWER_MAX_DATA) : DEFAULT_FILE_SIZE;
	server.listener = connection_listen(argv[1], (uint16_t)operand_number(argv[2], UINT16_MAX));
	puts("listening");
	fflush(stdout);
	for (;;)
		poll_once(&server);
}
