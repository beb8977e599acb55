#include "proxy/front/portmap.h"

#include <errno.h>
#include <netconfig.h>
#include <rpc/rpc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "proxy/lib/fd_shortage.h"

/* A universal address is the host and the two bytes of the port (RFC 5665, section 5.2.3). */
#define UADDR_SIZE (INET6_ADDRSTRLEN + sizeof(".255.255"))

static unsigned long
strip_port_byte(char *uaddr)
{
	char *dot = strrchr(uaddr, '.');

	if (dot == NULL)
		return 0;
	*dot = '\0';
	return strtoul(dot + 1, NULL, 10);
}

static void
visit_entry(const rpcb *entry, void (*visit)(void *, const struct portmap_entry *), void *context)
{
	char host[UADDR_SIZE];
	unsigned long low, high;

	snprintf(host, sizeof(host), "%s", entry->r_addr);
	low = strip_port_byte(host);
	high = strip_port_byte(host);
	visit(context, &(struct portmap_entry){ (uint32_t)entry->r_prog, (uint32_t)entry->r_vers,
						entry->r_netid, host, (uint16_t)(high << 8 | low),
						strcmp(entry->r_owner, "superuser") == 0 });
}

static bool_t
encode_void(XDR *xdr, ...)
{
	(void)xdr;
	return TRUE;
}

/*
 * This avoids rpcb_getmaps(), which leaks an address on each call and has a timeout of a minute. We
 * open the socket ourselves, because libtirpc would use up a reserved port for it.
 */
bool
portmap_for_each(void (*visit)(void *context, const struct portmap_entry *mapping), void *context)
{
	struct sockaddr_in local = { .sin_family = AF_INET,
				     .sin_port = htons(PMAPPORT),
				     .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	struct netbuf address = { sizeof(local), sizeof(local), &local };
	struct timeval timeout = { 5, 0 };
	int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
	CLIENT *client = fd >= 0 ? clnt_vc_create(fd, &address, RPCBPROG, RPCBVERS, 0, 0) : NULL;
	rpcblist *list = NULL;
	bool running = client != NULL && clnt_call(client, RPCBPROC_DUMP, encode_void, NULL,
						   (xdrproc_t)xdr_rpcblist_ptr, (char *)&list,
						   timeout) == RPC_SUCCESS;

	if (fd < 0)
		fd_shortage_check_errno(errno);
	for (const rpcblist *item = list; running && item != NULL; item = item->rpcb_next)
		visit_entry(&item->rpcb_map, visit, context);
	xdr_free((xdrproc_t)xdr_rpcblist_ptr, (char *)&list);
	if (client != NULL)
		clnt_destroy(client);
	if (fd >= 0)
		close(fd);
	return running;
}

bool
portmap_set(const struct portmap_entry *mapping)
{
	struct netconfig *transport = getnetconfigent(mapping->netid);
	char uaddr[UADDR_SIZE];
	struct netbuf *address;
	bool done = false;

	if (transport == NULL)
		return false;
	snprintf(uaddr, sizeof(uaddr), "%s.%d.%d", mapping->host, mapping->port >> 8,
		 mapping->port & 0xff);
	if ((address = uaddr2taddr(transport, uaddr)) != NULL) {
		done = rpcb_set(mapping->program, mapping->version, transport, address);
		free(address->buf);
		free(address);
	}
	freenetconfigent(transport);
	return done;
}

bool
portmap_unset(const struct portmap_entry *mapping)
{
	struct netconfig *transport = getnetconfigent(mapping->netid);
	bool done;

	if (transport == NULL)
		return false;
	done = rpcb_unset(mapping->program, mapping->version, transport);
	freenetconfigent(transport);
	return done;
}
