#include "proxy/doctor/check_links.h"

#include <errno.h>
#include <netdb.h>
#include <stdlib.h>
#include <string.h>

#include "proxy/cli/field.h"
#include "proxy/doctor/subprocess.h"
#include "proxy/lib/memory.h"

#define DEFAULT_NFS_PORT 2049

struct host_lookup {
	const char *host;
	int error;
	size_t count;
	union address addresses[CONFIG_MAX_LINKS];
};

static struct link_facts *
add_link(struct link_facts_list *links, const char *export)
{
	links->items = must(reallocarray(links->items, links->count + 1, sizeof(*links->items)));
	links->items[links->count] = (struct link_facts){ .export = export };
	return &links->items[links->count++];
}

static void
prepare_probe(struct link_facts *link, const struct config_export *export)
{
	link->probed = true;
	link->probe.tls = export->tls;
	link->port_guessed = export->port == CONFIG_AUTO;
	address_set_port(&link->probe.server,
			 (uint16_t)(link->port_guessed ? DEFAULT_NFS_PORT : export->port));
}

static void
add_links_to_server(struct link_facts_list *links, const struct config_export *export,
		    const union address *server)
{
	for (size_t i = 0; i == 0 || i < export->local_count; i++) {
		union address local =
			export->local_count > 0 ? export->locals[i] : (union address){ 0 };
		struct link_facts *link;

		if (export->local_count > 0 && local.any.sa_family != server->any.sa_family)
			continue;
		link = add_link(links, export->name);
		link->probe = (struct tcp_probe){ .server = *server, .local = local };
		prepare_probe(link, export);
	}
}

static void
resolve_host(void *facts)
{
	struct host_lookup *lookup = facts;
	struct addrinfo hints = { .ai_socktype = SOCK_STREAM }, *found;

	if ((lookup->error = getaddrinfo(lookup->host, NULL, &hints, &found)) != 0)
		return;
	for (const struct addrinfo *info = found; info != NULL; info = info->ai_next)
		if (lookup->count < CONFIG_MAX_LINKS && info->ai_addrlen <= sizeof(union address))
			memcpy(&lookup->addresses[lookup->count++], info->ai_addr,
			       info->ai_addrlen);
	freeaddrinfo(found);
}

static void
add_resolved_links(struct link_facts_list *links, const struct config_export *export,
		   const struct subprocess *child)
{
	const struct host_lookup *lookup = child->data;
	bool answered = subprocess_wait(child);
	size_t before = links->count;
	struct link_facts *link;

	for (size_t i = 0; i < lookup->count; i++)
		add_links_to_server(links, export, &lookup->addresses[i]);
	if (links->count > before)
		return;
	link = add_link(links, export->name);
	link->unresolved_host = lookup->host;
	if (!answered)
		link->reason = "the resolver does not answer";
	else if (lookup->error != 0)
		link->reason = gai_strerror(lookup->error);
	else
		link->reason = "none is of the family of a local address";
}

static void
add_configured_links(struct link_facts_list *links, const struct config_export *export)
{
	struct host_lookup *lookups = must(calloc(export->server_count, sizeof(*lookups)));
	struct subprocess *children = must(calloc(export->server_count, sizeof(*children)));
	size_t names = 0;

	for (size_t i = 0; i < export->server_count; i++) {
		if ((lookups[names].host = export->servers[i].host) == NULL) {
			add_links_to_server(links, export, &export->servers[i].address);
			continue;
		}
		children[names] = subprocess_start(resolve_host, &lookups[names], sizeof(*lookups));
		names++;
	}
	for (size_t i = 0; i < names; i++)
		add_resolved_links(links, export, &children[i]);
	free(children);
	free(lookups);
}

/* Without its export's settings, the port is not known. A drained server is left in peace. */
static void
add_reported_link(struct link_facts_list *links, const char *name, const json_t *report,
		  const struct config *config)
{
	const struct config_export *export = config_find_export(config, name);
	struct link_facts *link = add_link(links, name);

	if (export != NULL && strcmp(export->name, name) != 0)
		export = NULL;
	link->state = field_text(report, "state");
	link->reason = field_text(report, "reason");
	if (!address_parse(&link->probe.server, field_text(report, "server"))) {
		link->unresolved_host = field_text(report, "server");
		return;
	}
	if ((export == NULL || export->local_count > 0) &&
	    !address_parse(&link->probe.local, field_text(report, "local")))
		link->probe.local = (union address){ 0 };
	if (export != NULL && strcmp(link->state, "drained") != 0)
		prepare_probe(link, export);
}

/* NFS may be on another port, which the daemon would learn there. */
static void
probe_rpcbind(struct link_facts_list *links, struct tcp_probe **probes)
{
	size_t count = 0;

	for (size_t i = 0; i < links->count; i++) {
		struct link_facts *link = &links->items[i];

		if (link->port_guessed && link->probe.error == ECONNREFUSED) {
			address_set_port(&link->probe.server, TCP_PROBE_RPCBIND_PORT);
			probes[count++] = &link->probe;
		}
	}
	tcp_probe_run(probes, count);
}

static void
probe_links(struct link_facts_list *links)
{
	struct tcp_probe **probes = must(calloc(links->count + 1, sizeof(struct tcp_probe *)));
	struct ifaddrs *interfaces = NULL;
	size_t count = 0;

	if (getifaddrs(&interfaces) != 0)
		interfaces = NULL;
	for (size_t i = 0; i < links->count; i++) {
		struct link_facts *link = &links->items[i];

		if (link->unresolved_host == NULL)
			ip_route_lookup(&link->route, &link->probe.server, &link->probe.local,
					interfaces);
		if (link->probed)
			probes[count++] = &link->probe;
	}
	tcp_probe_run(probes, count);
	probe_rpcbind(links, probes);
	freeifaddrs(interfaces);
	free(probes);
}

void
check_links_gather(struct link_facts_list *links, const struct config *config, const json_t *status)
{
	const json_t *export, *report;
	size_t i, j;

	*links = (struct link_facts_list){ 0 };
	json_array_foreach(json_object_get(status, "exports"), i, export)
		json_array_foreach(json_object_get(export, "links"), j, report)
			add_reported_link(links, field_text(export, "name"), report, config);
	for (i = 0; status == NULL && i < config->export_count; i++)
		add_configured_links(links, &config->exports[i]);
	probe_links(links);
}
