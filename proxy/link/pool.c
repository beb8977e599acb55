#include "proxy/link/pool.h"

#include <stdlib.h>
#include <sys/param.h>

#include "proxy/base/clock.h"
#include "proxy/base/memory.h"
#include "proxy/link/channel.h"

#define AUTO_WIDTH 3

/* With `connections = auto`, another is opened once each holds this many bulk calls. */
#define AUTO_LOAD 8

#define FIRST_BACK_OFF (20 * MILLISECOND)
#define MAX_BACK_OFF (2 * SECOND)

/* Shorter than the six minutes after which Linux's nfsd would close it under a new call. */
#define IDLE_LIMIT (4 * MINUTE)

/* The connections to one link. Where there are several, the first is kept for small calls. */
struct bundle {
	struct pool *pool;
	struct link *link;
	unsigned epoch;
	int64_t ready_at, back_off;
	struct channel *channels[];
};

struct pool {
	struct event_base *base;
	struct linkset *links;
	int64_t link_timeout;
	unsigned width;
	unsigned load_to_grow;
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
	pool->link_timeout = config->link_timeout;
	pool->width = automatic ? AUTO_WIDTH : MAX(config->connections / workers, 1);
	pool->load_to_grow = automatic ? AUTO_LOAD : 1;
	return pool;
}

static void
close_channel(struct bundle *bundle, unsigned index)
{
	struct channel *channel = bundle->channels[index];

	bundle->channels[index] = NULL;
	if (channel != NULL)
		channel_close(channel);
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
			close_channel(pool->bundles[link], i);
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
	struct bundle *bundle = context;

	for (unsigned i = 0; i < bundle->pool->width; i++)
		if (bundle->channels[i] == channel)
			bundle->channels[i] = NULL;
	/* A NAS may close an idle connection whenever it likes. */
	if (channel_load(channel) > 0)
		back_off(bundle, TROUBLE_LOST, reason);
}

static struct bundle *
bundle_of(struct pool *pool, unsigned link)
{
	struct bundle *bundle = pool->bundles[link];

	if (bundle == NULL) {
		bundle = must(calloc(1, sizeof(*bundle) + pool->width * sizeof(struct channel *)));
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
		struct channel *channel = bundle->channels[i];

		if (channel != NULL && (best == NULL || channel_load(channel) < channel_load(best)))
			best = channel;
	}
	return best;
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
	for (unsigned i = first; i < end; i++) {
		struct channel_owner owner = { on_broken, bundle, &bundle->link->heard_at };
		struct endpoints endpoints;

		if (bundle->channels[i] != NULL)
			continue;
		endpoints = link_endpoints(bundle->link);
		bundle->channels[i] = channel_open(pool->base, &endpoints, owner, failure);
		if (bundle->channels[i] != NULL)
			return bundle->channels[i];
		return least_loaded(bundle, 0, pool->width);
	}
	return best;
}

bool
pool_send(struct pool *pool, unsigned link, enum lane lane, struct exchange *exchange)
{
	struct bundle *bundle = bundle_of(pool, link);
	struct reason failure;
	struct channel *channel = choose_channel(bundle, lane, &failure);

	if (channel == NULL) {
		back_off(bundle, TROUBLE_FAILED, failure.text);
		return false;
	}
	channel_send(channel, exchange);
	return true;
}

static void
tend_channel(struct bundle *bundle, unsigned index, int64_t now)
{
	struct channel *channel = bundle->channels[index];
	int64_t quiet = now - channel_active_at(channel), timeout = bundle->pool->link_timeout;
	struct reason reason;

	if (channel_load(channel) == 0) {
		if (quiet >= IDLE_LIMIT)
			close_channel(bundle, index);
	} else if (quiet >= timeout && !channel_connected(channel)) {
		back_off(bundle, TROUBLE_LOST,
			 reason_set(&reason, "no connection in %g s", clock_seconds(timeout)));
		close_channel(bundle, index);
	}
}

static void
tend_bundle(struct bundle *bundle, int64_t now)
{
	unsigned epoch = bundle->link->epoch;

	for (unsigned i = 0; i < bundle->pool->width; i++) {
		if (epoch != bundle->epoch)
			close_channel(bundle, i);
		else if (bundle->channels[i] != NULL)
			tend_channel(bundle, i, now);
	}
	bundle->epoch = epoch;
}

void
pool_tick(struct pool *pool, int64_t now)
{
	for (unsigned link = 0, count = pool->links->count; link < count; link++)
		if (pool->bundles[link] != NULL)
			tend_bundle(pool->bundles[link], now);
}
