/* Checks the links to the NAS: whether each reaches its server, its MTU, and its return path. */
#include "proxy/doctor/checks.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "nfs/rpc.h"
#include "proxy/cli/field.h"
#include "proxy/doctor/subprocess.h"
#include "proxy/lib/clock.h"
#include "proxy/lib/escape.h"
#include "proxy/lib/memory.h"
#include "proxy/lib/resolver.h"

struct host_lookup {
	const char *host;
	bool found;
	struct errmsg errmsg;
	struct address_search search;
};

#define ADDRESS_TEXT(address) address_format((address), (char[ADDRESS_TEXT_SIZE]){ 0 })

#define CHECK_NETWORK_FIX "check the cable, the firewalls on the way, and that this node serves NFS"

/* The suggested routing table is this plus the interface's index, so that each has its own. */
#define FIRST_ROUTING_TABLE 1000

/* A server may subtract up to 40 bytes of TCP options from the MSS that it announces. */
#define MTU_SLACK 40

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

	lookup->found = resolver_find_addresses(lookup->host, SUBPROCESS_TIMEOUT_S * SECOND / 2,
						&lookup->search, &lookup->errmsg);
}

static void
add_resolved_links(struct link_facts_list *links, const struct config_export *export,
		   const struct subprocess *child)
{
	const struct host_lookup *lookup = child->data;
	bool answered = subprocess_wait(child);
	size_t before = links->count;
	struct link_facts *link;

	for (size_t i = 0; i < lookup->search.count; i++)
		add_links_to_server(links, export, &lookup->search.addresses[i]);
	if (links->count > before)
		return;
	link = add_link(links, export->name);
	link->unresolved_host = lookup->host;
	if (!answered)
		link->reason = "the resolver does not answer";
	else if (!lookup->found)
		link->lookup_errmsg = lookup->errmsg;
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

/*
 * Adds a link from the daemon's status. It is not probed if the server is drained, or if our conf
 * file lacks the export, whose port is then unknown.
 */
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
	if (export == NULL || export->local_count > 0)
		address_parse(&link->probe.local, field_text(report, "local")); /* or AF_UNSPEC */
	if (export != NULL && strcmp(link->state, "drained") != 0)
		prepare_probe(link, export);
}

/*
 * If the guessed port was refused, NFS may be on another port. Probe rpcbind instead, where the
 * daemon would look that port up.
 */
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

static bool
is_bound(const struct link_facts *link)
{
	return link->probe.local.any.sa_family != AF_UNSPEC;
}

static bool
has_state(const struct link_facts *link, const char *state)
{
	return link->state != NULL && strcmp(link->state, state) == 0;
}

static const char *
connect_fix(const struct link_facts *link)
{
	if (link->probe.error == EADDRNOTAVAIL)
		return "give this host that address, or take it out of local";
	if (link->route.error != 0)
		return "bring the interface up, or add a route to the server";
	if (link->probe.error == ECONNREFUSED)
		return "start NFS and rpcbind on that node, or set port and mount_port";
	return CHECK_NETWORK_FIX;
}

static void
evaluate_daemon_state(const struct link_facts *link, struct findings *findings)
{
	if (has_state(link, "up"))
		findings_add(findings, FINDING_OK, "it is up");
	else if (has_state(link, "drained"))
		findings_add(findings, FINDING_NOTE,
			     "it is drained\nonce the work on it is over, run: nfsplus resume %s",
			     ADDRESS_TEXT(&link->probe.server));
	else if (has_state(link, "rejected") && strncmp(link->reason, "TLS:", 4) == 0)
		findings_add(findings, FINDING_PROBLEM,
			     "it is rejected: %s\nfix TLS on that node, or fix the export's tls "
			     "settings and run: nfsplus reload",
			     ESCAPED(link->reason));
	else if (has_state(link, "rejected"))
		findings_add(findings, FINDING_PROBLEM,
			     "it is rejected: %s\nhave that node export the same files to this "
			     "host, or take it out of servers",
			     ESCAPED(link->reason));
	else
		findings_add(findings,
			     has_state(link, "suspect") ? FINDING_WARNING : FINDING_PROBLEM,
			     "it is %s: %s\n%s", ESCAPED(link->state), ESCAPED(link->reason),
			     connect_fix(link));
}

static void
evaluate_reachability(const struct link_facts *link, struct findings *findings)
{
	unsigned port = address_port(&link->probe.server);

	if (link->state != NULL)
		evaluate_daemon_state(link, findings);
	else if (link->probe.connected)
		findings_add(findings, FINDING_OK, "port %u takes connections", port);
	else
		findings_add(findings, FINDING_PROBLEM, "no connection to port %u: %s\n%s", port,
			     strerror(link->probe.error), connect_fix(link));
}

static bool
has_network_route(const struct link_facts *link)
{
	return link->unresolved_host == NULL && !link->route.unknown && link->route.error == 0 &&
	       !link->route.loopback;
}

/* Returns the route with the largest MTU among the links of the same export. */
static const struct ip_route *
find_largest_mtu(const struct link_facts_list *links, const struct link_facts *link)
{
	const struct ip_route *largest = &link->route;

	for (const struct link_facts *other = links->items; other < links->items + links->count;
	     other++)
		if (other->route.mtu > largest->mtu && has_network_route(other) &&
		    strcmp(other->export, link->export) == 0)
			largest = &other->route;
	return largest;
}

static void
evaluate_mtu(const struct link_facts_list *links, const struct link_facts *link,
	     struct findings *findings)
{
	const struct ip_route *route = &link->route, *largest = find_largest_mtu(links, link);
	const struct tcp_probe *probe = &link->probe;

	if (probe->packet_lost)
		findings_add(findings, FINDING_PROBLEM,
			     "small packets pass, but one of %u bytes does not\ngive every switch "
			     "port on the way that MTU, or lower it on %s",
			     probe->path_mtu, ESCAPED(route->out_device));
	else if (probe->connected && probe->path_mtu + MTU_SLACK < route->mtu)
		findings_add(findings, FINDING_WARNING,
			     "%s has an MTU of %u, but the path takes only %u\ngive the NAS and "
			     "every router on the way the same MTU",
			     ESCAPED(route->out_device), route->mtu, probe->path_mtu);
	else if (largest->mtu > route->mtu)
		findings_add(findings, FINDING_WARNING,
			     "%s has an MTU of %u, but %s has %u\nif its switch and the NAS allow, "
			     "run: ip link set dev %s mtu %u",
			     ESCAPED(route->out_device), route->mtu, ESCAPED(largest->out_device),
			     largest->mtu, ESCAPED(route->out_device), largest->mtu);
	else if (probe->connected)
		findings_add(findings, FINDING_OK, "packets of %u bytes reach the server",
			     route->mtu);
	else
		findings_add(findings, FINDING_SKIPPED,
			     "%s has an MTU of %u, and the path was not tried\nrun this again, "
			     "with the conf file, once the link is up",
			     ESCAPED(route->out_device), route->mtu);
}

static void
evaluate_asymmetric_route(const struct link_facts *link, struct findings *findings)
{
	const struct ip_route *route = &link->route;
	const char *ip = route->source.any.sa_family == AF_INET ? "ip" : "ip -6";
	unsigned table = FIRST_ROUTING_TABLE + route->source_index;

	findings_add(
		findings, route->strict_rp_filter ? FINDING_PROBLEM : FINDING_WARNING,
		"calls leave by %s, though %s is on %s%s\nroute by source: %s rule add from %s "
		"table %u; %s route add %s%s dev %s table %u",
		ESCAPED(route->out_device), ADDRESS_TEXT(&route->source),
		ESCAPED(route->source_device),
		route->strict_rp_filter ? ", where rp_filter=1 drops the replies" : "", ip,
		ADDRESS_TEXT(&route->source), table, ip, ADDRESS_TEXT(&link->probe.server),
		route->gateway.any.sa_family != AF_UNSPEC ? " via GATEWAY" : "",
		ESCAPED(route->source_device), table);
}

static void
evaluate_return_path(const struct link_facts *link, struct findings *findings)
{
	const struct ip_route *route = &link->route;
	bool asymmetric = route->source_device[0] != '\0' &&
			  strcmp(route->source_device, route->out_device) != 0;

	if (asymmetric)
		evaluate_asymmetric_route(link, findings);
	if (route->sibling_answers_arp)
		findings_add(
			findings, FINDING_WARNING,
			"%s is on the same subnet as %s and answers ARP for %s, so replies may "
			"come by either\nrun, and keep in /etc/sysctl.d: sysctl "
			"net.ipv4.conf.all.arp_ignore=1 net.ipv4.conf.all.arp_announce=2",
			ESCAPED(route->sibling_device), ESCAPED(route->source_device),
			ADDRESS_TEXT(&route->source));
	if (route->sibling_device[0] != '\0' && !is_bound(link))
		findings_add(findings, FINDING_NOTE,
			     "%s is on the same subnet as %s, and carries none of this\nto use "
			     "both, list their addresses in local",
			     ESCAPED(route->sibling_device), ESCAPED(route->source_device));
	else if (!asymmetric && !route->sibling_answers_arp)
		findings_add(findings, FINDING_OK, "calls and replies go by %s",
			     ESCAPED(route->out_device));
}

static void
evaluate_link(const struct link_facts_list *links, const struct link_facts *link,
	      struct findings *findings)
{
	char path[NI_MAXHOST], name[CONFIG_MAX_PATH + sizeof(" at ") + sizeof(path)];

	snprintf(path, sizeof(path), "%s%s%s",
		 link->unresolved_host != NULL ? link->unresolved_host
					       : ADDRESS_TEXT(&link->probe.server),
		 is_bound(link) ? " from " : "", ADDRESS_TEXT(&link->probe.local));
	snprintf(name, sizeof(name), "%s at %s", link->export, path);
	findings_set_subject(findings, "link", name);
	if (link->unresolved_host != NULL) {
		findings_add(
			findings, FINDING_PROBLEM,
			"it has no address: %s\nfix the name in servers, or the name service",
			ESCAPED(link->reason != NULL ? link->reason : link->lookup_errmsg.text));
		return;
	}
	evaluate_reachability(link, findings);
	/* These subjects omit the export, so a path that exports share is reported only once. */
	findings_set_subject(findings, "return-path", path);
	if (link->route.unknown)
		findings_add(
			findings, FINDING_SKIPPED,
			"cannot ask the kernel for its route\nrun this where netlink is allowed");
	if (!has_network_route(link))
		return;
	evaluate_return_path(link, findings);
	findings_set_subject(findings, "mtu", path);
	evaluate_mtu(links, link, findings);
}

void
check_links_evaluate(const struct link_facts_list *links, struct findings *findings)
{
	for (size_t i = 0; i < links->count; i++)
		evaluate_link(links, &links->items[i], findings);
	findings_set_subject(findings, "link", "any export");
	if (links->count == 0)
		findings_add(
			findings, FINDING_SKIPPED,
			"neither the daemon nor a conf file names a server\nname the conf file "
			"with -c");
}
