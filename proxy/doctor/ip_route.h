/*
 * Asks the kernel which interfaces a link's packets use, as "ip route get" does. It sends no
 * packet. Only the main thread calls it.
 */
#ifndef PROXY_DOCTOR_IP_ROUTE_H
#define PROXY_DOCTOR_IP_ROUTE_H

#include <ifaddrs.h>

#include "proxy/lib/address.h"

/* A link's route. The sysctl values are the effective ones, which take conf/all into account. */
struct ip_route {
	int error;    /* an errno if there is no route */
	bool unknown; /* the kernel could not be asked */

	char out_device[IF_NAMESIZE]; /* the interface by which packets leave */
	unsigned out_index, mtu;
	bool loopback;
	union address source, gateway;

	/*
	 * This interface has the source address, and so receives the replies. It is "" if the
	 * address is on a loopback or dummy interface.
	 */
	char source_device[IF_NAMESIZE];
	unsigned source_index;
	bool strict_rp_filter; /* source_device has rp_filter=1 */

	/*
	 * This is another interface on the source's subnet, or "". If there are several, one that
	 * answers ARP for the source address is preferred.
	 */
	char sibling_device[IF_NAMESIZE];
	bool sibling_answers_arp;
};

/*
 * Looks up the route from `local` to `server`. `local` may be AF_UNSPEC. `interfaces` is the result
 * of getifaddrs().
 */
void ip_route_lookup(struct ip_route *route, const union address *server,
		     const union address *local, const struct ifaddrs *interfaces);

#endif
