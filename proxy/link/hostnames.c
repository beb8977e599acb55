#include "proxy/link/hostnames.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/param.h>

#include "proxy/lib/clock.h"
#include "proxy/lib/escape.h"
#include "proxy/lib/log.h"
#include "proxy/lib/memory.h"

static void
on_resolved(struct resolver *resolver, const struct addrinfo *found)
{
	struct hostname *name = CONTAINER_OF(resolver, struct hostname, resolver);
	struct link_table *table = name->hostnames->table;
	int64_t now = clock_now();

	if (name->server == NULL)
		return;
	for (; found != NULL; found = found->ai_next) {
		union address address = { 0 };

		memcpy(&address, found->ai_addr, MIN(found->ai_addrlen, sizeof(address)));
		if (!link_table_add_address(table, name->server, &address, now))
			log_ratelimited(
				"%s: %s has more addresses than fit in an export's %d links",
				ESCAPED(table->config->name), resolver->host, CONFIG_MAX_LINKS);
		name->has_links |= link_table_has_address(table, &address);
	}
	link_table_expire(table, name->server, now);
	name->hostnames->resolved(name->hostnames);
}

/*
 * A name that is already listed is resolved again at once, because the reload may have added local
 * addresses to pair it with.
 */
static void
add_hostname(struct hostnames *hostnames, const struct config_server *server)
{
	struct hostname *name, *last = NULL;

	LIST_FOREACH(name, &hostnames->list, entry) {
		if (strcasecmp(name->resolver.host, server->host) == 0) {
			name->server = server;
			name->resolver.due_at = MIN(name->resolver.due_at, clock_now());
			return;
		}
		last = name;
	}
	name = NEW(struct hostname);
	name->resolver = (struct resolver){ .host = must(strdup(server->host)),
					    .workqueue = hostnames->dns,
					    .resolved = on_resolved };
	name->hostnames = hostnames;
	name->server = server;
	if (last != NULL)
		LIST_INSERT_AFTER(last, name, entry);
	else
		LIST_INSERT_HEAD(&hostnames->list, name, entry);
}

void
hostnames_update(struct hostnames *hostnames)
{
	const struct config_export *config = hostnames->table->config;
	struct hostname *name;

	LIST_FOREACH(name, &hostnames->list, entry)
		name->server = NULL;
	for (size_t i = 0; i < config->server_count && !config->retired; i++)
		if (config->servers[i].host != NULL)
			add_hostname(hostnames, &config->servers[i]);
}

static void
free_hostname(struct hostname *name)
{
	LIST_REMOVE(name, entry);
	free((char *)name->resolver.host);
	free(name);
}

void
hostnames_tick(struct hostnames *hostnames, int64_t now)
{
	struct hostname *name, *next;

	for (name = LIST_FIRST(&hostnames->list); name != NULL; name = next) {
		next = LIST_NEXT(name, entry);
		if (name->server != NULL)
			resolver_tick(&name->resolver, now);
		else if (!name->resolver.busy)
			free_hostname(name);
	}
}

size_t
hostnames_pending_count(const struct hostnames *hostnames)
{
	const struct hostname *name;
	size_t count = 0;

	LIST_FOREACH(name, &hostnames->list, entry)
		count += name->server != NULL && name->resolver.due_at == 0;
	return count;
}

bool
hostnames_all_have_links(const struct hostnames *hostnames)
{
	const struct hostname *name;

	LIST_FOREACH(name, &hostnames->list, entry)
		if (name->server != NULL && !name->has_links)
			return false;
	return true;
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
