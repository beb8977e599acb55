#include "tests/sim/network.h"

#include <stdlib.h>
#include <string.h>

#include "proxy/base/memory.h"
#include "proxy/link/channel.h"
#include "proxy/link/meter.h"
#include "proxy/router/fences.h"
#include "tests/sim/nas.h"

#define FIRST_RESEND (200 * MILLISECOND)
#define MAX_SLOWNESS (30 * SECOND)
#define HIGHEST_PORT 1023

struct message {
	TAILQ_ENTRY(message) entry;
	struct exchange *exchange;
	enum {
		OUTBOUND,
		AT_NODE,
		CARRIED_OUT,
		INBOUND,
		FORGOTTEN,
	} phase;
	int64_t since;
	bool lags;     /* a slow node does the work at once, and is late with the reply */
	int64_t delay; /* at a node that is slow */
	bool acknowledged;
	unsigned node;

	/* Once its connection is closed. */
	unsigned wire;
	uint16_t port;
	int64_t work_left; /* that the node has to do before it gets to this */
	int64_t arrives_at, expires_at;

	struct order order;
	struct reply reply;
};

TAILQ_HEAD(message_queue, message);

struct channel {
	TAILQ_ENTRY(channel) entry;
	struct channel_owner owner;
	unsigned wire;
	struct endpoints endpoints;
	struct message_queue messages;
	unsigned load;
	int64_t active_at;
	int64_t unacknowledged_since; /* or 0 */
	bool connected, broken, closed, retired;
};

struct wire wires[MAX_LINKS];
struct traffic traffic;

static int64_t least_slowness, most_slowness;
static TAILQ_HEAD(, channel) channels = TAILQ_HEAD_INITIALIZER(channels);
static struct message_queue orphans = TAILQ_HEAD_INITIALIZER(orphans);
static struct message_queue late_packets = TAILQ_HEAD_INITIALIZER(late_packets);
static struct message_queue delivered = TAILQ_HEAD_INITIALIZER(delivered);

union address
address_of_wire(unsigned wire)
{
	return (union address){ .v4 = { .sin_family = AF_INET,
					.sin_addr.s_addr = htonl(INADDR_LOOPBACK + wire) } };
}

static bool
wire_ails(unsigned wire, enum ailment ailment)
{
	return clock_now() < wires[wire].ails_until[ailment];
}

static bool
ails(const struct channel *channel, enum ailment ailment)
{
	return wire_ails(channel->wire, ailment);
}

static bool
is_cut(const struct channel *channel)
{
	return ails(channel, AIL_CUT) || ails(channel, AIL_PAUSED);
}

static uint16_t
port_of(const struct channel *channel)
{
	return address_port(&channel->endpoints.local);
}

static bool
is_probe(const struct message *message)
{
	unsigned proc = message->order.proc->id;

	return proc == NFS3_NULL || proc == NFS3_GETATTR || proc == PROC_MNT;
}

static void
enter_phase(struct message *message, unsigned phase)
{
	message->phase = phase;
	message->since = clock_now();
}

static void
free_message(struct message *message)
{
	reply_clear(&message->reply);
	free(message);
}

static void
free_messages(struct message_queue *queue)
{
	struct message *message, *next;

	for (message = TAILQ_FIRST(queue); message != NULL; message = next) {
		next = TAILQ_NEXT(message, entry);
		free_message(message);
	}
	TAILQ_INIT(queue);
}

static void
execute(struct message *message)
{
	const struct order *order = &message->order;

	nas_execute(message->node, order, &message->reply);
	if (!is_probe(message))
		trace("  node %u: %s of %u.%u or %c, version %u: %d", message->node,
		      order->proc->name, order->object, order->block, FIRST_NAME + order->name,
		      order->version, reply_status(&message->reply));
}

static bool
is_port_taken(unsigned wire, uint16_t port)
{
	const struct channel *channel;

	TAILQ_FOREACH(channel, &channels, entry)
		if (!channel->closed && channel->wire == wire && port_of(channel) == port)
			return true;
	return false;
}

/* Other programs have ports too, so one is seldom used again unless it is asked for. */
static uint16_t
choose_port(unsigned wire, uint16_t wanted)
{
	uint16_t port = wanted;

	while (port == 0 || is_port_taken(wire, port))
		port = (uint16_t)(HIGHEST_PORT - random_below(300));
	return port;
}

struct channel *
channel_open(struct event_base *base, const struct endpoints *endpoints, struct channel_owner owner,
	     struct reason *failure)
{
	struct channel *channel = NEW(struct channel);

	(void)base, (void)failure;
	channel->owner = owner;
	channel->wire = ntohl(endpoints->server.v4.sin_addr.s_addr) - INADDR_LOOPBACK;
	channel->endpoints = (struct endpoints){ address_of_wire(0), endpoints->server };
	address_set_port(&channel->endpoints.local,
			 choose_port(channel->wire, address_port(&endpoints->local)));
	TAILQ_INIT(&channel->messages);
	TAILQ_INSERT_TAIL(&channels, channel, entry);
	return channel;
}

static void
queue_orphan(struct message *message)
{
	message->work_left = one_in(4) ? QUEUE_TIME : random_span(0, QUEUE_TIME);
	TAILQ_INSERT_TAIL(&orphans, message, entry);
}

/*
 * A mutation outlives its connection in the node's queue, for however long the node stalls, or on
 * a paused wire. One that TCP has not acknowledged is gone after two minutes: for it to wait at a
 * node any longer takes both a faulty wire and a stall.
 */
static void
orphan(const struct channel *channel, struct message *message)
{
	bool lives = proc_mutates(message->order.proc) && !one_in(4);

	message->wire = channel->wire;
	message->port = port_of(channel);
	message->expires_at =
		message->acknowledged ? INT64_MAX : clock_now() + MAX_SEGMENT_LIFETIME;
	if (lives && message->phase == AT_NODE) {
		queue_orphan(message);
	} else if (lives && message->phase == OUTBOUND && channel->connected &&
		   ails(channel, AIL_PAUSED)) {
		message->arrives_at =
			clock_now() +
			random_span(0, one_in(2) ? 10 * SECOND : MAX_SEGMENT_LIFETIME);
		TAILQ_INSERT_TAIL(&late_packets, message, entry);
	} else {
		free_message(message);
	}
}

void
channel_close(struct channel *channel)
{
	struct message *message, *next = TAILQ_FIRST(&channel->messages);

	channel->closed = true;
	TAILQ_INIT(&channel->messages);
	while ((message = next) != NULL) {
		struct exchange *exchange = message->exchange;

		next = TAILQ_NEXT(message, entry);
		traffic.abandoned += !is_probe(message) && exchange->call != NULL;
		exchange->acknowledged = message->acknowledged;
		orphan(channel, message);
		exchange->done(exchange, channel->connected ? OUTCOME_UNKNOWN : OUTCOME_NOT_SENT,
			       NULL);
	}
}

void
channel_abort(struct channel *channel, const char *reason)
{
	if (!channel->retired)
		channel->owner.broken(channel->owner.context, channel, reason);
	channel_close(channel);
}

void
channel_abandon(struct channel *channel)
{
	struct message *message = TAILQ_FIRST(&channel->messages), *next;

	for (unsigned left = channel->load; left > 0; left--, message = next) {
		struct exchange *exchange = message->exchange;

		next = TAILQ_NEXT(message, entry);
		exchange->sent_at = clock_now();
		traffic.abandoned += !is_probe(message) && exchange->call != NULL;
		if (exchange->abandon == NULL) {
			TAILQ_REMOVE(&channel->messages, message, entry);
			channel->load--;
			free_message(message);
			exchange->done(exchange, OUTCOME_UNKNOWN, NULL);
		} else if (!exchange->abandoned) {
			exchange->abandoned = true;
			exchange->abandon(exchange);
		}
	}
}

static bool
has_mutation(const struct channel *channel, bool abandoned_too)
{
	const struct message *message;

	TAILQ_FOREACH(message, &channel->messages, entry)
		if (message->exchange->abandon != NULL &&
		    (abandoned_too || !message->exchange->abandoned))
			return true;
	return false;
}

bool
channel_in_mid_reply(const struct channel *channel)
{
	(void)channel;
	return false;
}

bool
channel_holds_mutation(const struct channel *channel)
{
	return has_mutation(channel, false);
}

void
channel_retire(struct channel *channel)
{
	channel->retired = channel->connected && has_mutation(channel, true);
	if (channel->retired)
		channel_abandon(channel);
	else
		channel_close(channel);
}

bool
channel_retired(const struct channel *channel)
{
	return channel->retired;
}

static bool
is_under_way(const struct call *call)
{
	const struct channel *channel;
	const struct message *message;

	TAILQ_FOREACH(channel, &channels, entry)
		TAILQ_FOREACH(message, &channel->messages, entry)
			if (message->exchange->call == call)
				return true;
	return false;
}

void
channel_send(struct channel *channel, struct exchange *exchange)
{
	struct message *message = NEW(struct message);

	assert(!channel->closed && !channel->retired);
	message->exchange = exchange;
	message->order = order_of(exchange->call);
	enter_phase(message, OUTBOUND);
	if (!is_probe(message))
		*(is_under_way(exchange->call) ? &traffic.hedged_bytes : &traffic.bytes) +=
			load_of(exchange->call).bytes;
	exchange->garbled = exchange->abandoned = false;
	exchange->sent_at = clock_now();
	if (channel->load++ == 0)
		channel->active_at = clock_now();
	if (channel->unacknowledged_since == 0)
		channel->unacknowledged_since = clock_now();
	TAILQ_INSERT_TAIL(&channel->messages, message, entry);
}

bool
channel_connected(const struct channel *channel)
{
	return channel->connected;
}

void
channel_secure(struct channel *channel, const struct tls_peer *peer)
{
	(void)channel, (void)peer;
	abort(); /* the simulation has no TLS */
}

bool
channel_shaking(const struct channel *channel)
{
	(void)channel;
	return false;
}

bool
channel_refused(const struct channel *channel)
{
	(void)channel;
	return false;
}

unsigned
channel_load(const struct channel *channel)
{
	return channel->load;
}

bool
channel_holds_unwanted(const struct channel *channel)
{
	const struct message *message;

	TAILQ_FOREACH(message, &channel->messages, entry)
		if (message->exchange->call == NULL && !message->exchange->abandoned)
			return channel->connected;
	return false;
}

int64_t
channel_waiting_since(const struct channel *channel)
{
	const struct message *oldest = TAILQ_FIRST(&channel->messages);

	return channel->connected && oldest != NULL ? oldest->exchange->sent_at : 0;
}

int64_t
channel_active_at(const struct channel *channel)
{
	return channel->active_at;
}

struct channel_signs
channel_signs(const struct channel *channel)
{
	struct channel_signs signs = { .unacknowledged = channel->unacknowledged_since != 0,
				       .round_trip = STEP };

	if (signs.unacknowledged)
		for (int64_t waits =
			     (clock_now() - channel->unacknowledged_since) / FIRST_RESEND + 1;
		     waits > 1; waits /= 2)
			signs.resends++;
	return signs;
}

const struct endpoints *
channel_endpoints(const struct channel *channel)
{
	return &channel->endpoints;
}

static bool
passes(const struct channel *channel, const struct message *message, unsigned bulky_proc)
{
	return !is_cut(channel) &&
	       !(message->order.proc->id == bulky_proc && ails(channel, AIL_SMALL_ONLY));
}

static int64_t
random_slowness(void)
{
	if (most_slowness != 0)
		return random_span(least_slowness, most_slowness);
	return random_span(0, one_in(4) ? MAX_SLOWNESS : 2 * LINK_TIMEOUT);
}

static void
carry_calls(struct channel *channel)
{
	struct message *message;

	TAILQ_FOREACH(message, &channel->messages, entry) {
		if (message->phase != OUTBOUND)
			continue;
		if (!passes(channel, message, NFS3_WRITE))
			return;
		enter_phase(message, AT_NODE);
		message->node = wires[channel->wire].node;
		message->delay = random_slowness();
		message->lags = one_in(2);
	}
	if (!ails(channel, AIL_ONE_WAY))
		channel->unacknowledged_since = 0;
}

static void
carry_acknowledgements(struct channel *channel)
{
	struct message *message;

	TAILQ_FOREACH(message, &channel->messages, entry)
		message->acknowledged |= message->phase != OUTBOUND;
}

static bool
is_delayed(unsigned wire, const struct message *message)
{
	bool slow = wire_ails(wire, AIL_SLOW) ||
		    (wire_ails(wire, AIL_SLOW_DISKS) && !is_probe(message));

	return slow && clock_now() < message->since + message->delay;
}

/* Disks that are slow keep their order, so a COMMIT or a listing waits for older calls. */
static bool
is_behind_orphan(const struct channel *channel, const struct message *message)
{
	const struct message *orphan;

	TAILQ_FOREACH(orphan, &orphans, entry)
		if ((orphan->wire == channel->wire ||
		     (wires[orphan->wire].joined && wires[channel->wire].joined)) &&
		    is_delayed(orphan->wire, orphan) &&
		    (message->order.proc->id == NFS3_COMMIT ||
		     proc_is_readdir(message->order.proc)))
			return true;
	return false;
}

static bool
is_held(const struct channel *channel, const struct message *message)
{
	/* Even a prompt node finishes calls out of order. */
	return ails(channel, AIL_SILENT) ||
	       (!message->lags && is_delayed(channel->wire, message)) ||
	       is_behind_orphan(channel, message) ||
	       (clock_now() < message->since + 2 * STEP && one_in(4));
}

static void
work_on(struct channel *channel, struct message *message)
{
	bool fragile = proc_mutates(message->order.proc) && ails(channel, AIL_FRAGILE);

	channel->broken |= fragile && one_in(2);
	if (channel->broken && one_in(2))
		return;
	if (ails(channel, AIL_JUKEBOX) && !is_probe(message))
		reply_set_status(&message->reply, NFS3ERR_JUKEBOX);
	else
		execute(message);
	message->phase = ails(channel, AIL_FORGETFUL) && one_in(50) ? FORGOTTEN : CARRIED_OUT;
}

static void
serve(struct channel *channel)
{
	struct message *message;

	TAILQ_FOREACH(message, &channel->messages, entry) {
		if (message->phase == AT_NODE && !is_held(channel, message))
			work_on(channel, message);
		if (message->phase == CARRIED_OUT && !is_delayed(channel->wire, message))
			enter_phase(message, INBOUND);
	}
}

static struct message *
next_reply(const struct channel *channel)
{
	struct message *message, *first = NULL;

	TAILQ_FOREACH(message, &channel->messages, entry)
		if (message->phase == INBOUND && (first == NULL || message->since < first->since))
			first = message;
	return first;
}

static void
deliver(struct channel *channel, struct message *message, const struct reply *source)
{
	struct exchange *exchange = message->exchange;
	struct reply reply = *source;

	TAILQ_REMOVE(&channel->messages, message, entry);
	channel->load--;
	*channel->owner.heard_at = channel->active_at = clock_now();
	traffic.answered[channel->wire] += !is_probe(message);
	TAILQ_INSERT_TAIL(&delivered, message, entry);
	if (exchange->call != NULL)
		buffer_hold(reply.record);
	exchange->done(exchange, OUTCOME_REPLIED, exchange->call != NULL ? &reply : NULL);
}

static struct message *
find_xid(const struct channel *channel, uint32_t xid)
{
	struct message *message;

	TAILQ_FOREACH(message, &channel->messages, entry)
		if (message->exchange->xid == xid)
			break;
	return message;
}

/*
 * A reply answers a retry on the same connection too. The other copy is not carried out after it,
 * which on a real NAS is the work of the duplicate request cache.
 */
static void
carry_replies(struct channel *channel)
{
	struct message *message, *copy;

	while ((message = next_reply(channel)) != NULL && passes(channel, message, NFS3_READ)) {
		uint32_t xid = message->exchange->xid;
		bool more = true;

		while (more && (copy = find_xid(channel, xid)) != NULL) {
			more = copy->exchange->abandoned;
			deliver(channel, copy, &message->reply);
		}
	}
}

/* The node drops an older connection from the same port, and will take no packet of that. */
static void
finish_connecting(struct channel *channel)
{
	struct message *packet, *next;

	channel->connected = true;
	for (packet = TAILQ_FIRST(&late_packets); packet != NULL; packet = next) {
		next = TAILQ_NEXT(packet, entry);
		if (packet->wire == channel->wire && packet->port == port_of(channel)) {
			TAILQ_REMOVE(&late_packets, packet, entry);
			free_message(packet);
		}
	}
}

static void
step_channel(struct channel *channel)
{
	bool hears = !is_cut(channel) && !ails(channel, AIL_ONE_WAY);

	/* Nor does a reset pass a wire that is cut. */
	if (channel->broken || ails(channel, AIL_REFUSING)) {
		channel->broken = true;
		if (hears) {
			channel_abort(channel, "connection reset");
		}
		return;
	}
	if (hears && !channel->connected)
		finish_connecting(channel);
	if (hears) {
		carry_acknowledgements(channel);
		carry_replies(channel);
	}
	if (channel->retired && !channel->closed && channel->load == 0)
		channel_close(channel);
	if (channel->connected && !channel->closed && channel->load > 0) {
		carry_calls(channel);
		serve(channel);
	}
}

static void
land_late_packets(void)
{
	struct message *packet, *next;

	for (packet = TAILQ_FIRST(&late_packets); packet != NULL; packet = next) {
		next = TAILQ_NEXT(packet, entry);
		if (clock_now() < packet->arrives_at)
			continue;
		TAILQ_REMOVE(&late_packets, packet, entry);
		packet->node = wires[packet->wire].node;
		queue_orphan(packet);
	}
}

/* A node that is at work behind one wire is so behind its other one too. */
static bool
is_stalled(unsigned wire)
{
	if (wires[wire].joined)
		return wire_ails(0, AIL_SILENT) && wire_ails(1, AIL_SILENT);
	return wire_ails(wire, AIL_SILENT);
}

static void
land_orphans(void)
{
	struct message *message, *next;

	for (message = TAILQ_FIRST(&orphans); message != NULL; message = next) {
		bool expired = clock_now() >= message->expires_at;

		next = TAILQ_NEXT(message, entry);
		if (!is_stalled(message->wire))
			message->work_left -= STEP;
		if (!expired && (message->work_left > 0 || is_delayed(message->wire, message)))
			continue;
		if (!expired) {
			trace("  an abandoned call lands:");
			execute(message);
		}
		TAILQ_REMOVE(&orphans, message, entry);
		free_message(message);
	}
}

static void
free_closed(void)
{
	struct channel *channel, *next;

	for (channel = TAILQ_FIRST(&channels); channel != NULL; channel = next) {
		next = TAILQ_NEXT(channel, entry);
		if (channel->closed) {
			TAILQ_REMOVE(&channels, channel, entry);
			free(channel);
		}
	}
}

void
network_set_slowness(int64_t least, int64_t most)
{
	least_slowness = least;
	most_slowness = most;
}

void
network_begin(void)
{
	network_set_slowness(0, 0);
	traffic = (struct traffic){ 0 };
	for (unsigned i = 0; i < MAX_LINKS; i++)
		wires[i] = (struct wire){ .node = i };
}

void
network_step(void)
{
	struct channel *channel;

	land_late_packets();
	land_orphans();
	TAILQ_FOREACH(channel, &channels, entry)
		if (!channel->closed && (channel->load > 0 || channel->broken))
			step_channel(channel);
	free_messages(&delivered);
	free_closed();
}

bool
network_is_quiet(void)
{
	return TAILQ_EMPTY(&orphans) && TAILQ_EMPTY(&late_packets);
}

void
network_reset(unsigned wire)
{
	struct channel *channel;

	TAILQ_FOREACH(channel, &channels, entry)
		channel->broken |= channel->wire == wire;
}

void
network_end(void)
{
	free_messages(&orphans);
	free_messages(&late_packets);
	free_closed();
	assert(TAILQ_EMPTY(&channels));
}
