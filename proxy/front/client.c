#include "proxy/front/client.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "nfs/record.h"
#include "proxy/base/clock.h"
#include "proxy/base/log.h"
#include "proxy/base/memory.h"
#include "proxy/front/dispatch.h"

#define INPUT_SIZE 32768

/* A larger call needs a trusted client and one of the budget's intakes. */
#define SMALL_RECORD 20480

/* Refusals are not charged to the budget, so a client that reads none must be stopped apart. */
#define MAX_UNWRITTEN 1024

/* This much is written without delay: it is still in the CPU's cache, and the client gets work. */
#define BATCH_BYTES 131072
#define BATCH_REPLIES 32

/* For a client that reads no replies, or stops within a large call. The kernel would reconnect. */
#define STALL_LIMIT (30 * SECOND)

/* Any user can connect. The oldest of those make room, so that they cannot lock mount.nfs out. */
#define MAX_UNTRUSTED 32

struct client {
	TAILQ_ENTRY(client) entry, in_paused;
	struct front *front;
	uint64_t serial;
	int fd; /* -1 once closed */
	bool trusted, paused, has_intake, blocked;
	unsigned holds;
	struct event *readable, *writable;
	int64_t read_at, wrote_at;
	int64_t emptied_at; /* when the outbox was last written out in full */

	struct record_reader reader;
	struct buffer *held_call; /* read, and not admitted yet */
	struct outbox outbox;
	struct iovec unparsed;
	char input[INPUT_SIZE];
};

void
client_hold(struct client *client)
{
	client->holds++;
}

void
client_release(struct client *client)
{
	if (--client->holds == 0)
		free(client);
}

bool
client_closed(const struct client *client)
{
	return client->fd < 0;
}

uint64_t
client_serial(const struct client *client)
{
	return client->serial;
}

static void
offer_room(struct front *front)
{
	if (!TAILQ_EMPTY(&front->paused))
		event_active(front->resume, EV_TIMEOUT, 0);
}

static void
return_intake(struct client *client)
{
	if (client->has_intake)
		budget_return_intake(&client->front->service->budget);
	client->has_intake = false;
}

/* The caller must have a hold of its own if it goes on to use the client. */
static void
hang_up(struct client *client)
{
	struct front *front = client->front;

	TAILQ_REMOVE(&front->clients, client, entry);
	if (client->paused)
		TAILQ_REMOVE(&front->paused, client, in_paused);
	event_free(client->readable);
	event_free(client->writable);
	close(client->fd);
	client->fd = -1;
	front->trusted_clients -= client->trusted;
	return_intake(client);
	record_reader_clear(&client->reader);
	buffer_release(client->held_call);
	if (client->trusted && client->outbox.count > 0)
		duplicates_mark_undelivered(front->service->duplicates, client->serial,
					    client->emptied_at);
	outbox_clear(&client->outbox, clock_now());
	client_release(client);
}

static void
flush(struct client *client)
{
	int64_t now = clock_now();
	bool progress = false;
	enum outbox_state state = outbox_flush(&client->outbox, client->fd, &progress, now);

	if (progress || !client->blocked)
		client->wrote_at = now;
	if (state == OUTBOX_EMPTY)
		client->emptied_at = now;
	client->blocked = state == OUTBOX_BLOCKED;
	offer_room(client->front);
	if (state == OUTBOX_BROKEN)
		hang_up(client);
	else if (client->blocked)
		event_add(client->writable, NULL);
}

static void
on_writable(evutil_socket_t fd, short what, void *client)
{
	(void)fd, (void)what;
	flush(client);
}

void
client_answer(struct client *client, const struct answer *answer)
{
	if (client_closed(client)) {
		budget_refund(answer->charge, clock_now());
		return;
	}
	outbox_add(&client->outbox, answer);
	if (client->blocked)
		return;
	if (client->outbox.bytes >= BATCH_BYTES || client->outbox.count >= BATCH_REPLIES)
		flush(client);
	else if (client->outbox.count == 1)
		event_active(client->writable, EV_WRITE, 0);
}

enum progress {
	GO_ON,
	NEED_INPUT,
	NEED_ROOM,
	BAD_INPUT,
};

static enum progress
read_call(struct client *client)
{
	size_t limit = client->has_intake ? WIRE_MAX_RECORD : SMALL_RECORD;

	switch (record_feed(&client->reader, &client->unparsed, limit)) {
	case RECORD_PARTIAL:
		return NEED_INPUT;
	case RECORD_WHOLE:
		client->held_call = record_take(&client->reader);
		return GO_ON;
	case RECORD_TOO_LARGE:
		if (!client->trusted || client->reader.wanted > WIRE_MAX_RECORD) {
			log_rarely("closing a client that sends a call of %zu bytes",
				   client->reader.wanted);
			return BAD_INPUT;
		}
		client->has_intake = budget_take_intake(&client->front->service->budget);
		client->read_at = clock_now();
		return client->has_intake ? GO_ON : NEED_ROOM;
	default:
		return BAD_INPUT;
	}
}

static enum progress
offer_call(struct client *client)
{
	struct origin origin = { .client = client, .trusted = client->trusted };
	struct buffer *record = client->held_call;
	enum dispatched result;
	bool was_large = client->has_intake;

	if (client->front->draining || client->outbox.count >= MAX_UNWRITTEN)
		return NEED_ROOM;
	client->held_call = NULL;
	result = dispatch_call(client->front, &origin, record);
	if (result == DISPATCH_LATER) {
		client->held_call = record;
		return NEED_ROOM;
	}
	client->front->calls_read++;
	buffer_release(record);
	return_intake(client);
	if (result == DISPATCH_NO_CALL) {
		log_rarely("closing a client that does not speak RPC");
		return BAD_INPUT;
	}
	/* Others may be waiting for the intake or the room. */
	if (was_large && !TAILQ_EMPTY(&client->front->paused)) {
		offer_room(client->front);
		return NEED_ROOM;
	}
	return GO_ON;
}

/* Works through what has been read, for a client that is not in the paused queue. */
static void
serve(struct client *client, bool reading)
{
	enum progress progress = GO_ON;

	client_hold(client);
	while (progress == GO_ON && !client_closed(client))
		progress = client->held_call != NULL ? offer_call(client) : read_call(client);
	if (client_closed(client)) {
		/* An answer could not be written. */
	} else if (progress == BAD_INPUT) {
		hang_up(client);
	} else if (progress == NEED_ROOM) {
		client->paused = true;
		TAILQ_INSERT_TAIL(&client->front->paused, client, in_paused);
		event_del(client->readable);
		front_wake(client->front);
	} else if (!reading) {
		client->read_at = clock_now();
		event_add(client->readable, NULL);
	}
	client_release(client);
}

static void
on_readable(evutil_socket_t fd, short what, void *argument)
{
	struct client *client = argument;
	struct iovec space[] = { record_gap(&client->reader), { client->input, INPUT_SIZE } };
	ssize_t size = readv(fd, space, 2);

	(void)what;
	if (size > 0) {
		if (client->has_intake)
			client->read_at = clock_now();
		client->unparsed =
			(struct iovec){ client->input, record_fill(&client->reader, (size_t)size) };
		serve(client, true);
	} else if (size == 0 || (errno != EAGAIN && errno != EINTR)) {
		hang_up(client);
	}
}

static void
limit_untrusted(struct front *front)
{
	struct client *client, *oldest = NULL;
	unsigned count = 0;

	TAILQ_FOREACH(client, &front->clients, entry)
		if (!client->trusted && count++ == 0)
			oldest = client;
	if (count >= MAX_UNTRUSTED)
		hang_up(oldest);
}

void
client_open(struct front *front, int fd, bool trusted)
{
	static _Atomic uint64_t serial;
	struct client *client = must(malloc(sizeof(*client)));

	if (!trusted)
		limit_untrusted(front);
	memset(client, 0, offsetof(struct client, input));
	client->front = front;
	client->serial = ++serial;
	client->fd = fd;
	client->trusted = trusted;
	client->holds = 1;
	client->wrote_at = clock_now();
	outbox_init(&client->outbox);
	client->readable =
		must(event_new(front->base, fd, EV_READ | EV_PERSIST, on_readable, client));
	client->writable = must(event_new(front->base, fd, EV_WRITE, on_writable, client));
	event_add(client->readable, NULL);
	TAILQ_INSERT_TAIL(&front->clients, client, entry);
}

void
clients_resume(struct front *front)
{
	struct client *client;
	unsigned turns = 0;

	TAILQ_FOREACH(client, &front->paused, in_paused)
		turns++;
	while (turns-- > 0 && (client = TAILQ_FIRST(&front->paused)) != NULL) {
		TAILQ_REMOVE(&front->paused, client, in_paused);
		client->paused = false;
		serve(client, false);
	}
}

static bool
is_stuck(const struct client *client, int64_t now)
{
	if (client->blocked)
		return now - client->wrote_at >= STALL_LIMIT;
	return client->has_intake && !client->paused && now - client->read_at >= STALL_LIMIT;
}

bool
clients_tick(struct front *front, int64_t now)
{
	struct client *client, *next;
	bool writing = false;

	for (client = TAILQ_FIRST(&front->clients); client != NULL; client = next) {
		next = TAILQ_NEXT(client, entry);
		if (is_stuck(client, now)) {
			log_rarely("closing a client that has stalled for %g s",
				   clock_seconds(STALL_LIMIT));
			hang_up(client);
		} else {
			writing |= client->outbox.count > 0;
		}
	}
	offer_room(front); /* other workers may have made some */
	return writing;
}

static bool
is_idler(const struct client *client, const struct client *other)
{
	bool has_calls = client->holds > 1;

	return has_calls != (other->holds > 1) ? !has_calls : client->wrote_at < other->wrote_at;
}

void
clients_close_idlest(struct front *front)
{
	struct client *client, *idlest = NULL;

	TAILQ_FOREACH(client, &front->clients, entry)
		if (client->trusted && (idlest == NULL || is_idler(client, idlest)))
			idlest = client;
	if (idlest != NULL)
		hang_up(idlest);
}

void
clients_close(struct front *front)
{
	struct client *client, *next;

	for (client = TAILQ_FIRST(&front->clients); client != NULL; client = next) {
		next = TAILQ_NEXT(client, entry);
		hang_up(client);
	}
}
