#include "proxy/doctor/links.h"

#include <errno.h>
#include <netdb.h>
#include <string.h>

#include "proxy/config/escape.h"

#define ADDRESS(address) address_format((address), (char[ADDRESS_TEXT_SIZE]){ 0 })

#define CHECK_THE_WAY "check the cable, the firewalls on the way, and that this node serves NFS"

/* So that the advice for each interface names a routing table of its own. */
#define FIRST_TABLE 1000

/* A server may take TCP's options, of up to 40 bytes, off the segment size that it announces. */
#define MTU_SLACK 40

static bool
is_bound(const struct link_facts *link)
{
	return link->knock.local.any.sa_family != AF_UNSPEC;
}

static bool
has_state(const struct link_facts *link, const char *state)
{
	return link->state != NULL && strcmp(link->state, state) == 0;
}

static const char *
advice_for(const struct link_facts *link)
{
	if (link->knock.error == EADDRNOTAVAIL)
		return "give this host that address, or take it out of local";
	if (link->route.error != 0)
		return "bring the interface up, or add a route to the server";
	if (link->knock.error == ECONNREFUSED)
		return "start NFS and rpcbind on that node, or set port and mount_port";
	return CHECK_THE_WAY;
}

static void
judge_verdict(const struct link_facts *link, struct findings *findings)
{
	if (has_state(link, "up"))
		findings_add(findings, LEVEL_OK, "it is up");
	else if (has_state(link, "drained"))
		findings_add(findings, LEVEL_NOTE,
			     "it is drained\nonce the work on it is over, run: nfsplus resume %s",
			     ADDRESS(&link->knock.server));
	else if (has_state(link, "rejected") && strncmp(link->reason, "TLS:", 4) == 0)
		findings_add(findings, LEVEL_PROBLEM,
			     "it is rejected: %s\nmend TLS on that node, or mend the export's tls "
			     "settings and run: nfsplus reload",
			     ESCAPED(link->reason));
	else if (has_state(link, "rejected"))
		findings_add(findings, LEVEL_PROBLEM,
			     "it is rejected: %s\nhave that node export the same files to this "
			     "host, or take it out of servers",
			     ESCAPED(link->reason));
	else
		findings_add(findings, has_state(link, "suspect") ? LEVEL_WARNING : LEVEL_PROBLEM,
			     "it is %s: %s\n%s", ESCAPED(link->state), ESCAPED(link->reason),
			     advice_for(link));
}

static void
judge_reach(const struct link_facts *link, struct findings *findings)
{
	unsigned port = address_port(&link->knock.server);

	if (link->state != NULL)
		judge_verdict(link, findings);
	else if (link->knock.connected)
		findings_add(findings, LEVEL_OK, "port %u takes connections", port);
	else
		findings_add(findings, LEVEL_PROBLEM, "no connection to port %u: %s\n%s", port,
			     strerror(link->knock.error), advice_for(link));
}

static bool
is_wired(const struct link_facts *link)
{
	return link->host == NULL && !link->route.unknown && link->route.error == 0 &&
	       !link->route.loopback;
}

/* The link of the same export whose interface has the largest MTU. */
static const struct link_facts *
find_widest(const struct links *links, const struct link_facts *link)
{
	const struct link_facts *widest = link;

	for (size_t i = 0; i < links->count; i++) {
		const struct link_facts *other = &links->each[i];

		if (other->route.mtu > widest->route.mtu && is_wired(other) &&
		    strcmp(other->export, link->export) == 0)
			widest = other;
	}
	return widest;
}

static void
judge_mtu(const struct links *links, const struct link_facts *link, struct findings *findings)
{
	const struct route *route = &link->route, *widest = &find_widest(links, link)->route;
	const struct knock *knock = &link->knock;

	if (knock->swallowed)
		findings_add(findings, LEVEL_PROBLEM,
			     "small packets pass, but one of %u bytes does not\ngive every switch "
			     "port on the way that MTU, or lower it on %s",
			     knock->path_mtu, ESCAPED(route->out));
	else if (knock->connected && knock->path_mtu + MTU_SLACK < route->mtu)
		findings_add(findings, LEVEL_WARNING,
			     "%s has an MTU of %u, but the path takes only %u\ngive the NAS and "
			     "every router on the way the same MTU",
			     ESCAPED(route->out), route->mtu, knock->path_mtu);
	else if (widest->mtu > route->mtu)
		findings_add(findings, LEVEL_WARNING,
			     "%s has an MTU of %u, but %s has %u\nif its switch and the NAS allow, "
			     "run: ip link set dev %s mtu %u",
			     ESCAPED(route->out), route->mtu, ESCAPED(widest->out), widest->mtu,
			     ESCAPED(route->out), widest->mtu);
	else if (knock->connected)
		findings_add(findings, LEVEL_OK, "packets of %u bytes reach the server",
			     route->mtu);
	else
		findings_add(findings, LEVEL_SKIPPED,
			     "%s has an MTU of %u, and the path was not tried\nrun this again, "
			     "with the conf file, once the link is up",
			     ESCAPED(route->out), route->mtu);
}

static void
judge_detour(const struct link_facts *link, struct findings *findings)
{
	const struct route *route = &link->route;
	const char *ip = route->source.any.sa_family == AF_INET ? "ip" : "ip -6";
	unsigned table = FIRST_TABLE + route->home_index;

	findings_add(
		findings, route->strict ? LEVEL_PROBLEM : LEVEL_WARNING,
		"calls leave by %s, though %s is on %s%s\nroute by source: %s rule add from %s "
		"table %u; %s route add %s%s dev %s table %u",
		ESCAPED(route->out), ADDRESS(&route->source), ESCAPED(route->home),
		route->strict ? ", where rp_filter=1 drops the replies" : "", ip,
		ADDRESS(&route->source), table, ip, ADDRESS(&link->knock.server),
		route->gateway.any.sa_family != AF_UNSPEC ? " via GATEWAY" : "",
		ESCAPED(route->home), table);
}

static void
judge_return(const struct link_facts *link, struct findings *findings)
{
	const struct route *route = &link->route;
	bool detour = route->home[0] != '\0' && strcmp(route->home, route->out) != 0;

	if (detour)
		judge_detour(link, findings);
	if (route->sibling_answers)
		findings_add(
			findings, LEVEL_WARNING,
			"%s is on the same subnet as %s and answers ARP for %s, so replies may "
			"come by either\nrun, and keep in /etc/sysctl.d: sysctl "
			"net.ipv4.conf.all.arp_ignore=1 net.ipv4.conf.all.arp_announce=2",
			ESCAPED(route->sibling), ESCAPED(route->home), ADDRESS(&route->source));
	if (route->sibling[0] != '\0' && !is_bound(link))
		findings_add(findings, LEVEL_NOTE,
			     "%s is on the same subnet as %s, and carries none of this\nto use "
			     "both, list their addresses in local",
			     ESCAPED(route->sibling), ESCAPED(route->home));
	else if (!detour && !route->sibling_answers)
		findings_add(findings, LEVEL_OK, "calls and replies go by %s", ESCAPED(route->out));
}

static void
judge_link(const struct links *links, const struct link_facts *link, struct findings *findings)
{
	char way[NI_MAXHOST], name[CONFIG_MAX_PATH + sizeof(" at ") + sizeof(way)];

	snprintf(way, sizeof(way), "%s%s%s",
		 link->host != NULL ? link->host : ADDRESS(&link->knock.server),
		 is_bound(link) ? " from " : "", ADDRESS(&link->knock.local));
	snprintf(name, sizeof(name), "%s at %s", link->export, way);
	findings_about(findings, "link", name);
	if (link->host != NULL) {
		findings_add(findings, LEVEL_PROBLEM,
			     "it has no address: %s\nmend the name in servers, or the name service",
			     ESCAPED(link->reason));
		return;
	}
	judge_reach(link, findings);
	/* The way is the same for every export, so it is told once. */
	findings_about(findings, "return-path", way);
	if (link->route.unknown)
		findings_add(
			findings, LEVEL_SKIPPED,
			"the kernel does not tell its route\nrun this where netlink is allowed");
	if (!is_wired(link))
		return;
	judge_return(link, findings);
	findings_about(findings, "mtu", way);
	judge_mtu(links, link, findings);
}

void
links_judge(const struct links *links, struct findings *findings)
{
	for (size_t i = 0; i < links->count; i++)
		judge_link(links, &links->each[i], findings);
	findings_about(findings, "link", "any export");
	if (links->count == 0)
		findings_add(
			findings, LEVEL_SKIPPED,
			"neither the daemon nor a conf file names a server\nname the conf file "
			"with -c");
}
