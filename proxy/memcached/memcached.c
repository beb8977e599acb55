/* The monitor. It keeps the table of nodes equal to what the conf file and DNS say. */
#include "proxy/memcached/memcached.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "proxy/lib/clock.h"
#include "proxy/lib/log.h"
#include "proxy/lib/mailbox.h"
#include "proxy/lib/memory.h"
#include "proxy/lib/resolver.h"
#include "proxy/memcached/memcached_evictor.h"
#include "proxy/memcached/memcached_probe.h"

#define TICK (100 * MILLISECOND)
#define BUSY_TICK (20 * MILLISECOND)

/* Hosts that disagree about the nodes fetch some data twice, so names are looked up often. */
#define RESOLVE_INTERVAL (10 * SECOND)

/* One item of `memcached` in [cluster]: an address, or a name with all its addresses. */
struct memcached_source {
	LIST_ENTRY(memcached_source) entry;
	struct memcached *memcached;
	struct config_endpoint endpoint;
	struct resolver resolver; /* resolver.host is NULL for an address */
	union address *addresses;
	size_t address_count;
	bool listed; /* in the conf file; otherwise it is freed once its lookup has ended */
};

struct memcached_monitor {
	struct workqueue *dns;
	LIST_HEAD(, memcached_source) sources;
	bool sources_changed;
	struct memcached_eviction eviction;
};

static void
add_address(struct memcached_source *source, const union address *address)
{
	size_t count = source->address_count++;

	source->addresses = must(reallocarray(source->addresses, count + 1, sizeof(*address)));
	source->addresses[count] = *address;
	address_set_port(&source->addresses[count], source->endpoint.port);
}

/* A node with addresses of both families must not count twice, so IPv4 is used if there is any. */
static void
on_resolved(struct resolver *resolver, const struct addrinfo *answer)
{
	struct memcached_source *source = CONTAINER_OF(resolver, struct memcached_source, resolver);
	int family = AF_INET6;

	for (const struct addrinfo *item = answer; item != NULL; item = item->ai_next)
		if (item->ai_family == AF_INET)
			family = AF_INET;
	source->address_count = 0;
	for (; answer != NULL; answer = answer->ai_next) {
		union address address = { 0 };

		memcpy(&address, answer->ai_addr, MIN(answer->ai_addrlen, sizeof(address)));
		if (answer->ai_family == family)
			add_address(source, &address);
	}
	source->memcached->monitor->sources_changed = true;
	event_active(source->memcached->monitor_timer, EV_TIMEOUT, 0);
}

static void
on_lookup_done(struct resolver *resolver)
{
	resolver->due_at = MIN(resolver->due_at, clock_now() + RESOLVE_INTERVAL);
}

static struct memcached_source *
get_source(struct memcached *memcached, const struct config_endpoint *endpoint)
{
	struct memcached_monitor *monitor = memcached->monitor;
	struct memcached_source *source;
	union address address;

	LIST_FOREACH(source, &monitor->sources, entry)
		if (endpoint_equal(&source->endpoint, endpoint))
			return source;
	source = NEW(struct memcached_source);
	source->memcached = memcached;
	source->endpoint = *endpoint;
	if (address_parse(&address, endpoint->host))
		add_address(source, &address);
	else
		source->resolver = (struct resolver){ .host = source->endpoint.host,
						      .workqueue = monitor->dns,
						      .resolved = on_resolved,
						      .done = on_lookup_done };
	LIST_INSERT_HEAD(&monitor->sources, source, entry);
	return source;
}

/* Starts the lookups that are due, and frees the sources that are no longer listed. */
static void
update_sources(struct memcached_monitor *monitor, int64_t now)
{
	struct memcached_source *source, *next;

	for (source = LIST_FIRST(&monitor->sources); source != NULL; source = next) {
		next = LIST_NEXT(source, entry);
		if (source->listed && source->resolver.host != NULL) {
			resolver_tick(&source->resolver, now);
		} else if (!source->listed && !source->resolver.busy) {
			LIST_REMOVE(source, entry);
			free(source->addresses);
			free(source);
		}
	}
}

/* Only this thread changes a node's address, so it may read that without the lock. */
static struct memcached_node *
find_node(const struct memcached *memcached, const union address *address)
{
	for (unsigned i = 0; i < memcached->node_count; i++) {
		struct memcached_node *node = memcached->nodes[i];

		if (node->probe != NULL && address_equal(&node->info.address, address) &&
		    address_port(&node->info.address) == address_port(address))
			return node;
	}
	return NULL;
}

/* Marks the node at `address` as listed, and adds it if it is new. Returns false if it cannot. */
static bool
list_node(struct memcached *memcached, const union address *address)
{
	struct memcached_node *node = find_node(memcached, address);

	if (node == NULL && (node = memcached_node_add(memcached, address)) != NULL)
		node->probe = memcached_probe_new(memcached, node);
	if (node != NULL)
		node->listed = true;
	return node != NULL;
}

/* Returns false if the table had no room for some of the nodes. */
static bool
list_all_nodes(struct memcached *memcached)
{
	const struct memcached_source *source;
	bool all_fit = true;

	LIST_FOREACH(source, &memcached->monitor->sources, entry)
		for (size_t i = 0; source->listed && i < source->address_count; i++)
			all_fit &= list_node(memcached, &source->addresses[i]);
	return all_fit;
}

static void
remove_node(struct memcached *memcached, struct memcached_node *node)
{
	memcached_evictor_free(node->evictor);
	memcached_probe_free(node->probe);
	node->evictor = NULL;
	node->probe = NULL;
	memcached_node_remove(memcached, node);
}

static void
update_nodes(struct memcached *memcached)
{
	bool all_fit;

	memcached->monitor->sources_changed = false;
	for (unsigned i = 0; i < memcached->node_count; i++)
		memcached->nodes[i]->listed = false;
	all_fit = list_all_nodes(memcached);
	for (unsigned i = 0; i < memcached->node_count; i++)
		if (memcached->nodes[i]->probe != NULL && !memcached->nodes[i]->listed)
			remove_node(memcached, memcached->nodes[i]);
	/* The nodes that were just removed may have taken the room of the new ones. */
	if (!all_fit && !list_all_nodes(memcached))
		log_ratelimited("memcached in [cluster] stands for more than %d nodes; the rest "
				"are not used",
				MEMCACHED_MAX_NODES);
}

static void
on_monitor_tick(evutil_socket_t fd, short what, void *argument)
{
	struct memcached *memcached = argument;
	struct memcached_monitor *monitor = memcached->monitor;
	int64_t now = clock_now();
	struct timeval delay;
	bool busy = false;

	(void)fd, (void)what;
	update_sources(monitor, now);
	if (monitor->sources_changed)
		update_nodes(memcached);
	for (unsigned i = 0; i < memcached->node_count; i++) {
		struct memcached_node *node = memcached->nodes[i];

		if (node->probe == NULL)
			continue;
		if (monitor->eviction.prefix != NULL)
			memcached_evictor_tick(memcached, node, &monitor->eviction, now);
		busy |= memcached_probe_tick(node->probe, now);
	}
	delay = clock_timeval(busy ? BUSY_TICK : TICK);
	evtimer_add(memcached->monitor_timer, &delay);
}

struct memcached *
memcached_open(struct event_base *base, const struct config_cluster *config)
{
	struct memcached *memcached = NEW(struct memcached);

	pthread_mutex_init(&memcached->lock, NULL);
	memcached->base = base;
	memcached->monitor_timer = must(evtimer_new(base, on_monitor_tick, memcached));
	memcached->mailbox = mailbox_new(base);
	memcached->monitor = NEW(struct memcached_monitor);
	memcached->monitor->dns = workqueue_new(base, "memcached-dns");
	memcached_update(memcached, config);
	return memcached;
}

bool
memcached_close(struct memcached *memcached)
{
	struct memcached_monitor *monitor = memcached->monitor;
	struct memcached_source *source;

	if (!workqueue_free(monitor->dns))
		return false;
	mailbox_free(memcached->mailbox);
	LIST_FOREACH(source, &monitor->sources, entry)
		source->listed = false;
	update_sources(monitor, 0);
	update_nodes(memcached);
	for (unsigned i = 0; i < memcached->node_count; i++)
		free(memcached->nodes[i]);
	event_free(memcached->monitor_timer);
	pthread_mutex_destroy(&memcached->lock);
	free(monitor);
	free(memcached);
	return true;
}

void
memcached_update(struct memcached *memcached, const struct config_cluster *config)
{
	struct memcached_source *source;

	memcached->timeout = config->timeout;
	LIST_FOREACH(source, &memcached->monitor->sources, entry)
		source->listed = false;
	for (size_t i = 0; i < config->memcached.count; i++)
		get_source(memcached, &config->memcached.items[i])->listed = true;
	update_nodes(memcached);
	event_active(memcached->monitor_timer, EV_TIMEOUT, 0);
}

void
memcached_set_eviction(struct memcached *memcached, struct memcached_eviction eviction)
{
	memcached->monitor->eviction = eviction;
}

json_t *
memcached_unresolved_names(const struct memcached *memcached)
{
	const struct memcached_source *source;
	json_t *nodes = must(json_array());
	char name[ENDPOINT_TEXT_SIZE];

	LIST_FOREACH(source, &memcached->monitor->sources, entry) {
		const char *errmsg = source->resolver.errmsg.text;
		bool failed = errmsg[0] != '\0';

		if (source->listed && source->address_count == 0)
			json_array_append_new(
				nodes, json_pack("{s:s, s:s, s:s?}", "server",
						 endpoint_format(&source->endpoint, name), "state",
						 kv_state_name(failed ? KV_DOWN : KV_CONNECTING),
						 "reason", failed ? errmsg : NULL));
	}
	return nodes;
}
