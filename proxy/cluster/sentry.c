#include "proxy/cluster/sentry.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "proxy/base/clock.h"
#include "proxy/base/memory.h"
#include "proxy/config/escape.h"

#define INTERVAL SECOND
#define RETRY_INTERVAL (500 * MILLISECOND)
#define LEAST_INTERVAL (5 * MILLISECOND)

/* In between, a node in use is asked only for its memory, as a whole fleet is asking. */
#define EXAMINATION_INTERVAL (5 * SECOND)

#define RESOLVE_AFTER_FAILURE (2 * SECOND)

static void
announce(const struct sentry *sentry)
{
	event_active(sentry->home->look, EV_TIMEOUT, 0);
}

static void
exclude(struct sentry *sentry, enum trouble trouble, const char *reason)
{
	nodes_exclude(sentry->home->engine, sentry->node, trouble, reason);
	announce(sentry);
}

/* A name may have another address that works, or may have moved. */
static void
give_up(struct sentry *sentry, enum trouble trouble, const char *reason)
{
	sentry->spent = true;
	sentry->answers = false;
	sentry->resolver.due_at = MIN(sentry->resolver.due_at, clock_now() + RESOLVE_AFTER_FAILURE);
	if (++sentry->attempts < sentry->address_count && !sentry->node->in_use) {
		sentry->probed_at = 0;
		announce(sentry);
	} else {
		exclude(sentry, trouble, reason);
	}
}

static void
on_failed(void *context, enum trouble trouble, const char *reason, bool busy)
{
	struct sentry *sentry = context;

	/* If it has only closed an idle connection, the next probe will show. */
	if (!busy && trouble == TROUBLE_DOWN && sentry->answers) {
		sentry->spent = true;
		sentry->probed_at = MIN(sentry->probed_at, clock_now() - RETRY_INTERVAL);
	} else if (!sentry->spent) {
		give_up(sentry, trouble, reason);
	}
}

static void
ask(struct sentry *sentry, struct wire_order *order, const char *command, const char *part,
    void (*answered)(struct wire_order *, const redisReply *))
{
	struct iovec words[] = { { (char *)command, strlen(command) },
				 { (char *)part, strlen(part) } };

	*order = (struct wire_order){ .answered = answered };
	wire_order_format(order, words, 2);
	wire_send(sentry->wire, order);
}

/* Ends the order, and returns whether its reply is there to be read. */
static bool
accept_reply(struct sentry *sentry, struct wire_order *order, const redisReply *reply)
{
	struct errmsg reason;

	wire_order_clear(order);
	if (reply == NULL || sentry->spent)
		return false;
	if (reply->type != REDIS_REPLY_ERROR)
		return true;
	give_up(sentry, reply_is_error(reply, "NOPERM") ? TROUBLE_LOGIN : TROUBLE_UNFIT,
		errmsg_set(&reason, "it says \"%s\"", ESCAPED(reply->str)));
	return false;
}

/* What it holds for replicas and for its log does not count toward maxmemory. */
static void
note_memory(struct sentry *sentry, const redisReply *info)
{
	uint64_t used = reply_bytes(info, "used_memory"), limit = reply_bytes(info, "maxmemory");
	uint64_t aside = reply_bytes(info, "mem_not_counted_for_evict");
	struct engine_node *node = sentry->node;

	sentry->has_maxmemory = limit > 0;
	reply_word(info, "maxmemory_policy", sentry->policy);
	node->limit = limit > 0 ? limit : reply_bytes(info, "total_system_memory") / 2;
	node->used = used - MIN(used, aside);
	node->written -= sentry->written;
}

static void
admit(struct sentry *sentry)
{
	nodes_admit(sentry->home->engine, sentry->node, &sentry->address);
	announce(sentry);
}

static void
on_memory(struct wire_order *order, const redisReply *reply)
{
	struct sentry *sentry = CONTAINER_OF(order, struct sentry, probe);

	if (accept_reply(sentry, order, reply))
		note_memory(sentry, reply);
}

static void
on_cluster_info(struct wire_order *order, const redisReply *reply)
{
	struct sentry *sentry = CONTAINER_OF(order, struct sentry, probe);

	if (!accept_reply(sentry, order, reply))
		return;
	if (reply_says(reply, "cluster_state", "ok"))
		admit(sentry);
	else
		exclude(sentry, TROUBLE_UNFIT, "it says that the Cluster is down");
}

static const char *
why_unfit(const redisReply *info, bool clustered)
{
	if (reply_says(info, "redis_mode", "sentinel") ||
	    reply_says(info, "server_mode", "sentinel"))
		return "it is a Sentinel; list the primary and its replicas in servers";
	if (reply_bytes(info, "used_memory") == 0)
		return "its INFO is not that of Valkey or Redis";
	if (reply_says(info, "loading", "1"))
		return "it is loading its data";
	if (!clustered && !reply_says(info, "role", "master"))
		return "it is a replica; list its primary in servers";
	return NULL;
}

static void
on_info(struct wire_order *order, const redisReply *reply)
{
	struct sentry *sentry = CONTAINER_OF(order, struct sentry, probe);
	const char *why;

	if (!accept_reply(sentry, order, reply))
		return;
	sentry->clustered = reply_says(reply, "cluster_enabled", "1");
	if ((why = why_unfit(reply, sentry->clustered)) != NULL) {
		give_up(sentry, TROUBLE_UNFIT, why);
		sentry->spent = sentry->address_count > 1;
		return;
	}
	sentry->answers = true;
	note_memory(sentry, reply);
	if (sentry->clustered)
		ask(sentry, order, "CLUSTER", "INFO", on_cluster_info);
	else
		admit(sentry);
}

static void
on_map(struct wire_order *order, const redisReply *reply)
{
	struct sentry *sentry = CONTAINER_OF(order, struct sentry, map);

	if (accept_reply(sentry, order, reply))
		sentry->home->mapped(sentry->home, &sentry->endpoint, reply);
}

bool
sentry_ask_map(struct sentry *sentry)
{
	if (!sentry->answers || !sentry->clustered || sentry->spent || sentry->wire == NULL ||
	    sentry->map.bytes != NULL)
		return false;
	ask(sentry, &sentry->map, "CLUSTER", "SLOTS", on_map);
	return true;
}

static void
on_resolved(struct resolver *resolver, const struct addrinfo *addresses)
{
	struct sentry *sentry = CONTAINER_OF(resolver, struct sentry, resolver);
	bool stays = false;

	sentry->address_count = 0;
	for (; addresses != NULL && sentry->address_count < SENTRY_MAX_ADDRESSES;
	     addresses = addresses->ai_next) {
		union address *address = &sentry->addresses[sentry->address_count];

		if (addresses->ai_addrlen > sizeof(*address))
			continue;
		memcpy(address, addresses->ai_addr, addresses->ai_addrlen);
		stays |= address_equal(address, &sentry->address);
		sentry->address_count++;
	}
	if (!stays)
		sentry_start_over(sentry);
	announce(sentry);
}

static void
hang_up(struct sentry *sentry)
{
	if (sentry->wire != NULL)
		wire_free(sentry->wire);
	sentry->wire = NULL;
	sentry->spent = false;
}

static bool
is_due(const struct sentry *sentry, int64_t now)
{
	int64_t since = now - sentry->probed_at, held_until;

	if (sentry->probed_at == 0)
		return true;
	if (sentry->node->in_use)
		return since >= (nodes_is_outdated(sentry->node) ? LEAST_INTERVAL : INTERVAL);
	held_until = nodes_state(sentry->home->engine, sentry->node).held_until;
	return since >= RETRY_INTERVAL || (sentry->probed_at < held_until && held_until <= now);
}

/* An old connection outlives a change of the password or a certificate, and so proves nothing. */
static bool
refuses_newcomers(const struct sentry *sentry)
{
	enum trouble trouble = nodes_state(sentry->home->engine, sentry->node).trouble;

	return trouble == TROUBLE_LOGIN || trouble == TROUBLE_TLS;
}

void
sentry_tick(struct sentry *sentry, int64_t now)
{
	if (sentry->spent)
		hang_up(sentry);
	if (sentry->resolver.host != NULL)
		resolver_tick(&sentry->resolver, now);
	if (sentry->address_count == 0) {
		/* The resolver's thread does not touch `failure`. */
		if (sentry->resolver.errmsg.text[0] != '\0')
			nodes_exclude(sentry->home->engine, sentry->node, TROUBLE_DOWN,
				      sentry->resolver.errmsg.text);
		return;
	}
	if (sentry->probe.bytes != NULL || !is_due(sentry, now))
		return;
	if (refuses_newcomers(sentry))
		hang_up(sentry);
	if (sentry->wire == NULL) {
		sentry->address = sentry->addresses[sentry->attempts % sentry->address_count];
		address_set_port(&sentry->address, sentry->endpoint.port);
		sentry->wire = wire_new(sentry->home->base, &sentry->home->engine->terms,
					&sentry->address, sentry->endpoint.host, on_failed, sentry);
		sentry->examined_at = 0;
	}
	sentry->probed_at = now;
	sentry->written = sentry->node->written;
	if (sentry->node->in_use && sentry->examined_at != 0 &&
	    now - sentry->examined_at < EXAMINATION_INTERVAL) {
		ask(sentry, &sentry->probe, "INFO", "memory", on_memory);
	} else {
		sentry->examined_at = now;
		ask(sentry, &sentry->probe, "INFO", "default", on_info);
	}
}

void
sentry_start_over(struct sentry *sentry)
{
	sentry->spent = true;
	sentry->probed_at = 0;
}

void
sentry_rest(struct sentry *sentry)
{
	if (sentry->wire == NULL && sentry->probed_at == 0 && !sentry->node->in_use)
		return;
	hang_up(sentry);
	sentry->answers = false;
	sentry->probed_at = 0;
	nodes_exclude(sentry->home->engine, sentry->node, TROUBLE_UNTRIED, "");
}

struct sentry *
sentry_new(struct sentry_base *home, struct engine_node *node,
	   const struct config_endpoint *endpoint)
{
	struct sentry *sentry = NEW(struct sentry);

	sentry->home = home;
	sentry->node = node;
	sentry->endpoint = *endpoint;
	sentry->logged = TROUBLE_UNTRIED;
	endpoint_format(endpoint, sentry->name);
	if (address_parse(&sentry->addresses[0], endpoint->host))
		sentry->address_count = 1;
	else
		sentry->resolver = (struct resolver){ .host = sentry->endpoint.host,
						      .workqueue = home->dns,
						      .resolved = on_resolved };
	return sentry;
}

void
sentry_free(struct sentry *sentry)
{
	hang_up(sentry);
	free(sentry);
}
