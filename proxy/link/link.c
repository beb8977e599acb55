#include "proxy/link/link.h"

#include <openssl/ssl.h>
#include <stdlib.h>

#include "proxy/lib/clock.h"
#include "proxy/lib/memory.h"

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
publish_gauge(struct link *link, enum io_class io_class)
{
	const struct meter *meter = &link->meters[io_class];
	struct link_gauge *gauge = &link->gauges[io_class];

	atomic_store_explicit(&gauge->outstanding, meter->outstanding, memory_order_relaxed);
	atomic_store_explicit(&gauge->rate, meter_rate(meter), memory_order_relaxed);
	atomic_store_explicit(&gauge->throughput, meter_throughput(meter), memory_order_relaxed);
	atomic_store_explicit(&gauge->idle_latency, meter->idle_latency, memory_order_relaxed);
	atomic_store_explicit(&gauge->measured_at, meter->measured_at, memory_order_relaxed);
	atomic_store_explicit(&gauge->steady_since, meter->steady_since, memory_order_relaxed);
}

/* Counts a small call, unless a large READ was in flight at any time during it. */
static void
note_unloaded_latency(struct link *link, int64_t begun_at, int64_t now)
{
	const struct meter *reads = &link->meters[IO_CLASS_READ];
	double average = link->unloaded_latency, sample = clock_seconds(now - begun_at);

	if (reads->outstanding == 0 && reads->measured_at < begun_at)
		atomic_store_explicit(&link->unloaded_latency, meter_average(average, sample),
				      memory_order_relaxed);
}

void
link_reset_stats(struct link *link)
{
	link->calls = link->errors = link->bytes_read = link->bytes_written = 0;
	pthread_mutex_lock(&link->lock);
	for (enum io_class io_class = 0; io_class < IO_CLASS_COUNT; io_class++) {
		link->meters[io_class].bytes = link->meters[io_class].seconds = 0;
		publish_gauge(link, io_class);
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
		union address server, local;

		if (link_server(link, &server) == NULL ||
		    !address_equal(&server, &endpoints->server))
			continue;
		local = link_endpoints(link).local;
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

struct endpoints
link_endpoints(struct link *link)
{
	return shared_link_endpoints(link->shared);
}

void
link_begin_call(struct link *link, struct call_cost cost, int64_t now)
{
	link->in_flight++;
	pthread_mutex_lock(&link->lock);
	meter_begin(&link->meters[cost.io_class], cost, now);
	publish_gauge(link, cost.io_class);
	pthread_mutex_unlock(&link->lock);
}

void
link_end_call(struct link *link, struct call_cost cost, bool answered, int64_t begun_at,
	      int64_t now)
{
	pthread_mutex_lock(&link->lock);
	if (answered) {
		meter_end(&link->meters[cost.io_class], cost, begun_at, now);
		histogram_record(&link->latency, now - begun_at);
		if (cost.io_class == IO_CLASS_SMALL)
			note_unloaded_latency(link, begun_at, now);
	} else {
		meter_cancel(&link->meters[cost.io_class], cost, now);
	}
	publish_gauge(link, cost.io_class);
	pthread_mutex_unlock(&link->lock);
	if (answered)
		link->calls++;
	link->in_flight--;
}
