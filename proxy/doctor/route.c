#include "proxy/doctor/route.h"

#include <errno.h>
#include <linux/rtnetlink.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <unistd.h>

#include "proxy/doctor/knob.h"

union message {
	struct nlmsghdr header;
	char bytes[4096];
};

static size_t
raw_size(const union address *address)
{
	return address->any.sa_family == AF_INET ? sizeof(struct in_addr) : sizeof(struct in6_addr);
}

static void *
raw(union address *address)
{
	return address->any.sa_family == AF_INET ? (void *)&address->v4.sin_addr
						 : (void *)&address->v6.sin6_addr;
}

static void
append(union message *message, unsigned short type, const void *value, size_t size)
{
	struct rtattr *attribute = (struct rtattr *)(message->bytes + message->header.nlmsg_len);

	*attribute =
		(struct rtattr){ .rta_len = (unsigned short)RTA_LENGTH(size), .rta_type = type };
	memcpy(RTA_DATA(attribute), value, size);
	message->header.nlmsg_len += RTA_SPACE(size);
}

static void
compose(union message *message, union address server, union address local)
{
	struct rtmsg *query = NLMSG_DATA(&message->header);
	size_t size = raw_size(&server);

	message->header.nlmsg_len = NLMSG_SPACE(sizeof(*query));
	message->header.nlmsg_type = RTM_GETROUTE;
	message->header.nlmsg_flags = NLM_F_REQUEST;
	query->rtm_family = (unsigned char)server.any.sa_family;
	query->rtm_dst_len = (unsigned char)(8 * size);
	append(message, RTA_DST, raw(&server), size);
	if (local.any.sa_family == server.any.sa_family) {
		query->rtm_src_len = query->rtm_dst_len;
		append(message, RTA_SRC, raw(&local), size);
	}
	if (server.any.sa_family == AF_INET6 && server.v6.sin6_scope_id != 0)
		append(message, RTA_OIF, &server.v6.sin6_scope_id, sizeof(uint32_t));
}

static void
take_address(union address *address, sa_family_t family, const struct rtattr *attribute)
{
	address->any.sa_family = family;
	memcpy(raw(address), RTA_DATA(attribute), MIN(raw_size(address), RTA_PAYLOAD(attribute)));
}

static void
read_answer(struct route *route, const struct nlmsghdr *header)
{
	const struct rtmsg *answer = NLMSG_DATA(header);
	int left = (int)RTM_PAYLOAD(header);

	if (header->nlmsg_type == NLMSG_ERROR) {
		route->error = -((const struct nlmsgerr *)NLMSG_DATA(header))->error;
		return;
	}
	for (const struct rtattr *at = RTM_RTA(answer); RTA_OK(at, left); at = RTA_NEXT(at, left)) {
		if (at->rta_type == RTA_OIF)
			memcpy(&route->out_index, RTA_DATA(at), sizeof(route->out_index));
		else if (at->rta_type == RTA_GATEWAY)
			take_address(&route->gateway, answer->rtm_family, at);
		else if (at->rta_type == RTA_PREFSRC && route->source.any.sa_family == AF_UNSPEC)
			take_address(&route->source, answer->rtm_family, at);
	}
}

static void
describe_way_out(struct route *route, int fd)
{
	struct ifreq interface = { 0 };

	if (if_indextoname(route->out_index, route->out) == NULL) {
		route->unknown = true;
		return;
	}
	memcpy(interface.ifr_name, route->out, IF_NAMESIZE);
	if (ioctl(fd, SIOCGIFMTU, &interface) == 0)
		route->mtu = (unsigned)interface.ifr_mtu;
	if (ioctl(fd, SIOCGIFFLAGS, &interface) == 0)
		route->loopback = (interface.ifr_flags & IFF_LOOPBACK) != 0;
}

static void
ask_kernel(struct route *route, const union address *server, const union address *local)
{
	int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);
	union message message = { .bytes = { 0 } };

	compose(&message, *server, *local);
	route->unknown = fd < 0 || send(fd, &message, message.header.nlmsg_len, 0) < 0 ||
			 recv(fd, &message, sizeof(message), MSG_DONTWAIT) <= 0;
	if (!route->unknown)
		read_answer(route, &message.header);
	if (!route->unknown && route->error == 0)
		describe_way_out(route, fd);
	if (fd >= 0)
		close(fd);
}

static int
setting(const char *interface, const char *name)
{
	int all = knob_read("/proc/sys/net/ipv4/conf/all/%s", name);
	int own = knob_read("/proc/sys/net/ipv4/conf/%s/%s", interface, name);

	return MAX(all, own);
}

/* An address may have a label, as "eth0:1". */
static void
copy_name(char name[IF_NAMESIZE], const struct ifaddrs *interface)
{
	snprintf(name, IF_NAMESIZE, "%.*s", (int)strcspn(interface->ifa_name, ":"),
		 interface->ifa_name);
}

static bool
is_wired(const struct ifaddrs *interface, sa_family_t family)
{
	return interface->ifa_addr != NULL && interface->ifa_addr->sa_family == family &&
	       (interface->ifa_flags & (IFF_UP | IFF_LOOPBACK | IFF_NOARP)) == IFF_UP;
}

static union address
address_of(const struct sockaddr *from, sa_family_t family)
{
	union address address = { .any.sa_family = family };

	memcpy(&address, from, address_size(&address));
	address.any.sa_family = family;
	return address;
}

static bool
on_subnet(union address address, const struct ifaddrs *interface)
{
	union address own = address_of(interface->ifa_addr, address.any.sa_family);
	union address mask = address_of(interface->ifa_netmask, address.any.sa_family);
	const unsigned char *a = raw(&address), *b = raw(&own), *bits = raw(&mask);

	for (size_t i = 0; i < raw_size(&address); i++)
		if (((a[i] ^ b[i]) & bits[i]) != 0)
			return false;
	return true;
}

static void
find_home(struct route *route, const struct ifaddrs *interfaces)
{
	sa_family_t family = route->source.any.sa_family;

	for (const struct ifaddrs *at = interfaces; at != NULL; at = at->ifa_next) {
		union address own;

		if (!is_wired(at, family))
			continue;
		own = address_of(at->ifa_addr, family);
		if (address_equal(&own, &route->source) && strcmp(route->home, route->out) != 0)
			copy_name(route->home, at);
	}
	route->home_index = if_nametoindex(route->home);
	route->strict = family == AF_INET && setting(route->home, "rp_filter") == 1;
}

/* The kernel's ip-sysctl.rst has the values. IPv6 answers only on an address's own interface. */
static bool
answers_for_others(const char *interface)
{
	int ignore = setting(interface, "arp_ignore");

	return ignore != 1 && ignore != 2 && ignore != 8 && setting(interface, "arp_filter") == 0;
}

static void
find_sibling(struct route *route, const struct ifaddrs *interfaces)
{
	sa_family_t family = route->source.any.sa_family;

	/* Every interface has that subnet, each on its own wire. */
	if (family == AF_INET6 && IN6_IS_ADDR_LINKLOCAL(&route->source.v6.sin6_addr))
		return;
	for (const struct ifaddrs *at = interfaces; at != NULL; at = at->ifa_next) {
		char name[IF_NAMESIZE];

		copy_name(name, at);
		if (route->sibling_answers || !is_wired(at, family) ||
		    strcmp(name, route->home) == 0 || !on_subnet(route->source, at))
			continue;
		copy_name(route->sibling, at);
		route->sibling_answers = family == AF_INET && answers_for_others(name);
	}
}

void
route_look(struct route *route, const union address *server, const union address *local,
	   const struct ifaddrs *interfaces)
{
	*route = (struct route){ .source = *local };
	ask_kernel(route, server, local);
	if (route->unknown || route->error != 0 || route->loopback)
		return;
	find_home(route, interfaces);
	if (route->home[0] != '\0')
		find_sibling(route, interfaces);
}
