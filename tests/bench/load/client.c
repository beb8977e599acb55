#include "client.h"

#include <assert.h>
#include <err.h>
#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <time.h>

#include "connection.h"

#define RECONNECT_DELAY_MS 20

/*
 * The size of the table of calls in flight. It is a power of two, with room for the streams of all
 * jobs.
 */
#define XID_TABLE_SIZE ((size_t)4 * MAX_DEPTH)

TAILQ_HEAD(call_queue, call);

struct client_conn {
	struct connection connection;
	struct call_queue
		unsent; /* encoded only as the socket drains, so a flood costs no memory */
	struct call_queue unanswered; /* in the order of sending */
};

struct client {
	const struct options *options;
	unsigned port;
	unsigned conn_count;
	struct client_conn conns[MAX_CONNECTIONS];
	struct pollfd polled[MAX_CONNECTIONS];

	struct call *sent[XID_TABLE_SIZE]; /* by the low bits of the XID */
	struct call_queue delayed;
	uint32_t next_xid;
	size_t unfinished;
	int64_t last_progress;
	uint64_t jukeboxes;
	uint64_t reconnects;

	struct call sync_call; /* by client_call() */
	struct reply sync_reply;
};

int64_t
clock_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * SECOND + now.tv_nsec;
}

static bool
open_conn(const struct client *client, struct client_conn *conn)
{
	const struct options *options = client->options;

	return connection_open(&conn->connection, options->server, client->port,
			       !options->any_port);
}

struct client *
client_open(const struct options *options, unsigned port, unsigned connections)
{
	struct client *client = calloc(1, sizeof(*client));

	if (client == NULL)
		err(EXIT_FAILURE, "client");
	client->options = options;
	client->port = port;
	client->conn_count = connections;
	/* Runs share source ports, so equal XIDs would hit the server's duplicate cache. */
	client->next_xid = (uint32_t)clock_now();
	TAILQ_INIT(&client->delayed);
	for (unsigned i = 0; i < connections; i++) {
		struct client_conn *conn = &client->conns[i];

		if (!open_conn(client, conn))
			err(EXIT_FAILURE, "cannot connect to %s port %u", options->server, port);
		TAILQ_INIT(&conn->unsent);
		TAILQ_INIT(&conn->unanswered);
	}
	return client;
}

void
client_close(struct client *client)
{
	for (unsigned i = 0; i < client->conn_count; i++)
		connection_close(&client->conns[i].connection);
	free(client);
}

static struct client_conn *
conn_of(struct client *client, const struct call *call)
{
	return &client->conns[call->conn_index % client->conn_count];
}

static void
enqueue(struct client *client, struct call *call)
{
	TAILQ_INSERT_TAIL(&conn_of(client, call)->unsent, call, entry);
}

void
client_submit(struct client *client, struct call *call)
{
	assert(client->unfinished < XID_TABLE_SIZE);
	if (client->unfinished++ == 0)
		client->last_progress = clock_now();
	enqueue(client, call);
}

static void
assign_xid(struct client *client, struct call *call)
{
	do
		call->xid = client->next_xid++;
	while (client->sent[call->xid % XID_TABLE_SIZE] != NULL);
	client->sent[call->xid % XID_TABLE_SIZE] = call;
	call->has_xid = true;
}

static void
fill_batch(struct client *client, struct client_conn *conn)
{
	struct call *call;

	while ((call = TAILQ_FIRST(&conn->unsent)) != NULL) {
		const struct options *user = call->user != NULL ? call->user : client->options;
		const struct credential credential = { user->uid, user->gid };
		uint8_t *record =
			connection_reserve(&conn->connection, request_room(&call->request));

		if (record == NULL)
			return;
		TAILQ_REMOVE(&conn->unsent, call, entry);
		TAILQ_INSERT_TAIL(&conn->unanswered, call, entry);
		if (!call->has_xid)
			assign_xid(client, call);
		connection_commit(&conn->connection,
				  request_encode(&call->request, call->xid, &credential, record));
	}
}

/* Returns whether more remains to be sent. */
static bool
send_batch(struct client *client, struct client_conn *conn)
{
	fill_batch(client, conn);
	return !connection_flush(&conn->connection) || !TAILQ_EMPTY(&conn->unsent);
}

static void
handle_record(struct client *client, const uint8_t *record, size_t size, int64_t now)
{
	uint32_t xid = reply_xid(record, size);
	struct call *call = client->sent[xid % XID_TABLE_SIZE];
	const struct request *request;
	const char *errmsg;
	struct reply reply;

	if (call == NULL || call->xid != xid)
		errx(EXIT_FAILURE, "a reply has XID %#x, which no call in flight has", xid);
	client->sent[xid % XID_TABLE_SIZE] = NULL;
	call->has_xid = false;
	TAILQ_REMOVE(&conn_of(client, call)->unanswered, call, entry);
	request = &call->request;

	errmsg = reply_decode(request->procedure, record, size, &reply);
	if (errmsg == NULL && reply.status == STATUS_JUKEBOX) {
		client->jukeboxes++;
		call->retry_at = now + client->options->jukebox_delay;
		TAILQ_INSERT_TAIL(&client->delayed, call, entry);
		return;
	}
	if (errmsg == NULL && reply.status != STATUS_OK && reply.status != call->tolerated)
		errmsg = status_name(request->procedure, reply.status);
	if (errmsg != NULL)
		errx(EXIT_FAILURE, "%s %s: %s", procedure_name(request->procedure), request->name,
		     errmsg);

	client->last_progress = now;
	call->done(call->owner, &reply);
	client->unfinished--;
}

static void
receive_batch(struct client *client, struct client_conn *conn, int64_t now)
{
	const uint8_t *record;
	size_t size;

	connection_receive(&conn->connection);
	while ((record = connection_next_record(&conn->connection, &size)) != NULL)
		handle_record(client, record, size, now);
}

/* Queues the calls whose JUKEBOX delay is over. Returns when the next one is due. */
static int64_t
release_delayed(struct client *client, int64_t now)
{
	struct call *call;

	while ((call = TAILQ_FIRST(&client->delayed)) != NULL) {
		if (call->retry_at > now)
			return call->retry_at;
		TAILQ_REMOVE(&client->delayed, call, entry);
		enqueue(client, call);
	}
	return NEVER;
}

static void
wait_for_sockets(struct client *client, int64_t delay)
{
	struct timespec timeout = { 0 };

	if (delay > 0)
		timeout = (struct timespec){ .tv_sec = delay / SECOND, .tv_nsec = delay % SECOND };
	if (ppoll(client->polled, client->conn_count, &timeout, NULL) < 0 && errno != EINTR)
		err(EXIT_FAILURE, "poll");
}

/*
 * Reconnects, and sends the unanswered calls again in their order and with their XIDs, as Linux
 * does. Linux may pause for seconds between attempts to connect. We do not, so that the measured
 * wait is the server's.
 */
static void
reconnect(struct client *client, struct client_conn *conn)
{
	const struct options *options = client->options;
	int64_t deadline = clock_now() + options->timeout;

	if (!options->reconnect)
		errx(EXIT_FAILURE, "the connection broke: %s; --reconnect would go on",
		     conn->connection.broken);
	connection_close(&conn->connection);
	while (!open_conn(client, conn)) {
		if (clock_now() >= deadline)
			err(EXIT_FAILURE, "cannot connect to %s port %u again", options->server,
			    client->port);
		poll(NULL, 0, RECONNECT_DELAY_MS);
	}
	TAILQ_CONCAT(&conn->unanswered, &conn->unsent, entry);
	TAILQ_CONCAT(&conn->unsent, &conn->unanswered, entry);
	client->reconnects++;
}

void
client_poll(struct client *client, int64_t wake)
{
	int64_t now = clock_now();
	int64_t deadline = client->last_progress + client->options->timeout;

	wake = earlier(wake, release_delayed(client, now));
	if (!client_is_idle(client)) {
		if (now >= deadline)
			errx(EXIT_FAILURE, "no call has finished for %g s",
			     (double)client->options->timeout / SECOND);
		wake = earlier(wake, deadline);
	}
	for (unsigned i = 0; i < client->conn_count; i++) {
		struct client_conn *conn = &client->conns[i];

		if (conn->connection.broken != NULL && !client->options->until_closed)
			reconnect(client, conn);
		client->polled[i].fd = conn->connection.fd;
		client->polled[i].events = send_batch(client, conn) ? POLLIN | POLLOUT : POLLIN;
	}

	wait_for_sockets(client, wake - now);
	now = clock_now();
	for (unsigned i = 0; i < client->conn_count; i++)
		if (client->polled[i].revents & ~POLLOUT)
			receive_batch(client, &client->conns[i], now);
}

static void
save_sync_reply(void *owner, const struct reply *reply)
{
	struct client *client = owner;

	client->sync_reply = *reply;
}

struct reply
client_call(struct client *client, struct request request, uint32_t tolerated)
{
	client->sync_call = (struct call){
		.request = request, .tolerated = tolerated, .done = save_sync_reply, .owner = client
	};
	client_submit(client, &client->sync_call);
	while (!client_is_idle(client)) {
		if (client_is_closed(client))
			errx(EXIT_FAILURE, "the connection broke before the work began");
		client_poll(client, NEVER);
	}
	return client->sync_reply;
}

bool
client_is_idle(const struct client *client)
{
	return client->unfinished == 0;
}

bool
client_is_closed(const struct client *client)
{
	for (unsigned i = 0; client->options->until_closed && i < client->conn_count; i++)
		if (client->conns[i].connection.broken != NULL)
			return true;
	return false;
}

uint64_t
client_jukeboxes(const struct client *client)
{
	return client->jukeboxes;
}

uint64_t
client_reconnects(const struct client *client)
{
	return client->reconnects;
}
