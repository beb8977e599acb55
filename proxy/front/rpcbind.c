#include "proxy/front/rpcbind.h"

#include <netconfig.h>
#include <rpc/rpc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define NFS_PROGRAM 100003
#define MOUNT_PROGRAM 100005
#define SERVED_VERSION 3

static const struct service {
	rpcprog_t program;
	const char *netid, *host;
} services[] = {
	{ NFS_PROGRAM, "tcp", "127.0.0.1" },   { MOUNT_PROGRAM, "tcp", "127.0.0.1" },
	{ MOUNT_PROGRAM, "udp", "127.0.0.1" }, { NFS_PROGRAM, "tcp6", "::1" },
	{ MOUNT_PROGRAM, "tcp6", "::1" },      { MOUNT_PROGRAM, "udp6", "::1" },
};

#define SERVICE_COUNT (sizeof(services) / sizeof(services[0]))

struct survey {
	bool running;
	bool other_server;
	bool listed[SERVICE_COUNT];
};

/* The universal address of RFC 5665 section 5.2.3. */
struct uaddr {
	char text[32];
};

static struct uaddr
uaddr_of(const struct service *service, unsigned port)
{
	struct uaddr uaddr;

	snprintf(uaddr.text, sizeof(uaddr.text), "%s.%u.%u", service->host, port >> 8, port & 0xff);
	return uaddr;
}

static void
note_entry(struct survey *survey, const rpcb *entry, unsigned port)
{
	if (entry->r_prog != NFS_PROGRAM && entry->r_prog != MOUNT_PROGRAM)
		return;
	for (size_t i = 0; i < SERVICE_COUNT; i++) {
		struct uaddr ours = uaddr_of(&services[i], port);

		if (entry->r_prog == services[i].program && entry->r_vers == SERVED_VERSION &&
		    strcmp(entry->r_netid, services[i].netid) == 0 &&
		    strcmp(entry->r_addr, ours.text) == 0) {
			survey->listed[i] = true;
			return;
		}
	}
	survey->other_server = true;
}

static bool_t
no_arguments(XDR *xdr, ...)
{
	(void)xdr;
	return TRUE;
}

/* rpcb_getmaps() would do, but it leaks an address each time and waits for a minute. */
static struct survey
take_survey(unsigned port)
{
	struct sockaddr_in local = { .sin_family = AF_INET,
				     .sin_port = htons(PMAPPORT),
				     .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	struct timeval patience = { 5, 0 };
	int fd = RPC_ANYSOCK;
	CLIENT *client = clnttcp_create(&local, RPCBPROG, RPCBVERS, &fd, 0, 0);
	struct survey survey = { 0 };
	rpcblist *list = NULL;

	if (client == NULL)
		return survey;
	survey.running =
		clnt_call(client, RPCBPROC_DUMP, no_arguments, NULL, (xdrproc_t)xdr_rpcblist_ptr,
			  (char *)&list, patience) == RPC_SUCCESS;
	for (const rpcblist *item = list; item != NULL; item = item->rpcb_next)
		note_entry(&survey, &item->rpcb_map, port);
	xdr_free((xdrproc_t)xdr_rpcblist_ptr, (char *)&list);
	clnt_destroy(client);
	return survey;
}

static bool
set_entry(const struct service *service, unsigned port, bool present)
{
	struct netconfig *transport = getnetconfigent(service->netid);
	struct uaddr uaddr = uaddr_of(service, port);
	struct netbuf *address = transport != NULL ? uaddr2taddr(transport, uaddr.text) : NULL;
	bool done = false;

	if (address != NULL) {
		done = present ? rpcb_set(service->program, SERVED_VERSION, transport, address)
			       : rpcb_unset(service->program, SERVED_VERSION, transport);
		free(address->buf);
		free(address);
	}
	if (transport != NULL)
		freenetconfigent(transport);
	return done;
}

enum registration
rpcbind_register(unsigned port, bool ipv6)
{
	struct survey survey = take_survey(port);

	if (!survey.running)
		return REGISTRATION_NO_RPCBIND;
	if (survey.other_server)
		return REGISTRATION_OTHER_SERVER;
	for (size_t i = 0; i < SERVICE_COUNT; i++) {
		bool needed = strchr(services[i].netid, '6') == NULL;

		if (!survey.listed[i] && (needed || ipv6) && !set_entry(&services[i], port, true) &&
		    needed)
			return REGISTRATION_REFUSED;
	}
	return REGISTRATION_DONE;
}

void
rpcbind_unregister(unsigned port)
{
	struct survey survey = take_survey(port);

	for (size_t i = 0; i < SERVICE_COUNT; i++)
		if (survey.listed[i])
			set_entry(&services[i], port, false);
}

const char *
registration_text(enum registration registration)
{
	static const char *const texts[] = {
		[REGISTRATION_DONE] = "registered with rpcbind",
		[REGISTRATION_NO_RPCBIND] = "not registered with rpcbind, which is not running",
		[REGISTRATION_OTHER_SERVER] =
			"not registered with rpcbind, which lists another NFS server",
		[REGISTRATION_REFUSED] = "not registered with rpcbind, which refuses",
	};

	return texts[registration];
}
