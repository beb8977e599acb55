/* Asks the kernel which way a link's packets go, and sends none. The main thread. */
#ifndef PROXY_DOCTOR_IP_ROUTE_H
#define PROXY_DOCTOR_IP_ROUTE_H

#include <ifaddrs.h>

#include "proxy/lib/address.h"

/* The settings are those in effect, with "all" taken into account. */
struct ip_route {
	int error;    /* why there is no route */
	bool unknown; /* the kernel could not be asked */

	char out_device[IF_NAMESIZE]; /* the interface that packets leave by */
	unsigned out_index, mtu;
	bool loopback;
	union address source, gateway;

	/* The interface that has the source address, and so gets the replies. "" for a dummy. */
	char source_device[IF_NAMESIZE];
	unsigned source_index;
	bool strict_rp_filter; /* its rp_filter */

	/* Another interface on the source's subnet, or "". One that answers ARP comes first. */
	char sibling_device[IF_NAMESIZE];
	bool sibling_answers_arp;
};

/* `local` may be no address. */
void ip_route_lookup(struct ip_route *route, const union address *server,
		     const union address *local, const struct ifaddrs *interfaces);

#endif
