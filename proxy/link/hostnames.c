#include "proxy/link/hostnames.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/param.h>

#include "proxy/base/clock.h"
#include "proxy/base/log.h"
#include "proxy/base/memory.h"
#include "proxy/config/escape.h"

static void
on_resolved(struct resolver *resolver, const struct addrinfo *found)
{
	struct hostname *name = CONTAINER_OF(resolver, struct hostname, resolver);
	struct roster *roster = name->owner->roster;
	int64_t now = clock_now();

	if (name->server == NULL)
		return;
	for (; found != NULL; found = found->ai_next) {
		union address address = { 0 };

		memcpy(&address, found->ai_addr, MIN(found->ai_addrlen, sizeof(address)));
		if (!roster_see(roster, name->server, &address, now))
			log_ratelimited(
				"%s: %s has more addresses than fit in an export's %d links",
				ESCAPED(roster->config->name), resolver->host, CONFIG_MAX_LINKS);
		name->has_links |= roster_has(roster, &address);
	}
	roster_expire(roster, name->server, now);
	name->owner->resolved(name->owner);
}

/* A name that stays is looked up again, as it may have other local addresses to pair with. */
static void
add(struct hostnames *hostnames, const struct config_server *server)
{
	struct hostname *name, *last = NULL;

	LIST_FOREACH(name, &hostnames->list, entry) {
		if (strcasecmp(name->resolver.host, server->host) == 0) {
			name->server = server;
			name->resolver.due = MIN(name->resolver.due, clock_now());
			return;
		}
		last = name;
	}
	name = NEW(struct hostname);
	name->resolver = (struct resolver){ .host = must(strdup(server->host)),
					    .jobs = hostnames->dns,
					    .resolved = on_resolved };
	name->owner = hostnames;
	name->server = server;
	if (last != NULL)
		LIST_INSERT_AFTER(last, name, entry);
	else
		LIST_INSERT_HEAD(&hostnames->list, name, entry);
}

void
hostnames_update(struct hostnames *hostnames)
{
	const struct config_export *config = hostnames->roster->config;
	struct hostname *name;

	LIST_FOREACH(name, &hostnames->list, entry)
		name->server = NULL;
	for (size_t i = 0; i < config->server_count && !config->retired; i++)
		if (config->servers[i].host != NULL)
			add(hostnames, &config->servers[i]);
}

static void
forget(struct hostname *name)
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
			forget(name);
	}
}

size_t
hostnames_untried(const struct hostnames *hostnames)
{
	const struct hostname *name;
	size_t count = 0;

	LIST_FOREACH(name, &hostnames->list, entry)
		count += name->server != NULL && name->resolver.due == 0;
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
		forget(name);
	}
}
