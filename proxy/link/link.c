#include "proxy/link/link.h"

#include <openssl/ssl.h>
#include <stdlib.h>

#include "proxy/base/memory.h"

unsigned
linkset_add(struct linkset *set)
{
	unsigned index = set->count;

	assert(index < CONFIG_MAX_LINKS);
	set->links[index] = NEW(struct link);
	pthread_mutex_init(&set->links[index]->lock, NULL);
	set->count = index + 1;
	return index;
}

void
linkset_clear(struct linkset *set)
{
	for (unsigned i = 0; i < set->count; i++) {
		pthread_mutex_destroy(&set->links[i]->lock);
		free(set->links[i]);
	}
	set->count = 0;
	SSL_CTX_free(set->tls);
	set->tls = NULL;
}

static void
publish(struct link *link, enum lane lane)
{
	const struct meter *meter = &link->meters[lane];
	struct link_gauge *gauge = &link->gauges[lane];

	atomic_store_explicit(&gauge->outstanding, meter->outstanding, memory_order_relaxed);
	atomic_store_explicit(&gauge->rate, meter_rate(meter), memory_order_relaxed);
	atomic_store_explicit(&gauge->measured_at, meter->measured_at, memory_order_relaxed);
}

void
link_reset(struct link *link)
{
	link->calls = link->errors = link->bytes_read = link->bytes_written = 0;
	link->segments = link->losses = 0;
	pthread_mutex_lock(&link->lock);
	for (enum lane lane = 0; lane < LANE_COUNT; lane++) {
		link->meters[lane].bytes = link->meters[lane].seconds = 0;
		publish(link, lane);
	}
	histogram_reset(&link->latency);
	pthread_mutex_unlock(&link->lock);
}

void
linkset_assign(struct linkset *set, unsigned index, uint32_t node,
	       const struct config_server *server, const union address *address)
{
	struct link *link = set->links[index];

	pthread_mutex_lock(&link->lock);
	link->node = node;
	link->server = server;
	link->address = *address;
	pthread_mutex_unlock(&link->lock);
	set->generation++;
}

const struct config_server *
link_server(struct link *link, union address *address)
{
	const struct config_server *server;

	pthread_mutex_lock(&link->lock);
	server = link->server;
	*address = link->address;
	pthread_mutex_unlock(&link->lock);
	return server;
}

struct link *
linkset_find(const struct linkset *set, const struct endpoints *endpoints)
{
	struct link *found = NULL;

	for (unsigned i = 0, count = set->count; i < count; i++) {
		struct link *link = set->links[i];
		union address server, local = link_endpoints(link).local;

		if (link_server(link, &server) == NULL ||
		    !address_equal(&server, &endpoints->server))
			continue;
		if (found == NULL || address_equal(&local, &endpoints->local))
			found = link;
	}
	return found;
}

union address
linkset_address_of_node(const struct linkset *set, uint32_t node)
{
	union address address = { 0 };

	for (unsigned i = 0, count = set->count; i < count; i++)
		if (set->links[i]->node == node && link_server(set->links[i], &address) != NULL)
			break;
	return address;
}

void
link_set_endpoints(struct link *link, const struct endpoints *endpoints)
{
	pthread_mutex_lock(&link->lock);
	link->endpoints = *endpoints;
	pthread_mutex_unlock(&link->lock);
}

struct endpoints
link_endpoints(struct link *link)
{
	struct endpoints endpoints;

	pthread_mutex_lock(&link->lock);
	endpoints = link->endpoints;
	pthread_mutex_unlock(&link->lock);
	return endpoints;
}

void
link_set_tls(struct link *link, const struct tls_peer *tls)
{
	pthread_mutex_lock(&link->lock);
	link->tls = *tls;
	link->tls_round++;
	pthread_mutex_unlock(&link->lock);
}

struct tls_peer
link_tls(struct link *link)
{
	struct tls_peer tls;

	pthread_mutex_lock(&link->lock);
	tls = link->tls;
	pthread_mutex_unlock(&link->lock);
	return tls;
}

void
link_begin(struct link *link, struct load load, int64_t now)
{
	link->in_flight++;
	pthread_mutex_lock(&link->lock);
	meter_begin(&link->meters[load.lane], load, now);
	publish(link, load.lane);
	pthread_mutex_unlock(&link->lock);
}

void
link_end(struct link *link, struct load load, bool answered, int64_t begun_at, int64_t now)
{
	pthread_mutex_lock(&link->lock);
	if (answered) {
		meter_end(&link->meters[load.lane], load, begun_at, now);
		histogram_note(&link->latency, now - begun_at);
	} else {
		meter_cancel(&link->meters[load.lane], load, now);
	}
	publish(link, load.lane);
	pthread_mutex_unlock(&link->lock);
	if (answered)
		link->calls++;
	link->in_flight--;
}

void
link_report(struct link *link, enum link_trouble trouble, const char *reason)
{
	pthread_mutex_lock(&link->lock);
	if (trouble > link->trouble) {
		reason_set(&link->trouble_reason, "%s", reason);
		link->trouble = trouble;
	}
	pthread_mutex_unlock(&link->lock);
}

enum link_trouble
link_take_trouble(struct link *link, struct reason *reason)
{
	enum link_trouble trouble;

	if (link->trouble == TROUBLE_NONE)
		return TROUBLE_NONE;
	pthread_mutex_lock(&link->lock);
	*reason = link->trouble_reason;
	trouble = atomic_exchange(&link->trouble, TROUBLE_NONE);
	pthread_mutex_unlock(&link->lock);
	return trouble;
}
