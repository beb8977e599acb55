#include "proxy/link/hostnames.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/param.h>
#include <unistd.h>
#include <xxhash.h>

#include "proxy/lib/clock.h"
#include "proxy/lib/escape.h"
#include "proxy/lib/log.h"
#include "proxy/lib/memory.h"

/* An address has failed when none of its links has been up for this many times link_timeout. */
#define FAILURE_TIMEOUTS 3

#define CHOICE_INTERVAL (500 * MILLISECOND)

/*
 * To learn whether DNS still gives a failed address, its name is looked up every CHECK_INTERVAL,
 * until an answer has the address or the pool forgets it. Such an answer counts for
 * RECHECK_INTERVAL.
 */
#define CHECK_INTERVAL (2 * SECOND)
#define RECHECK_INTERVAL MINUTE

/* The delay after a failed lookup is a quarter of the time since lookups began to fail. */
#define MIN_RETRY_DELAY (2 * SECOND)
#define MAX_RETRY_DELAY (15 * SECOND)

/* One name, for all exports that list it. */
struct shared_name {
	LIST_ENTRY(shared_name) entry;
	LIST_HEAD(, hostname) users;
	struct resolver resolver;
	struct address_pool pool;
	uint64_t host_key; /* valid once a lookup has finished */
	int64_t looked_up_at, failing_since;
};

static LIST_HEAD(, shared_name) shared_names;

struct candidate {
	union address address;
	uint64_t score;
	int64_t seen_at;    /* when DNS last gave it, or 0 if it no longer does */
	int64_t down_since; /* since when none of its links has been up, or 0 */
	bool has_links, is_up, is_leaving;
};

struct candidate_list {
	struct candidate items[POOL_MAX_ADDRESSES + CONFIG_MAX_LINKS];
	size_t count;
};

/*
 * This runs on the workqueue. Hosts that were cloned from one image may share a machine ID, and a
 * container may have none, so the host name counts too.
 */
static void
read_host_key(void *argument)
{
	struct shared_name *shared = argument;
	char host[HOST_NAME_MAX + 1] = "", machine_id[32];
	FILE *file = fopen("/etc/machine-id", "re");
	size_t size = 0;

	if (file != NULL) {
		size = fread(machine_id, 1, sizeof(machine_id), file);
		fclose(file);
	}
	gethostname(host, sizeof(host) - 1);
	shared->host_key = XXH3_64bits_withSeed(host, strlen(host),
						size > 0 ? XXH3_64bits(machine_id, size) : 0);
}

static void
on_host_key_read(void *argument)
{
	(void)argument;
}

static bool
has_local_for(const struct config_export *config, const union address *address)
{
	for (size_t i = 0; i < config->local_count; i++)
		if (config->locals[i].any.sa_family == address->any.sa_family)
			return true;
	return config->local_count == 0;
}

static void
add_candidate(struct candidate_list *list, const struct hostname *name,
	      const union address *address)
{
	const struct link_table *table = name->hostnames->table;
	struct candidate *candidate = &list->items[list->count];
	uint64_t key = name->shared->host_key;

	for (size_t i = 0; i < list->count; i++)
		if (address_equal(&list->items[i].address, address))
			return;
	list->count++;
	*candidate = (struct candidate){
		.address = *address,
		.score = address->any.sa_family == AF_INET
				 ? XXH3_64bits_withSeed(&address->v4.sin_addr,
							sizeof(struct in_addr), key)
				 : XXH3_64bits_withSeed(&address->v6.sin6_addr,
							sizeof(struct in6_addr), key),
		.seen_at = address_pool_seen_at(&name->shared->pool, address),
	};
	for (unsigned i = 0; i < table->count; i++) {
		const struct link_entry *entry = &table->entries[i];
		const struct health *health;

		if (entry->server == NULL || !address_equal(&entry->endpoints.server, address))
			continue;
		health = name->hostnames->link_health(name->hostnames, i);
		candidate->has_links = true;
		candidate->is_leaving |= entry->leaving;
		candidate->is_up |= health->state == LINK_UP;
		candidate->down_since = MAX(candidate->down_since, health->since);
	}
	if (candidate->is_up)
		candidate->down_since = 0;
}

static int
compare_scores(const void *left, const void *right)
{
	const struct candidate *a = left, *b = right;

	return (a->score < b->score) - (a->score > b->score);
}

static void
rank_candidates(struct candidate_list *list, const struct hostname *name)
{
	const struct link_table *table = name->hostnames->table;
	const struct address_search *given = &name->shared->pool.search;

	list->count = 0;
	for (size_t i = 0; i < given->count; i++)
		if (has_local_for(table->config, &given->addresses[i]))
			add_candidate(list, name, &given->addresses[i]);
	for (unsigned i = 0; i < table->count; i++)
		if (table->entries[i].server == name->server)
			add_candidate(list, name, &table->entries[i].endpoints.server);
	qsort(list->items, list->count, sizeof(list->items[0]), compare_scores);
}

/* All hosts must reach the node that `affinity` or a rule gives a file to. */
static size_t
wanted_count(const struct config_export *config)
{
	if (config->max_addresses != CONFIG_AUTO)
		return config->max_addresses;
	return config->routing == ROUTING_AFFINITY || config->has_owners ? CONFIG_MAX_LINKS
									 : CONFIG_AUTO_ADDRESSES;
}

static bool
has_failed(const struct candidate *candidate, const struct config_export *config, int64_t now)
{
	return candidate->down_since != 0 &&
	       now - candidate->down_since >= FAILURE_TIMEOUTS * config->link_timeout;
}

/* Brings the next lookup forward, unless DNS has recently confirmed the failed address. */
static void
check_failed_address(struct shared_name *shared, const struct candidate *candidate, int64_t now)
{
	if (shared->failing_since == 0 &&
	    candidate->seen_at < MAX(candidate->down_since, now - RECHECK_INTERVAL))
		shared->resolver.due_at =
			MIN(shared->resolver.due_at, shared->looked_up_at + CHECK_INTERVAL);
}

static void
use_address(struct hostname *name, const union address *address, int64_t now)
{
	struct link_table *table = name->hostnames->table;

	if (!link_table_add_address(table, name->server, address, now))
		log_ratelimited("%s: %s has more addresses than fit in an export's %d links",
				ESCAPED(table->config->name), name->server->host, CONFIG_MAX_LINKS);
}

/*
 * A spare gets links when too many of the addresses that rank above it have failed, and loses them
 * only when enough of those are up. While the pool is growing its ranking is not final, so no
 * address displaces another.
 */
static void
choose_addresses(struct hostname *name, int64_t now)
{
	struct link_table *table = name->hostnames->table;
	size_t wanted = wanted_count(table->config), alive = 0, up = 0, linked = 0;
	bool is_growing = address_pool_is_growing(&name->shared->pool, now);
	unsigned generation = table->generation;
	struct candidate_list list;

	rank_candidates(&list, name);
	for (size_t i = 0; i < list.count; i++)
		linked += list.items[i].has_links;
	name->has_links = false;
	for (const struct candidate *next = list.items; next < list.items + list.count; next++) {
		bool failed = has_failed(next, table->config, now);

		if (failed && next->seen_at == 0) {
			link_table_release_address(table, name->server, &next->address,
						   "its host name no longer has this address");
		} else if (up >= wanted) {
			link_table_release_address(table, name->server, &next->address,
						   "it is a spare, as enough other addresses work");
		} else if (alive < wanted && (next->has_links || !is_growing || linked < wanted)) {
			use_address(name, &next->address, now);
			linked += !next->has_links;
			alive += !failed;
			up += next->is_up;
		} else {
			up += next->is_up && !next->is_leaving;
		}
		if (failed && next->seen_at != 0)
			check_failed_address(name->shared, next, now);
		name->has_links |= link_table_has_address(table, &next->address);
	}
	name->chosen_at = now;
	if (table->generation != generation)
		name->hostnames->resolved(name->hostnames);
}

static void
on_resolved(struct resolver *resolver, const struct addrinfo *answer)
{
	struct shared_name *shared = CONTAINER_OF(resolver, struct shared_name, resolver);

	address_pool_add(&shared->pool, answer, clock_now());
}

static void
free_if_unused(struct shared_name *shared)
{
	if (!LIST_EMPTY(&shared->users) || shared->resolver.busy)
		return;
	LIST_REMOVE(shared, entry);
	free((char *)shared->resolver.host);
	free(shared);
}

static void
schedule_lookup(struct shared_name *shared, int64_t now)
{
	struct resolver *resolver = &shared->resolver;

	shared->looked_up_at = now;
	if (resolver->error == 0) {
		shared->failing_since = 0;
		resolver->due_at = now + address_pool_lookup_delay(&shared->pool, now);
		return;
	}
	if (shared->failing_since == 0)
		shared->failing_since = now;
	resolver->due_at =
		now + MIN(MAX((now - shared->failing_since) / 4, MIN_RETRY_DELAY), MAX_RETRY_DELAY);
}

static void
on_lookup_done(struct resolver *resolver)
{
	struct shared_name *shared = CONTAINER_OF(resolver, struct shared_name, resolver);
	int64_t now = clock_now();
	struct hostname *name;

	schedule_lookup(shared, now);
	LIST_FOREACH(name, &shared->users, user_entry) {
		if (shared->pool.grown_at > name->chosen_at)
			choose_addresses(name, now);
	}
	free_if_unused(shared);
}

static void
look_up_if_due(struct shared_name *shared, int64_t now)
{
	if (shared->resolver.busy)
		return;
	shared->resolver.family = address_pool_family(&shared->pool, now);
	resolver_tick(&shared->resolver, now);
}

static struct shared_name *
get_shared_name(const char *host, struct workqueue *dns)
{
	struct shared_name *shared;

	LIST_FOREACH(shared, &shared_names, entry)
		if (strcasecmp(shared->resolver.host, host) == 0)
			return shared;
	shared = NEW(struct shared_name);
	shared->resolver = (struct resolver){ .host = must(strdup(host)),
					      .workqueue = dns,
					      .resolved = on_resolved,
					      .done = on_lookup_done };
	LIST_INSERT_HEAD(&shared_names, shared, entry);
	/* The first lookup runs after this job, and keeps `shared` from being freed until then. */
	workqueue_add(dns, read_host_key, on_host_key_read, shared);
	resolver_tick(&shared->resolver, clock_now());
	return shared;
}

/* A name that is already listed is kept, and looked up again at once. */
static void
add_hostname(struct hostnames *hostnames, const struct config_server *server)
{
	struct hostname *name, *last = NULL;

	LIST_FOREACH(name, &hostnames->list, entry) {
		if (strcasecmp(name->resolver->host, server->host) == 0) {
			name->server = server;
			name->chosen_at = 0;
			name->shared->resolver.due_at =
				MIN(name->shared->resolver.due_at, clock_now());
			return;
		}
		last = name;
	}
	name = NEW(struct hostname);
	name->shared = get_shared_name(server->host, hostnames->dns);
	name->resolver = &name->shared->resolver;
	name->hostnames = hostnames;
	name->server = server;
	LIST_INSERT_HEAD(&name->shared->users, name, user_entry);
	if (last != NULL)
		LIST_INSERT_AFTER(last, name, entry);
	else
		LIST_INSERT_HEAD(&hostnames->list, name, entry);
}

static void
free_hostname(struct hostname *name)
{
	LIST_REMOVE(name, entry);
	LIST_REMOVE(name, user_entry);
	free_if_unused(name->shared);
	free(name);
}

void
hostnames_update(struct hostnames *hostnames)
{
	const struct config_export *config = hostnames->table->config;
	struct hostname *name, *next;

	LIST_FOREACH(name, &hostnames->list, entry)
		name->server = NULL;
	for (size_t i = 0; i < config->server_count && !config->retired; i++)
		if (config->servers[i].host != NULL)
			add_hostname(hostnames, &config->servers[i]);
	for (name = LIST_FIRST(&hostnames->list); name != NULL; name = next) {
		next = LIST_NEXT(name, entry);
		if (name->server == NULL)
			free_hostname(name);
	}
}

void
hostnames_tick(struct hostnames *hostnames, int64_t now)
{
	struct hostname *name;

	LIST_FOREACH(name, &hostnames->list, entry) {
		if (name->resolver->has_resolved &&
		    (name->chosen_at == 0 || now - name->chosen_at >= CHOICE_INTERVAL))
			choose_addresses(name, now);
		look_up_if_due(name->shared, now);
	}
}

static bool
is_pending(const struct hostname *name)
{
	if (!name->resolver->has_resolved)
		return name->resolver->due_at == 0;
	return name->chosen_at == 0 || address_pool_is_growing(&name->shared->pool, clock_now());
}

size_t
hostnames_pending_count(const struct hostnames *hostnames)
{
	const struct hostname *name;
	size_t count = 0;

	LIST_FOREACH(name, &hostnames->list, entry)
		count += is_pending(name);
	return count;
}

bool
hostnames_all_have_links(const struct hostnames *hostnames)
{
	const struct hostname *name;

	LIST_FOREACH(name, &hostnames->list, entry)
		if (!name->has_links || is_pending(name))
			return false;
	return true;
}

bool
hostnames_have_address(const struct hostnames *hostnames, const union address *address)
{
	const struct hostname *name;

	LIST_FOREACH(name, &hostnames->list, entry)
		if (address_pool_seen_at(&name->shared->pool, address) != 0)
			return true;
	return false;
}

void
hostnames_clear(struct hostnames *hostnames)
{
	struct hostname *name, *next;

	for (name = LIST_FIRST(&hostnames->list); name != NULL; name = next) {
		next = LIST_NEXT(name, entry);
		free_hostname(name);
	}
}
