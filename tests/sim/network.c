#include "tests/sim/network.h"

#include <stdlib.h>
#include <string.h>

#include "proxy/base/memory.h"
#include "proxy/link/channel.h"
#include "proxy/link/meter.h"
#include "tests/sim/nas.h"

#define FIRST_RESEND (200 * MILLISECOND)
#define MAX_SLOWNESS (30 * SECOND)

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
	int64_t delay; /* at a node that is slow, or that has lost the connection */
	unsigned node;
	struct order order;
	struct reply reply;
};

TAILQ_HEAD(message_queue, message);

struct channel {
	TAILQ_ENTRY(channel) entry;
	struct channel_owner owner;
	unsigned wire;
	struct message_queue messages;
	unsigned load;
	int64_t active_at;
	int64_t unacknowledged_since; /* or 0 */
	bool connected, broken, closed;
};

struct wire wires[MAX_LINKS];
struct traffic traffic;

static int64_t least_slowness, most_slowness;
static TAILQ_HEAD(, channel) channels = TAILQ_HEAD_INITIALIZER(channels);
static struct message_queue orphans = TAILQ_HEAD_INITIALIZER(orphans);
static struct message_queue delivered = TAILQ_HEAD_INITIALIZER(delivered);

union address
address_of_wire(unsigned wire)
{
	return (union address){ .v4 = { .sin_family = AF_INET,
					.sin_addr.s_addr = htonl(INADDR_LOOPBACK + wire) } };
}

static bool
ails(const struct channel *channel, enum ailment ailment)
{
	return clock_now() < wires[channel->wire].ails_until[ailment];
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

struct channel *
channel_open(struct event_base *base, const struct endpoints *endpoints, struct channel_owner owner,
	     struct reason *failure)
{
	struct channel *channel = NEW(struct channel);

	(void)base, (void)failure;
	channel->owner = owner;
	channel->wire = ntohl(endpoints->server.v4.sin_addr.s_addr) - INADDR_LOOPBACK;
	TAILQ_INIT(&channel->messages);
	TAILQ_INSERT_TAIL(&channels, channel, entry);
	return channel;
}

/* What has reached the node may be carried out at any time within the fence. */
static void
abandon(struct message *message)
{
	if (message->phase != AT_NODE || !proc_mutates(message->order.proc) || one_in(4)) {
		free_message(message);
		return;
	}
	message->since = clock_now();
	message->delay = one_in(4) ? WRITE_FENCE - STEP : random_span(0, WRITE_FENCE - STEP);
	TAILQ_INSERT_TAIL(&orphans, message, entry);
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
		abandon(message);
		exchange->done(exchange, channel->connected ? OUTCOME_UNKNOWN : OUTCOME_NOT_SENT,
			       NULL);
	}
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

	assert(!channel->closed);
	message->exchange = exchange;
	message->order = order_of(exchange->call);
	enter_phase(message, OUTBOUND);
	if (!is_probe(message))
		*(is_under_way(exchange->call) ? &traffic.hedged_bytes : &traffic.bytes) +=
			load_of(exchange->call).bytes;
	exchange->garbled = false;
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
		if (message->exchange->call == NULL)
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

union address
channel_local_address(const struct channel *channel)
{
	(void)channel;
	return address_of_wire(0);
}

static bool
passes(const struct channel *channel, const struct message *message, unsigned bulky_proc)
{
	return !ails(channel, AIL_CUT) &&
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

static bool
is_delayed(const struct channel *channel, const struct message *message)
{
	bool slow =
		ails(channel, AIL_SLOW) || (ails(channel, AIL_SLOW_DISKS) && !is_probe(message));

	return slow && clock_now() < message->since + message->delay;
}

static bool
is_held(const struct channel *channel, const struct message *message)
{
	/* Even a prompt node finishes calls out of order. */
	return ails(channel, AIL_SILENT) || (!message->lags && is_delayed(channel, message)) ||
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
		if (message->phase == CARRIED_OUT && !is_delayed(channel, message))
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
carry_replies(struct channel *channel)
{
	struct message *message;

	while ((message = next_reply(channel)) != NULL && passes(channel, message, NFS3_READ)) {
		struct exchange *exchange = message->exchange;
		struct reply reply = { 0 };

		TAILQ_REMOVE(&channel->messages, message, entry);
		channel->load--;
		*channel->owner.heard_at = channel->active_at = clock_now();
		traffic.answered[channel->wire] += !is_probe(message);
		if (exchange->call != NULL)
			reply_move(&reply, &message->reply);
		TAILQ_INSERT_TAIL(&delivered, message, entry);
		exchange->done(exchange, OUTCOME_REPLIED, exchange->call != NULL ? &reply : NULL);
	}
}

static void
step_channel(struct channel *channel)
{
	bool hears = !ails(channel, AIL_CUT) && !ails(channel, AIL_ONE_WAY);

	/* Nor does a reset pass a wire that is cut. */
	if (channel->broken || ails(channel, AIL_REFUSING)) {
		channel->broken = true;
		if (hears) {
			channel->owner.broken(channel->owner.context, channel, "connection reset");
			channel_close(channel);
		}
		return;
	}
	channel->connected |= hears;
	if (hears)
		carry_replies(channel);
	if (channel->connected && !channel->closed && channel->load > 0) {
		carry_calls(channel);
		serve(channel);
	}
}

static void
land_orphans(void)
{
	struct message *message, *next;

	for (message = TAILQ_FIRST(&orphans); message != NULL; message = next) {
		next = TAILQ_NEXT(message, entry);
		if (clock_now() < message->since + message->delay)
			continue;
		trace("  an abandoned call lands:");
		execute(message);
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
	return TAILQ_EMPTY(&orphans);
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
	free_closed();
	assert(TAILQ_EMPTY(&channels));
}
