/* Asks the kernel which way a link's packets go, and sends none. The main thread. */
#ifndef PROXY_DOCTOR_ROUTE_H
#define PROXY_DOCTOR_ROUTE_H

#include <ifaddrs.h>

#include "proxy/config/address.h"

/* The settings are those in effect, with "all" taken into account. */
struct route {
	int error;    /* why there is no route */
	bool unknown; /* the kernel could not be asked */

	char out[IF_NAMESIZE]; /* the interface that packets leave by */
	unsigned out_index, mtu;
	bool loopback;
	union address source, gateway;

	/* The interface that has the source address, and so gets the replies. "" for a dummy. */
	char home[IF_NAMESIZE];
	unsigned home_index;
	bool strict; /* its rp_filter */

	/* Another interface on the source's subnet, or "". One that answers ARP comes first. */
	char sibling[IF_NAMESIZE];
	bool sibling_answers;
};

/* `local` may be no address. */
void route_look(struct route *route, const union address *server, const union address *local,
		const struct ifaddrs *interfaces);

#endif
