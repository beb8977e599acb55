#include "proxy/doctor/links.h"

#include <errno.h>
#include <netdb.h>
#include <stdlib.h>
#include <string.h>

#include "proxy/base/memory.h"
#include "proxy/cli/fields.h"
#include "proxy/doctor/scout.h"

#define USUAL_PORT 2049

struct lookup {
	const char *host;
	int error;
	size_t count;
	union address addresses[CONFIG_MAX_LINKS];
};

static struct link_facts *
add(struct links *links, const char *export)
{
	links->each = must(reallocarray(links->each, links->count + 1, sizeof(*links->each)));
	links->each[links->count] = (struct link_facts){ .export = export };
	return &links->each[links->count++];
}

static void
aim(struct link_facts *link, const struct config_export *export)
{
	link->tried = true;
	link->knock.tls = export->tls;
	link->guessed = export->port == CONFIG_AUTO;
	address_set_port(&link->knock.server,
			 (uint16_t)(link->guessed ? USUAL_PORT : export->port));
}

static void
add_pairs(struct links *links, const struct config_export *export, const union address *server)
{
	for (size_t i = 0; i == 0 || i < export->local_count; i++) {
		union address local =
			export->local_count > 0 ? export->locals[i] : (union address){ 0 };
		struct link_facts *link;

		if (export->local_count > 0 && local.any.sa_family != server->any.sa_family)
			continue;
		link = add(links, export->name);
		link->knock = (struct knock){ .server = *server, .local = local };
		aim(link, export);
	}
}

static void
resolve(void *facts)
{
	struct lookup *lookup = facts;
	struct addrinfo hints = { .ai_socktype = SOCK_STREAM }, *found;

	if ((lookup->error = getaddrinfo(lookup->host, NULL, &hints, &found)) != 0)
		return;
	for (const struct addrinfo *at = found; at != NULL; at = at->ai_next)
		if (lookup->count < CONFIG_MAX_LINKS && at->ai_addrlen <= sizeof(union address))
			memcpy(&lookup->addresses[lookup->count++], at->ai_addr, at->ai_addrlen);
	freeaddrinfo(found);
}

static void
add_resolved(struct links *links, const struct config_export *export, const struct scout *scout)
{
	const struct lookup *lookup = scout->facts;
	bool answered = scout_await(scout);
	size_t before = links->count;
	struct link_facts *link;

	for (size_t i = 0; i < lookup->count; i++)
		add_pairs(links, export, &lookup->addresses[i]);
	if (links->count > before)
		return;
	link = add(links, export->name);
	link->host = lookup->host;
	if (!answered)
		link->reason = "the resolver does not answer";
	else if (lookup->error != 0)
		link->reason = gai_strerror(lookup->error);
	else
		link->reason = "none is of the family of a local address";
}

static void
add_configured(struct links *links, const struct config_export *export)
{
	struct lookup *lookups = must(calloc(export->server_count, sizeof(*lookups)));
	struct scout *scouts = must(calloc(export->server_count, sizeof(*scouts)));
	size_t names = 0;

	for (size_t i = 0; i < export->server_count; i++) {
		if ((lookups[names].host = export->servers[i].host) == NULL) {
			add_pairs(links, export, &export->servers[i].address);
			continue;
		}
		scouts[names] = scout_send(resolve, &lookups[names], sizeof(*lookups));
		names++;
	}
	for (size_t i = 0; i < names; i++)
		add_resolved(links, export, &scouts[i]);
	free(scouts);
	free(lookups);
}

/* Without its export's settings, the port is not known. A drained server is left in peace. */
static void
add_reported(struct links *links, const char *name, const json_t *report,
	     const struct config *config)
{
	const struct config_export *export = config_export_at(config, name);
	struct link_facts *link = add(links, name);

	if (export != NULL && strcmp(export->name, name) != 0)
		export = NULL;
	link->state = text_of(report, "state");
	link->reason = text_of(report, "reason");
	if (!address_parse(&link->knock.server, text_of(report, "server"))) {
		link->host = text_of(report, "server");
		return;
	}
	if ((export == NULL || export->local_count > 0) &&
	    !address_parse(&link->knock.local, text_of(report, "local")))
		link->knock.local = (union address){ 0 };
	if (export != NULL && strcmp(link->state, "drained") != 0)
		aim(link, export);
}

/* NFS may be on another port, which the daemon would learn there. */
static void
try_rpcbind(struct links *links, struct knock **knocks)
{
	size_t count = 0;

	for (size_t i = 0; i < links->count; i++) {
		struct link_facts *link = &links->each[i];

		if (link->guessed && link->knock.error == ECONNREFUSED) {
			address_set_port(&link->knock.server, KNOCK_RPCBIND_PORT);
			knocks[count++] = &link->knock;
		}
	}
	knock_all(knocks, count);
}

static void
examine(struct links *links)
{
	struct knock **knocks = must(calloc(links->count + 1, sizeof(struct knock *)));
	struct ifaddrs *interfaces = NULL;
	size_t count = 0;

	if (getifaddrs(&interfaces) != 0)
		interfaces = NULL;
	for (size_t i = 0; i < links->count; i++) {
		struct link_facts *link = &links->each[i];

		if (link->host == NULL)
			route_look(&link->route, &link->knock.server, &link->knock.local,
				   interfaces);
		if (link->tried)
			knocks[count++] = &link->knock;
	}
	knock_all(knocks, count);
	try_rpcbind(links, knocks);
	freeifaddrs(interfaces);
	free(knocks);
}

void
links_look(struct links *links, const struct config *config, const json_t *status)
{
	const json_t *export, *report;
	size_t i, j;

	*links = (struct links){ 0 };
	json_array_foreach(json_object_get(status, "exports"), i, export)
		json_array_foreach(json_object_get(export, "links"), j, report)
			add_reported(links, text_of(export, "name"), report, config);
	for (i = 0; status == NULL && i < config->export_count; i++)
		add_configured(links, &config->exports[i]);
	examine(links);
}
