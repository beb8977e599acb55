/* An IPv4 or IPv6 address, with or without a port. Any thread. */
#ifndef PROXY_LIB_ADDRESS_H
#define PROXY_LIB_ADDRESS_H

#include <net/if.h>
#include <netinet/in.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/socket.h>

#define ADDRESS_TEXT_SIZE (INET6_ADDRSTRLEN + IF_NAMESIZE)

/* All zeros (AF_UNSPEC) stands for no address. */
union address {
	struct sockaddr any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

/* Reads a numeric address, and asks no resolver. */
bool address_parse(union address *address, const char *text);

/* Writes the address without its port, or "" for none, and returns text. */
const char *address_format(const union address *address, char text[ADDRESS_TEXT_SIZE]);

/* Ports play no part. */
bool address_equal(const union address *a, const union address *b);
bool address_is_loopback(const union address *address);

socklen_t address_size(const union address *address);
uint16_t address_port(const union address *address);
void address_set_port(union address *address, uint16_t port);
union address address_loopback(bool ipv6, uint16_t port);

#endif
