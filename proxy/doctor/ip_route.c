#include "proxy/doctor/ip_route.h"

#include <linux/rtnetlink.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <unistd.h>

#include "proxy/doctor/sysctl.h"

union netlink_message {
	struct nlmsghdr header;
	char bytes[4096];
};

static size_t
raw_address_size(const union address *address)
{
	return address->any.sa_family == AF_INET ? sizeof(struct in_addr) : sizeof(struct in6_addr);
}

static void *
raw_address(union address *address)
{
	return address->any.sa_family == AF_INET ? (void *)&address->v4.sin_addr
						 : (void *)&address->v6.sin6_addr;
}

static void
append_attribute(union netlink_message *message, unsigned short type, const void *value,
		 size_t size)
{
	struct rtattr *attribute = (struct rtattr *)(message->bytes + message->header.nlmsg_len);

	*attribute =
		(struct rtattr){ .rta_len = (unsigned short)RTA_LENGTH(size), .rta_type = type };
	memcpy(RTA_DATA(attribute), value, size);
	message->header.nlmsg_len += RTA_SPACE(size);
}

static void
build_request(union netlink_message *message, union address server, union address local)
{
	struct rtmsg *query = NLMSG_DATA(&message->header);
	size_t size = raw_address_size(&server);

	message->header.nlmsg_len = NLMSG_SPACE(sizeof(*query));
	message->header.nlmsg_type = RTM_GETROUTE;
	message->header.nlmsg_flags = NLM_F_REQUEST;
	query->rtm_family = (unsigned char)server.any.sa_family;
	query->rtm_dst_len = (unsigned char)(8 * size);
	append_attribute(message, RTA_DST, raw_address(&server), size);
	if (local.any.sa_family == server.any.sa_family) {
		query->rtm_src_len = query->rtm_dst_len;
		append_attribute(message, RTA_SRC, raw_address(&local), size);
	}
	if (server.any.sa_family == AF_INET6 && server.v6.sin6_scope_id != 0)
		append_attribute(message, RTA_OIF, &server.v6.sin6_scope_id, sizeof(uint32_t));
}

static void
read_address_attribute(union address *address, sa_family_t family, const struct rtattr *attribute)
{
	address->any.sa_family = family;
	memcpy(raw_address(address), RTA_DATA(attribute),
	       MIN(raw_address_size(address), RTA_PAYLOAD(attribute)));
}

static void
parse_reply(struct ip_route *route, const struct nlmsghdr *header)
{
	const struct rtmsg *reply = NLMSG_DATA(header);
	int left = (int)RTM_PAYLOAD(header);

	if (header->nlmsg_type == NLMSG_ERROR) {
		route->error = -((const struct nlmsgerr *)NLMSG_DATA(header))->error;
		return;
	}
	for (const struct rtattr *entry = RTM_RTA(reply); RTA_OK(entry, left);
	     entry = RTA_NEXT(entry, left)) {
		if (entry->rta_type == RTA_OIF)
			memcpy(&route->out_index, RTA_DATA(entry), sizeof(route->out_index));
		else if (entry->rta_type == RTA_GATEWAY)
			read_address_attribute(&route->gateway, reply->rtm_family, entry);
		else if (entry->rta_type == RTA_PREFSRC && route->source.any.sa_family == AF_UNSPEC)
			read_address_attribute(&route->source, reply->rtm_family, entry);
	}
}

static void
describe_out_device(struct ip_route *route, int fd)
{
	struct ifreq interface = { 0 };

	if (if_indextoname(route->out_index, route->out_device) == NULL) {
		route->unknown = true;
		return;
	}
	memcpy(interface.ifr_name, route->out_device, IF_NAMESIZE);
	if (ioctl(fd, SIOCGIFMTU, &interface) == 0)
		route->mtu = (unsigned)interface.ifr_mtu;
	if (ioctl(fd, SIOCGIFFLAGS, &interface) == 0)
		route->loopback = (interface.ifr_flags & IFF_LOOPBACK) != 0;
}

static void
query_kernel(struct ip_route *route, const union address *server, const union address *local)
{
	int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);
	union netlink_message message = { .bytes = { 0 } };

	build_request(&message, *server, *local);
	route->unknown = fd < 0 || send(fd, &message, message.header.nlmsg_len, 0) < 0 ||
			 recv(fd, &message, sizeof(message), MSG_DONTWAIT) <= 0;
	if (!route->unknown)
		parse_reply(route, &message.header);
	if (!route->unknown && route->error == 0)
		describe_out_device(route, fd);
	if (fd >= 0)
		close(fd);
}

/* For the settings read here, the kernel uses the larger of the interface's value and "all". */
static int
interface_sysctl(const char *interface, const char *name)
{
	int all = sysctl_read_int("/proc/sys/net/ipv4/conf/all/%s", name);
	int own = sysctl_read_int("/proc/sys/net/ipv4/conf/%s/%s", interface, name);

	return MAX(all, own);
}

/* Copies the interface's name without an address label, so that "eth0:1" becomes "eth0". */
static void
copy_name(char name[IF_NAMESIZE], const struct ifaddrs *interface)
{
	snprintf(name, IF_NAMESIZE, "%.*s", (int)strcspn(interface->ifa_name, ":"),
		 interface->ifa_name);
}

static bool
is_network_interface(const struct ifaddrs *interface, sa_family_t family)
{
	return interface->ifa_addr != NULL && interface->ifa_addr->sa_family == family &&
	       (interface->ifa_flags & (IFF_UP | IFF_LOOPBACK | IFF_NOARP)) == IFF_UP;
}

static union address
copy_address(const struct sockaddr *from, sa_family_t family)
{
	union address address = { .any.sa_family = family };

	memcpy(&address, from, address_size(&address));
	address.any.sa_family = family;
	return address;
}

static bool
on_subnet(union address address, const struct ifaddrs *interface)
{
	union address own = copy_address(interface->ifa_addr, address.any.sa_family);
	union address mask = copy_address(interface->ifa_netmask, address.any.sa_family);
	const unsigned char *a = raw_address(&address), *b = raw_address(&own),
			    *bits = raw_address(&mask);

	for (size_t i = 0; i < raw_address_size(&address); i++)
		if (((a[i] ^ b[i]) & bits[i]) != 0)
			return false;
	return true;
}

static void
find_source_device(struct ip_route *route, const struct ifaddrs *interfaces)
{
	sa_family_t family = route->source.any.sa_family;

	for (const struct ifaddrs *entry = interfaces; entry != NULL; entry = entry->ifa_next) {
		union address own;

		if (!is_network_interface(entry, family))
			continue;
		own = copy_address(entry->ifa_addr, family);
		if (address_equal(&own, &route->source) &&
		    strcmp(route->source_device, route->out_device) != 0)
			copy_name(route->source_device, entry);
	}
	route->source_index = if_nametoindex(route->source_device);
	route->strict_rp_filter =
		family == AF_INET && interface_sysctl(route->source_device, "rp_filter") == 1;
}

/*
 * The kernel's ip-sysctl.rst explains these values. This matters only for IPv4, since IPv6 answers
 * only on the interface that has the address.
 */
static bool
answers_arp_for_others(const char *interface)
{
	int ignore = interface_sysctl(interface, "arp_ignore");

	return ignore != 1 && ignore != 2 && ignore != 8 &&
	       interface_sysctl(interface, "arp_filter") == 0;
}

static void
find_sibling_device(struct ip_route *route, const struct ifaddrs *interfaces)
{
	sa_family_t family = route->source.any.sa_family;

	/* Every interface has the link-local subnet, but each on a separate network. */
	if (family == AF_INET6 && IN6_IS_ADDR_LINKLOCAL(&route->source.v6.sin6_addr))
		return;
	for (const struct ifaddrs *entry = interfaces; entry != NULL; entry = entry->ifa_next) {
		char name[IF_NAMESIZE];

		copy_name(name, entry);
		if (route->sibling_answers_arp || !is_network_interface(entry, family) ||
		    strcmp(name, route->source_device) == 0 || !on_subnet(route->source, entry))
			continue;
		copy_name(route->sibling_device, entry);
		route->sibling_answers_arp = family == AF_INET && answers_arp_for_others(name);
	}
}

void
ip_route_lookup(struct ip_route *route, const union address *server, const union address *local,
		const struct ifaddrs *interfaces)
{
	*route = (struct ip_route){ .source = *local };
	query_kernel(route, server, local);
	if (route->unknown || route->error != 0 || route->loopback)
		return;
	find_source_device(route, interfaces);
	if (route->source_device[0] != '\0')
		find_sibling_device(route, interfaces);
}
