/* Parses, prints and compares IPv4 and IPv6 socket addresses. Any thread may call this. */
#ifndef PROXY_LIB_ADDRESS_H
#define PROXY_LIB_ADDRESS_H

#include <net/if.h>
#include <netinet/in.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/socket.h>

#define ADDRESS_TEXT_SIZE (INET6_ADDRSTRLEN + IF_NAMESIZE)

/* A socket address. When it is all zeros, its family is AF_UNSPEC, which means "no address". */
union address {
	struct sockaddr any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

/*
 * Parses a numeric address without a port, and never calls the resolver. An IPv4-mapped IPv6
 * address becomes an IPv4 one. On failure, *address is zeroed.
 */
bool address_parse(union address *address, const char *text);

/* Writes the address without its port into text, and returns text. AF_UNSPEC gives "". */
const char *address_format(const union address *address, char text[ADDRESS_TEXT_SIZE]);

/* Compares the addresses and their IPv6 zones, and ignores the ports. */
bool address_equal(const union address *a, const union address *b);
bool address_is_loopback(const union address *address);

/* Returns the length to pass to bind() or connect(). */
socklen_t address_size(const union address *address);
uint16_t address_port(const union address *address);
void address_set_port(union address *address, uint16_t port);
union address address_loopback(bool ipv6, uint16_t port);

#endif
