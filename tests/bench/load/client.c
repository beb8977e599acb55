#include "client.h"

#include <assert.h>
#include <err.h>
#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <time.h>

#include "connection.h"

#define REDIAL_DELAY_MS 20

/* A power of two, with room for the streams of all jobs. */
#define SLOTS ((size_t)4 * MAX_DEPTH)

TAILQ_HEAD(call_queue, call);

struct lane {
	struct connection connection;
	struct call_queue
		unsent; /* encoded only as the socket drains, so a flood costs no memory */
	struct call_queue unanswered; /* in the order of sending */
};

struct client {
	const struct options *options;
	unsigned port;
	unsigned lane_count;
	struct lane lanes[MAX_CONNECTIONS];
	struct pollfd polled[MAX_CONNECTIONS];

	struct call *sent[SLOTS]; /* by the low bits of the XID */
	struct call_queue delayed;
	uint32_t next_xid;
	size_t unfinished;
	int64_t last_progress;
	uint64_t jukeboxes;
	uint64_t reconnects;

	struct call awaited; /* by client_call() */
	struct reply awaited_reply;
};

int64_t
clock_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * SECOND + now.tv_nsec;
}

static bool
open_lane(const struct client *client, struct lane *lane)
{
	const struct options *options = client->options;

	return connection_open(&lane->connection, options->server, client->port,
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
	client->lane_count = connections;
	/* Runs share source ports, so equal XIDs would hit the server's duplicate cache. */
	client->next_xid = (uint32_t)clock_now();
	TAILQ_INIT(&client->delayed);
	for (unsigned i = 0; i < connections; i++) {
		struct lane *lane = &client->lanes[i];

		if (!open_lane(client, lane))
			err(EXIT_FAILURE, "cannot connect to %s port %u", options->server, port);
		TAILQ_INIT(&lane->unsent);
		TAILQ_INIT(&lane->unanswered);
	}
	return client;
}

void
client_close(struct client *client)
{
	for (unsigned i = 0; i < client->lane_count; i++)
		connection_close(&client->lanes[i].connection);
	free(client);
}

static struct lane *
lane_of(struct client *client, const struct call *call)
{
	return &client->lanes[call->lane % client->lane_count];
}

static void
enqueue(struct client *client, struct call *call)
{
	TAILQ_INSERT_TAIL(&lane_of(client, call)->unsent, call, entry);
}

void
client_submit(struct client *client, struct call *call)
{
	assert(client->unfinished < SLOTS);
	if (client->unfinished++ == 0)
		client->last_progress = clock_now();
	enqueue(client, call);
}

static void
assign_xid(struct client *client, struct call *call)
{
	do
		call->xid = client->next_xid++;
	while (client->sent[call->xid % SLOTS] != NULL);
	client->sent[call->xid % SLOTS] = call;
	call->has_xid = true;
}

static void
fill_batch(struct client *client, struct lane *lane)
{
	struct call *call;

	while ((call = TAILQ_FIRST(&lane->unsent)) != NULL) {
		const struct options *user = call->user != NULL ? call->user : client->options;
		const struct credential credential = { user->uid, user->gid };
		uint8_t *record =
			connection_reserve(&lane->connection, request_room(&call->request));

		if (record == NULL)
			return;
		TAILQ_REMOVE(&lane->unsent, call, entry);
		TAILQ_INSERT_TAIL(&lane->unanswered, call, entry);
		if (!call->has_xid)
			assign_xid(client, call);
		connection_commit(&lane->connection,
				  request_encode(&call->request, call->xid, &credential, record));
	}
}

/* Returns whether more remains to be sent. */
static bool
send_batch(struct client *client, struct lane *lane)
{
	fill_batch(client, lane);
	return !connection_flush(&lane->connection) || !TAILQ_EMPTY(&lane->unsent);
}

static void
handle_record(struct client *client, const uint8_t *record, size_t size, int64_t now)
{
	uint32_t xid = reply_xid(record, size);
	struct call *call = client->sent[xid % SLOTS];
	const struct request *request;
	const char *fault;
	struct reply reply;

	if (call == NULL || call->xid != xid)
		errx(EXIT_FAILURE, "a reply has XID %#x, which no call in flight has", xid);
	client->sent[xid % SLOTS] = NULL;
	call->has_xid = false;
	TAILQ_REMOVE(&lane_of(client, call)->unanswered, call, entry);
	request = &call->request;

	fault = reply_decode(request->procedure, record, size, &reply);
	if (fault == NULL && reply.status == STATUS_JUKEBOX) {
		client->jukeboxes++;
		call->retry_at = now + client->options->jukebox_delay;
		TAILQ_INSERT_TAIL(&client->delayed, call, entry);
		return;
	}
	if (fault == NULL && reply.status != STATUS_OK && reply.status != call->tolerated)
		fault = status_name(request->procedure, reply.status);
	if (fault != NULL)
		errx(EXIT_FAILURE, "%s %s: %s", procedure_name(request->procedure), request->name,
		     fault);

	client->last_progress = now;
	call->done(call->owner, &reply);
	client->unfinished--;
}

static void
receive_batch(struct client *client, struct lane *lane, int64_t now)
{
	const uint8_t *record;
	size_t size;

	connection_receive(&lane->connection);
	while ((record = connection_next_record(&lane->connection, &size)) != NULL)
		handle_record(client, record, size, now);
}

/* Returns when the next one is due. */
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
	if (ppoll(client->polled, client->lane_count, &timeout, NULL) < 0 && errno != EINTR)
		err(EXIT_FAILURE, "poll");
}

/*
 * As Linux does, sends what had no reply again, in its order and with its XIDs. Linux may pause
 * for seconds between attempts to connect; we do not, so the wait that we measure is the server's.
 */
static void
reconnect(struct client *client, struct lane *lane)
{
	const struct options *options = client->options;
	int64_t give_up = clock_now() + options->timeout;

	if (!options->reconnect)
		errx(EXIT_FAILURE, "the connection broke: %s; --reconnect would go on",
		     lane->connection.broken);
	connection_close(&lane->connection);
	while (!open_lane(client, lane)) {
		if (clock_now() >= give_up)
			err(EXIT_FAILURE, "cannot connect to %s port %u again", options->server,
			    client->port);
		poll(NULL, 0, REDIAL_DELAY_MS);
	}
	TAILQ_CONCAT(&lane->unanswered, &lane->unsent, entry);
	TAILQ_CONCAT(&lane->unsent, &lane->unanswered, entry);
	client->reconnects++;
}

void
client_poll(struct client *client, int64_t wake)
{
	int64_t now = clock_now();
	int64_t give_up = client->last_progress + client->options->timeout;

	wake = earlier(wake, release_delayed(client, now));
	if (!client_is_idle(client)) {
		if (now >= give_up)
			errx(EXIT_FAILURE, "no call has finished for %g s",
			     (double)client->options->timeout / SECOND);
		wake = earlier(wake, give_up);
	}
	for (unsigned i = 0; i < client->lane_count; i++) {
		struct lane *lane = &client->lanes[i];

		if (lane->connection.broken != NULL && !client->options->until_closed)
			reconnect(client, lane);
		client->polled[i].fd = lane->connection.fd;
		client->polled[i].events = send_batch(client, lane) ? POLLIN | POLLOUT : POLLIN;
	}

	wait_for_sockets(client, wake - now);
	now = clock_now();
	for (unsigned i = 0; i < client->lane_count; i++)
		if (client->polled[i].revents & ~POLLOUT)
			receive_batch(client, &client->lanes[i], now);
}

static void
keep_reply(void *owner, const struct reply *reply)
{
	struct client *client = owner;

	client->awaited_reply = *reply;
}

struct reply
client_call(struct client *client, struct request request, uint32_t tolerated)
{
	client->awaited = (struct call){
		.request = request, .tolerated = tolerated, .done = keep_reply, .owner = client
	};
	client_submit(client, &client->awaited);
	while (!client_is_idle(client)) {
		if (client_is_closed(client))
			errx(EXIT_FAILURE, "the connection broke before the work began");
		client_poll(client, NEVER);
	}
	return client->awaited_reply;
}

bool
client_is_idle(const struct client *client)
{
	return client->unfinished == 0;
}

bool
client_is_closed(const struct client *client)
{
	for (unsigned i = 0; client->options->until_closed && i < client->lane_count; i++)
		if (client->lanes[i].connection.broken != NULL)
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
