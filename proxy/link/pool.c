#include "proxy/link/pool.h"

#include <stdlib.h>
#include <sys/param.h>

#include "proxy/base/clock.h"
#include "proxy/base/descriptors.h"
#include "proxy/base/log.h"
#include "proxy/base/memory.h"
#include "proxy/link/patience.h"
#include "proxy/link/stall.h"

#define AUTO_WIDTH 3

/* With `connections = auto`, another is opened once each holds this many bulk calls. */
#define AUTO_LOAD 8

#define FIRST_BACK_OFF (20 * MILLISECOND)
#define MAX_BACK_OFF (2 * SECOND)

/* Shorter than the six minutes after which Linux's nfsd would close it under a new call. */
#define IDLE_LIMIT (4 * MINUTE)

#define EXAM_INTERVAL (100 * MILLISECOND)

/* Several probes' worth, so that a lost packet is no silence. */
#define SILENCE (2 * SECOND)

/* The place of one connection. */
struct strand {
	struct bundle *bundle;
	struct channel *channel; /* or NULL */
	struct exchange ping;
	int64_t ping_answered_at;
	int64_t pinged_at;         /* 0 while no ping is out */
	uint32_t segments, losses; /* that the link has been told of */
	int64_t counted_at;
	unsigned tls_round; /* the link's, when it was opened */
};

/* The connections to one link. Where there are several, the first is kept for small calls. */
struct bundle {
	struct pool *pool;
	struct link *link;
	unsigned epoch;
	int64_t ready_at, back_off;
	int64_t silent_at; /* when it last held calls on a link that answered nothing */
	struct strand strands[];
};

struct pool {
	struct event_base *base;
	struct linkset *links;
	unsigned width;
	unsigned load_to_grow;
	int64_t examined_at;
	struct patience patience;
	struct call ping;
	struct bundle *bundles[CONFIG_MAX_LINKS];
};

struct pool *
pool_new(struct event_base *base, struct linkset *links, const struct config_export *config,
	 unsigned workers)
{
	struct pool *pool = NEW(struct pool);
	bool automatic = config->connections == CONFIG_AUTO;

	pool->base = base;
	pool->links = links;
	pool->width = automatic ? AUTO_WIDTH : MAX(config->connections / workers, 1);
	pool->load_to_grow = automatic ? AUTO_LOAD : 1;
	pool->ping.proc = &procs[NFS3_NULL];
	credential_init_root(&pool->ping.caller);
	return pool;
}

static void
hang_up(struct strand *strand)
{
	struct channel *channel = strand->channel;

	strand->channel = NULL;
	if (channel != NULL)
		channel_retire(channel);
}

static void
back_off(struct bundle *bundle, enum link_trouble trouble, const char *reason)
{
	int64_t now = clock_now();

	if (now - bundle->ready_at > 2 * MAX_BACK_OFF)
		bundle->back_off = 0;
	if (now >= bundle->ready_at) {
		bundle->back_off = MIN(MAX(2 * bundle->back_off, FIRST_BACK_OFF), MAX_BACK_OFF);
		bundle->ready_at = now + bundle->back_off;
	}
	link_report(bundle->link, trouble, reason);
}

void
pool_free(struct pool *pool)
{
	for (unsigned link = 0; link < CONFIG_MAX_LINKS; link++)
		for (unsigned i = 0; pool->bundles[link] != NULL && i < pool->width; i++)
			if (pool->bundles[link]->strands[i].channel != NULL)
				channel_close(pool->bundles[link]->strands[i].channel);
	for (unsigned link = 0; link < CONFIG_MAX_LINKS; link++)
		free(pool->bundles[link]);
	free(pool);
}

bool
pool_ready(const struct pool *pool, unsigned link, int64_t now)
{
	const struct bundle *bundle = pool->bundles[link];

	return bundle == NULL || (now >= bundle->ready_at && bundle->epoch == bundle->link->epoch);
}

static void
on_broken(void *context, struct channel *channel, const char *reason)
{
	struct strand *strand = context;

	strand->channel = NULL;
	/* A NAS may close an idle connection at will. A refusal is for the prober to confirm. */
	if (channel_load(channel) > 0)
		back_off(strand->bundle, TROUBLE_LOST, reason);
}

static struct bundle *
bundle_of(struct pool *pool, unsigned link)
{
	struct bundle *bundle = pool->bundles[link];

	if (bundle == NULL) {
		bundle = must(calloc(1, sizeof(*bundle) + pool->width * sizeof(struct strand)));
		bundle->pool = pool;
		bundle->link = pool->links->links[link];
		bundle->epoch = bundle->link->epoch;
		pool->bundles[link] = bundle;
	}
	return bundle;
}

/* The open connection in [first, end) that holds the fewest calls, or NULL. */
static struct channel *
least_loaded(const struct bundle *bundle, unsigned first, unsigned end)
{
	struct channel *best = NULL;

	for (unsigned i = first; i < end; i++) {
		struct channel *channel = bundle->strands[i].channel;

		if (channel != NULL && (best == NULL || channel_load(channel) < channel_load(best)))
			best = channel;
	}
	return best;
}

static bool
open_strand(struct bundle *bundle, struct strand *strand, struct reason *failure)
{
	struct channel_owner owner = { on_broken, strand, &bundle->link->heard_at };
	struct endpoints endpoints = link_endpoints(bundle->link);
	struct tls_peer tls = link_tls(bundle->link);

	/* The ping is left alone, as the last connection may not have given it back yet. */
	strand->bundle = bundle;
	strand->segments = strand->losses = 0;
	strand->tls_round = bundle->link->tls_round;
	strand->channel = channel_open(bundle->pool->base, &endpoints, owner, failure);
	if (strand->channel != NULL && tls.context != NULL)
		channel_secure(strand->channel, &tls);
	return strand->channel != NULL;
}

static struct channel *
choose_channel(struct bundle *bundle, enum lane lane, struct reason *failure)
{
	struct pool *pool = bundle->pool;
	bool bulk = (lane == LANE_READ || lane == LANE_WRITE) && pool->width > 1;
	unsigned first = bulk ? 1 : 0, end = bulk ? pool->width : 1;
	struct channel *best = least_loaded(bundle, first, end);

	if (best != NULL && channel_load(best) < pool->load_to_grow)
		return best;
	/* The others then fall idle, and release_descriptors() closes them. */
	for (unsigned i = 0; i < pool->width && fd_shortage_is_recent(); i++)
		if (bundle->strands[i].channel != NULL)
			return bundle->strands[i].channel;
	for (struct strand *strand = bundle->strands + first; strand < bundle->strands + end;
	     strand++)
		if (strand->channel == NULL)
			return open_strand(bundle, strand, failure)
				       ? strand->channel
				       : least_loaded(bundle, 0, pool->width);
	return best;
}

struct channel *
pool_connection(struct pool *pool, unsigned link, enum lane lane)
{
	struct bundle *bundle = bundle_of(pool, link);
	struct reason failure;
	struct channel *channel = choose_channel(bundle, lane, &failure);

	/* A lack of descriptors is not the link's fault, and its other connections still work. */
	if (channel == NULL)
		back_off(bundle, fd_shortage_is_recent() ? TROUBLE_NONE : TROUBLE_FAILED,
			 failure.text);
	return channel;
}

void
pool_abandon_mutations(struct pool *pool, unsigned link)
{
	for (unsigned i = 0; pool->bundles[link] != NULL && i < pool->width; i++) {
		struct strand *strand = &pool->bundles[link]->strands[i];

		if (strand->channel != NULL && channel_holds_mutation(strand->channel))
			hang_up(strand);
	}
}

static void
on_ping_done(struct exchange *exchange, enum request_outcome request_outcome, struct reply *reply)
{
	struct strand *strand = CONTAINER_OF(exchange, struct strand, ping);

	strand->pinged_at = 0;
	if (request_outcome == OUTCOME_REPLIED)
		strand->ping_answered_at = clock_now();
	if (reply != NULL)
		reply_clear(reply);
}

static void
ping(struct strand *strand, int64_t now)
{
	strand->ping = (struct exchange){ .call = &strand->bundle->pool->ping,
					  .xid = exchange_new_xid(),
					  .done = on_ping_done };
	strand->pinged_at = now;
	channel_send(strand->channel, &strand->ping);
}

static void
lose_patience(struct pool *pool, int64_t sent_at, int64_t now)
{
	log_ratelimited("the NAS has left a call unanswered for %.0f s; sending it again",
			clock_seconds(now - sent_at));
	patience_lose(&pool->patience, sent_at, now);
}

/*
 * The NAS may only be slow with the mutation. If the connection works, the retry follows on it with
 * the same XID, as on a direct mount, so that the NAS's duplicate request cache can tell. Returns
 * false if the connection is to go.
 */
static bool
keep_for_retry(struct strand *strand, int64_t now)
{
	struct pool *pool = strand->bundle->pool;
	struct channel *channel = strand->channel;

	if (strand->bundle->link->unresponsive_since != 0 || !channel_holds_mutation(channel))
		return false;
	if (now - strand->ping_answered_at < pool->links->timeout + SECOND) {
		lose_patience(pool, channel_waiting_since(channel), now);
		channel_abandon(channel);
	} else if (strand->pinged_at == 0) {
		ping(strand, now);
	}
	return strand->pinged_at == 0 || now - strand->pinged_at < pool->links->timeout;
}

static void
treat(struct strand *strand, enum stall stall, int64_t now)
{
	struct bundle *bundle = strand->bundle;

	switch (stall) {
	case STALL_NONE:
		return;
	case STALL_DOUBTED:
		ping(strand, now);
		return;
	case STALL_UNCONNECTED:
		back_off(bundle, TROUBLE_LOST, "a new connection gets no answer");
		break;
	case STALL_BLOCKED:
		back_off(bundle, TROUBLE_FAULTY, "probes pass, but data does not; check its MTU");
		break;
	case STALL_FORGOTTEN:
		if (keep_for_retry(strand, now))
			return;
		lose_patience(bundle->pool, channel_waiting_since(strand->channel), now);
		back_off(bundle, TROUBLE_NONE, "");
		break;
	case STALL_DEAD:
		back_off(bundle, TROUBLE_NONE, "");
		break;
	}
	hang_up(strand);
}

static void
count_packets(struct strand *strand, const struct channel_signs *tcp, int64_t now)
{
	struct link *link = strand->bundle->link;

	link->segments += tcp->segments - strand->segments;
	link->losses += tcp->losses - strand->losses;
	strand->segments = tcp->segments;
	strand->losses = tcp->losses;
	strand->counted_at = now;
}

static void
examine(struct strand *strand, int64_t now)
{
	struct bundle *bundle = strand->bundle;
	struct pool *pool = bundle->pool;
	struct channel *channel = strand->channel;
	int64_t active_at = channel_active_at(channel), oldest = channel_waiting_since(channel);
	int64_t patience = patience_for(&pool->patience, oldest, now);
	struct channel_signs tcp;
	struct stall_signs signs;

	if (channel_load(channel) == 0 && active_at < strand->counted_at) {
		if (now - active_at >= IDLE_LIMIT || strand->tls_round != bundle->link->tls_round)
			hang_up(strand);
		return;
	}
	tcp = channel_signs(channel);
	count_packets(strand, &tcp, now);
	if (channel_load(channel) == 0)
		return;
	if (now - MAX(bundle->link->probed_at, bundle->link->heard_at) >= SILENCE)
		bundle->silent_at = now;
	/* Its own calls may be waiting for disks that have much to catch up on. */
	if (bundle->link->under_review && strand->pinged_at == 0)
		ping(strand, now);
	signs = (struct stall_signs){
		.link_is_well = bundle->link->use == USE_FREELY,
		.connected = channel_connected(channel) && !channel_shaking(channel),
		.quiet = now - active_at,
		.resends = tcp.resends,
		.overtaken = channel_holds_unwanted(channel),
		.pinged = strand->pinged_at != 0 ? now - MAX(strand->pinged_at, active_at) + 1 : 0,
		.waited = oldest != 0 ? now - oldest : 0,
		.answering = now - bundle->silent_at,
	};
	/* An unanswered ping or handshake proves nothing while the NAS is slow with probes too. */
	if (!bundle->link->prompt) {
		signs.connected = channel_connected(channel);
		signs.overtaken = false;
		signs.pinged = 0;
	}
	treat(strand, stall_judge(&signs, pool->links->timeout, patience), now);
}

/* Closes idle connections but one, so that other links and workers can have their first. */
static void
release_descriptors(struct bundle *bundle)
{
	bool keeps_one = false;

	for (unsigned i = 0; i < bundle->pool->width; i++) {
		const struct channel *channel = bundle->strands[i].channel;

		if (channel != NULL && keeps_one && channel_load(channel) == 0)
			hang_up(&bundle->strands[i]);
		keeps_one |= channel != NULL;
	}
}

static void
tend_bundle(struct bundle *bundle, bool examining, int64_t now)
{
	unsigned epoch = bundle->link->epoch;

	for (unsigned i = 0; i < bundle->pool->width; i++) {
		if (epoch != bundle->epoch)
			hang_up(&bundle->strands[i]);
		else if (examining && bundle->strands[i].channel != NULL)
			examine(&bundle->strands[i], now);
	}
	bundle->epoch = epoch;
	if (examining && fd_shortage_is_recent())
		release_descriptors(bundle);
}

void
pool_tick(struct pool *pool, int64_t now)
{
	bool examining = now - pool->examined_at >= EXAM_INTERVAL;

	if (examining)
		pool->examined_at = now;
	for (unsigned link = 0, count = pool->links->count; link < count; link++)
		if (pool->bundles[link] != NULL)
			tend_bundle(pool->bundles[link], examining, now);
}
