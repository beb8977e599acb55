#include "proxy/lib/address.h"

#include <arpa/inet.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Returns the index of the interface that `zone` names or numbers (RFC 4007 section 11.2), or 0. */
static uint32_t
parse_zone(const char *zone)
{
	size_t digits = strspn(zone, "0123456789");

	if (digits > 0 && digits <= 9 && zone[digits] == '\0')
		return (uint32_t)strtoul(zone, NULL, 10);
	return if_nametoindex(zone);
}

bool
address_parse(union address *address, const char *text)
{
	size_t length = strcspn(text, "%");
	char without_zone[INET6_ADDRSTRLEN];
	struct in6_addr v6;
	uint32_t zone = 0;

	memset(address, 0, sizeof(*address));
	if (inet_pton(AF_INET, text, &address->v4.sin_addr) == 1) {
		address->v4.sin_family = AF_INET;
		return true;
	}
	if (length >= sizeof(without_zone))
		return false;
	memcpy(without_zone, text, length);
	without_zone[length] = '\0';
	if (inet_pton(AF_INET6, without_zone, &v6) != 1)
		return false;
	if (text[length] == '%' && (zone = parse_zone(text + length + 1)) == 0)
		return false;

	/* As IPv4, it equals its plain form and can be paired with local IPv4 addresses. */
	if (IN6_IS_ADDR_V4MAPPED(&v6)) {
		address->v4.sin_family = AF_INET;
		memcpy(&address->v4.sin_addr, &v6.s6_addr[12], sizeof(address->v4.sin_addr));
		return true;
	}
	address->v6.sin6_family = AF_INET6;
	address->v6.sin6_addr = v6;
	address->v6.sin6_scope_id = zone;
	return true;
}

const char *
address_format(const union address *address, char text[ADDRESS_TEXT_SIZE])
{
	char zone[IF_NAMESIZE];

	text[0] = '\0';
	if (address->any.sa_family == AF_INET)
		inet_ntop(AF_INET, &address->v4.sin_addr, text, ADDRESS_TEXT_SIZE);
	if (address->any.sa_family != AF_INET6)
		return text;
	inet_ntop(AF_INET6, &address->v6.sin6_addr, text, ADDRESS_TEXT_SIZE);
	if (address->v6.sin6_scope_id != 0) {
		if (if_indextoname(address->v6.sin6_scope_id, zone) == NULL)
			snprintf(zone, sizeof(zone), "%" PRIu32, address->v6.sin6_scope_id);
		snprintf(strchr(text, '\0'), sizeof(zone) + 1, "%%%s", zone);
	}
	return text;
}

bool
address_equal(const union address *a, const union address *b)
{
	if (a->any.sa_family != b->any.sa_family)
		return false;
	if (a->any.sa_family == AF_INET)
		return a->v4.sin_addr.s_addr == b->v4.sin_addr.s_addr;
	if (a->any.sa_family == AF_INET6)
		return IN6_ARE_ADDR_EQUAL(&a->v6.sin6_addr, &b->v6.sin6_addr) &&
		       a->v6.sin6_scope_id == b->v6.sin6_scope_id;
	return true;
}

bool
address_is_loopback(const union address *address)
{
	const struct in6_addr *v6 = &address->v6.sin6_addr;

	if (address->any.sa_family == AF_INET)
		return ntohl(address->v4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
	if (address->any.sa_family != AF_INET6)
		return false;
	return IN6_IS_ADDR_LOOPBACK(v6) ||
	       (IN6_IS_ADDR_V4MAPPED(v6) && v6->s6_addr[12] == IN_LOOPBACKNET);
}

socklen_t
address_size(const union address *address)
{
	return address->any.sa_family == AF_INET6 ? sizeof(address->v6) : sizeof(address->v4);
}

uint16_t
address_port(const union address *address)
{
	if (address->any.sa_family == AF_INET6)
		return ntohs(address->v6.sin6_port);
	return ntohs(address->v4.sin_port);
}

void
address_set_port(union address *address, uint16_t port)
{
	if (address->any.sa_family == AF_INET6)
		address->v6.sin6_port = htons(port);
	else
		address->v4.sin_port = htons(port);
}

union address
address_loopback(bool ipv6, uint16_t port)
{
	union address address;

	address_parse(&address, ipv6 ? "::1" : "127.0.0.1");
	address_set_port(&address, port);
	return address;
}
