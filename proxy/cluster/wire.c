#include "proxy/cluster/wire.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "proxy/base/clock.h"
#include "proxy/base/memory.h"
#include "proxy/cluster/engine.h"
#include "proxy/cluster/frame.h"
#include "proxy/cluster/replies.h"
#include "proxy/cluster/transport.h"

#define READ_SIZE ((size_t)64 << 10)
#define TURN_SIZE ((size_t)4 << 20) /* read or written before others have their turn */
#define MAX_PARTS 64

struct wire {
	const struct wire_terms *terms;
	wire_failed *failed;
	void *context;
	struct transport transport;
	struct event *readable, *writable, *beat;
	bool ended;

	struct wire_order login;
	TAILQ_HEAD(, wire_order) orders; /* that have no reply yet */
	struct wire_order *unsent;       /* the first such, or NULL */
	size_t sent;                     /* of its bytes */
	unsigned silence;                /* beats since the first order moved */
	unsigned turn;                   /* beats since it became the first */

	char *inbox; /* NULL while nothing is awaited */
	size_t start, end, room;
	struct frame frame;
	redisReader *reader;
};

void
wire_order_format(struct wire_order *order, const struct iovec *words, size_t count)
{
	const char *starts[ENGINE_MAX_WORDS];
	size_t lengths[ENGINE_MAX_WORDS];
	long long size;

	assert(count > 0 && count <= ENGINE_MAX_WORDS);
	for (size_t i = 0; i < count; i++) {
		starts[i] = words[i].iov_len > 0 ? words[i].iov_base : "";
		lengths[i] = words[i].iov_len;
	}
	size = redisFormatCommandArgv(&order->bytes, (int)count, starts, lengths);
	must(size > 0 ? order->bytes : NULL);
	order->size = (size_t)size;
}

void
wire_order_clear(struct wire_order *order)
{
	redisFreeCommand(order->bytes);
	order->bytes = NULL;
}

static void
shut(struct wire *wire)
{
	wire->ended = true;
	event_del(wire->readable);
	event_del(wire->writable);
	event_del(wire->beat);
	transport_close(&wire->transport);
}

static void
return_orders(struct wire *wire)
{
	struct wire_order *order;

	wire->unsent = NULL;
	while ((order = TAILQ_FIRST(&wire->orders)) != NULL) {
		TAILQ_REMOVE(&wire->orders, order, entry);
		order->answered(order, NULL);
	}
}

/* With no reason, it is the transport that has one. */
static void
fail(struct wire *wire, enum trouble trouble, const char *reason)
{
	if (reason != NULL)
		errmsg_set(&wire->transport.failure, "%s", reason);
	shut(wire);
	wire->failed(wire->context, wire->transport.untrusted ? TROUBLE_TLS : trouble,
		     wire->transport.failure.text, !wire_is_idle(wire));
	return_orders(wire);
}

static void
schedule_beat(struct wire *wire, int64_t patience)
{
	struct timeval delay = clock_timeval(patience + wire->terms->timeout / WIRE_BEATS);

	evtimer_add(wire->beat, &delay);
}

/* Fails the wire on an error that is about the connection, which may come before any command. */
static bool
is_turned_away(struct wire *wire, const redisReply *reply)
{
	if (reply_is_error(reply, "NOAUTH"))
		fail(wire, TROUBLE_LOGIN, "it wants a password; set password_file in [cluster]");
	else if (reply_is_error(reply, "WRONGPASS"))
		fail(wire, TROUBLE_LOGIN,
		     "it refuses the password; check user and password_file in [cluster]");
	else if (reply_is_error(reply, "DENIED"))
		fail(wire, TROUBLE_LOGIN, "it is in protected mode; give it a password");
	else if (reply_is_error(reply, "ERR") &&
		 strstr(reply->str, "max number of clients") != NULL)
		fail(wire, TROUBLE_UNFIT, "it has too many clients; raise its maxclients");
	return wire->ended;
}

static void
answer(struct wire *wire, const redisReply *reply)
{
	struct wire_order *order = TAILQ_FIRST(&wire->orders);

	if (is_turned_away(wire, reply))
		return;
	if (order == NULL || order == wire->unsent) {
		fail(wire, TROUBLE_DOWN, "it replies before it is asked");
		return;
	}
	TAILQ_REMOVE(&wire->orders, order, entry);
	wire->turn = 0;
	if (!wire_is_idle(wire) && TAILQ_FIRST(&wire->orders)->patience > 0)
		schedule_beat(wire, TAILQ_FIRST(&wire->orders)->patience);
	order->answered(order, reply);
}

/* Returns false if the wire has failed. */
static bool
deliver(struct wire *wire, char *bytes, size_t size)
{
	redisReply value = { .type = REDIS_REPLY_STRING };
	void *parsed = NULL;

	if (bytes[0] == '$' && bytes[1] != '-') {
		/* A value is lent from where it arrived; hiredis would copy it twice. */
		value.str = (char *)memchr(bytes, '\n', size) + 1;
		value.len = (size_t)(bytes + size - 2 - value.str);
		value.str[value.len] = '\0';
	} else if (redisReaderFeed(wire->reader, bytes, size) != REDIS_OK ||
		   redisReaderGetReply(wire->reader, &parsed) != REDIS_OK || parsed == NULL) {
		fail(wire, TROUBLE_DOWN, "it sends replies that make no sense");
		return false;
	}
	answer(wire, parsed != NULL ? parsed : &value);
	if (parsed != NULL)
		freeReplyObject(parsed);
	return !wire->ended;
}

static bool
deliver_all(struct wire *wire)
{
	for (;;) {
		char *bytes = wire->inbox + wire->start;
		enum frame_result result = frame_scan(&wire->frame, bytes, wire->end - wire->start);
		size_t size = wire->frame.size;

		if (result == FRAME_PARTIAL)
			return true;
		if (result == FRAME_BAD) {
			fail(wire, TROUBLE_DOWN,
			     "it sends what is no reply of Valkey or Redis, or one that is too "
			     "large");
			return false;
		}
		wire->start += size;
		wire->frame = (struct frame){ 0 };
		if (!deliver(wire, bytes, size))
			return false;
	}
}

/* Returns how much to read: little more than this reply needs, as the excess must be moved. */
static size_t
make_room(struct wire *wire)
{
	size_t held = wire->end - wire->start, wanted = MAX(wire->frame.wanted, held) + READ_SIZE;

	if (wire->start > 0)
		memmove(wire->inbox, wire->inbox + wire->start, held);
	wire->start = 0;
	wire->end = held;
	if (wire->room < wanted) {
		wire->room = MAX(wanted, MIN(2 * wire->room, FRAME_MAX_SIZE));
		wire->inbox = must(realloc(wire->inbox, wire->room));
	}
	return wanted - held;
}

static void
receive(struct wire *wire)
{
	size_t total = 0, wanted;
	ssize_t got;

	do {
		wanted = make_room(wire);
		if ((got = transport_read(&wire->transport, wire->inbox + wire->end, wanted)) < 0) {
			fail(wire, TROUBLE_DOWN, NULL);
			return;
		}
		if (got == 0)
			break;
		wire->silence = 0;
		wire->end += (size_t)got;
		total += (size_t)got;
		if (!deliver_all(wire))
			return;
	} while (transport_has_more(&wire->transport) ||
		 ((size_t)got == wanted && total < TURN_SIZE));
	if (wire_is_idle(wire) && wire->start == wire->end) {
		free(wire->inbox);
		wire->inbox = NULL;
		wire->start = wire->end = wire->room = 0;
	}
}

static void
count_sent(struct wire *wire, size_t size)
{
	/* That the socket takes later orders says nothing of the node. */
	if (wire->unsent == TAILQ_FIRST(&wire->orders))
		wire->silence = 0;
	wire->sent += size;
	while (wire->unsent != NULL && wire->sent >= wire->unsent->size) {
		wire->sent -= wire->unsent->size;
		wire->unsent = TAILQ_NEXT(wire->unsent, entry);
	}
}

static void
transmit(struct wire *wire)
{
	size_t total = 0;

	while (wire->unsent != NULL && total < TURN_SIZE) {
		struct iovec parts[MAX_PARTS];
		size_t count = 0, skip = wire->sent;
		ssize_t sent;

		for (struct wire_order *order = wire->unsent; order != NULL && count < MAX_PARTS;
		     order = TAILQ_NEXT(order, entry), skip = 0)
			parts[count++] = (struct iovec){ order->bytes + skip, order->size - skip };
		if ((sent = transport_write(&wire->transport, parts, count)) < 0) {
			/* It may have said why before it hung up. */
			receive(wire);
			if (!wire->ended)
				fail(wire, TROUBLE_DOWN, NULL);
			return;
		}
		if (sent == 0)
			break;
		count_sent(wire, (size_t)sent);
		total += (size_t)sent;
	}
	if (wire->transport.wants_write || total >= TURN_SIZE)
		event_add(wire->writable, NULL);
}

static void
on_ready(evutil_socket_t fd, short what, void *argument)
{
	struct wire *wire = argument;

	(void)fd;
	if (wire->transport.fd < 0) {
		fail(wire, TROUBLE_DOWN, NULL);
		return;
	}
	if ((what & EV_READ) != 0 || wire->unsent == NULL)
		receive(wire);
	if (!wire->ended)
		transmit(wire);
}

/* The kernel takes connections for a node that is stuck, so one that takes none is down. */
static void
time_out(struct wire *wire, bool silent)
{
	double seconds = clock_seconds(wire->terms->timeout);
	bool connected = transport_is_connected(&wire->transport);
	struct errmsg reason;

	if (!connected)
		errmsg_set(&reason, "cannot connect within %g s", seconds);
	else if (!silent)
		errmsg_set(&reason, "no whole reply within %g s", 2 * seconds);
	else if (wire->transport.ssl != NULL && !wire->transport.heard)
		errmsg_set(
			&reason,
			"no reply under TLS within %g s; check its load, and \"tls\" in [cluster]",
			seconds);
	else
		errmsg_set(&reason, "no reply within %g s", seconds);
	fail(wire, connected ? TROUBLE_SLOW : TROUBLE_DOWN, reason.text);
}

static void
on_beat(evutil_socket_t fd, short what, void *argument)
{
	struct wire *wire = argument;
	bool silent = ++wire->silence > WIRE_BEATS;
	struct wire_order *order;

	(void)fd, (void)what;
	if (wire_is_idle(wire))
		return;
	if (silent || ++wire->turn > 2 * WIRE_BEATS) {
		time_out(wire, silent);
		return;
	}
	schedule_beat(wire, 0);
	TAILQ_FOREACH(order, &wire->orders, entry)
		if (++order->age > 2 * WIRE_BEATS && order->overdue != NULL)
			order->overdue(order);
}

/* The error is not quoted, as it may quote the password. */
static void
on_login(struct wire_order *order, const redisReply *reply)
{
	struct wire *wire = CONTAINER_OF(order, struct wire, login);

	explicit_bzero(order->bytes, order->size);
	wire_order_clear(order);
	if (reply != NULL && reply->type == REDIS_REPLY_ERROR)
		fail(wire, TROUBLE_LOGIN,
		     "it refuses the password, and may have none; check password_file in "
		     "[cluster]");
}

static void
log_in(struct wire *wire)
{
	const char *texts[] = { "AUTH", wire->terms->user, wire->terms->keys.password };
	struct iovec words[3];
	size_t count = 0;

	for (size_t i = 0; i < 3; i++)
		if (texts[i][0] != '\0')
			words[count++] = (struct iovec){ (char *)texts[i], strlen(texts[i]) };
	wire_order_format(&wire->login, words, count);
	wire->login.answered = on_login;
	wire_send(wire, &wire->login);
}

struct wire *
wire_new(struct event_base *base, const struct wire_terms *terms, const union address *address,
	 const char *host, wire_failed *failed, void *context)
{
	struct wire *wire = NEW(struct wire);

	*wire = (struct wire){ .terms = terms, .failed = failed, .context = context };
	TAILQ_INIT(&wire->orders);
	wire->reader = must(redisReaderCreate());
	/* A failure is told once there is something to send. */
	if (transport_open(&wire->transport, address, terms->keys.tls,
			   terms->tls_name[0] != '\0' ? terms->tls_name : host) < 0)
		transport_close(&wire->transport);
	wire->readable =
		must(event_new(base, wire->transport.fd, EV_READ | EV_PERSIST, on_ready, wire));
	wire->writable = must(event_new(base, wire->transport.fd, EV_WRITE, on_ready, wire));
	wire->beat = must(evtimer_new(base, on_beat, wire));
	if (wire->transport.fd >= 0)
		event_add(wire->readable, NULL);
	if (terms->keys.password[0] != '\0')
		log_in(wire);
	return wire;
}

void
wire_free(struct wire *wire)
{
	shut(wire);
	return_orders(wire);
	event_free(wire->readable);
	event_free(wire->writable);
	event_free(wire->beat);
	redisReaderFree(wire->reader);
	free(wire->inbox);
	free(wire);
}

/* What is sent in one turn of the loop goes out together. */
void
wire_send(struct wire *wire, struct wire_order *order)
{
	assert(!wire->ended);
	if (wire_is_idle(wire)) {
		wire->silence = wire->turn = 0;
		schedule_beat(wire, order->patience);
	}
	TAILQ_INSERT_TAIL(&wire->orders, order, entry);
	if (wire->unsent == NULL) {
		wire->unsent = order;
		event_active(wire->writable, EV_WRITE, 0);
	}
}

bool
wire_is_idle(const struct wire *wire)
{
	return TAILQ_EMPTY(&wire->orders);
}

bool
wire_is_behind(const struct wire *wire)
{
	return !wire_is_idle(wire) && TAILQ_FIRST(&wire->orders)->age > WIRE_BEATS;
}
