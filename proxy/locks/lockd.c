#include "proxy/locks/lockd.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "proxy/base/clock.h"
#include "proxy/base/log.h"

#define PATIENCE (10 * SECOND)

static void
on_broken(void *context, struct nas_conn *channel, const char *reason)
{
	struct lockd_way *way = context;

	if (nas_conn_task_count(channel) > 0)
		log_ratelimited("cannot wake a program that waits for a lock: lockd: %s", reason);
	way->channel = NULL;
}

bool
lockd_send(struct lockd *lockd, bool ipv6, struct rpc_task *exchange)
{
	struct lockd_way *way = &lockd->ways[ipv6];
	struct endpoints endpoints = { 0 };
	struct errmsg failure;

	if (way->channel == NULL && lockd->ports.tcp[ipv6] != 0) {
		endpoints.server = address_of_loopback(ipv6, lockd->ports.tcp[ipv6]);
		way->channel = nas_conn_open(
			lockd->base, &endpoints,
			(struct nas_conn_owner){ on_broken, way, &way->heard_at }, &failure);
		if (way->channel == NULL)
			log_ratelimited("cannot wake a program that waits for a lock: %s",
					failure.text);
	}
	if (way->channel != NULL)
		nas_conn_send(way->channel, exchange);
	return way->channel != NULL;
}

uint16_t
lockd_source_port(const struct lockd *lockd, bool ipv6)
{
	union address local;

	if (lockd->ways[ipv6].channel == NULL)
		return 0;
	local = nas_conn_endpoints(lockd->ways[ipv6].channel)->local;
	return address_port(&local);
}

/* One that may be bound to another host's address; or -1. */
static int
open_transparent(int family)
{
	static const int on = 1;
	int fd = socket(family, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), error;

	if (fd < 0 ||
	    (family == AF_INET6 ? setsockopt(fd, IPPROTO_IPV6, IPV6_TRANSPARENT, &on, sizeof(on))
				: setsockopt(fd, IPPROTO_IP, IP_TRANSPARENT, &on, sizeof(on))) == 0)
		return fd;
	error = errno;
	close(fd);
	errno = error;
	return -1;
}

bool
lockd_can_relay(void)
{
	int fd = open_transparent(AF_INET);

	if (fd >= 0)
		close(fd);
	return fd >= 0;
}

void
lockd_relay(const struct lockd *lockd, const struct buffer *record, union address from,
	    union address to)
{
	uint16_t port = lockd->ports.udp[to.any.sa_family == AF_INET6];
	int fd;

	if (port == 0)
		return;
	address_set_port(&from, 0);
	address_set_port(&to, port);
	fd = open_transparent(to.any.sa_family);
	if (fd < 0 || bind(fd, &from.any, address_size(&from)) != 0 ||
	    sendto(fd, record->data, record->size, 0, &to.any, address_size(&to)) < 0)
		log_ratelimited(
			"cannot hand another mount's lock on to lockd: %s; its waiter will find "
			"it within 30 s",
			ERROR_TEXT(errno));
	if (fd >= 0)
		close(fd);
}

static void
hang_up(struct lockd_way *way)
{
	struct nas_conn *channel = way->channel;

	way->channel = NULL;
	if (channel != NULL)
		nas_conn_close(channel);
}

void
lockd_tick(struct lockd *lockd, int64_t now)
{
	for (size_t i = 0; i < 2; i++) {
		struct lockd_way *way = &lockd->ways[i];

		if (way->channel != NULL && now - nas_conn_active_at(way->channel) >= PATIENCE)
			hang_up(way);
	}
}

void
lockd_hang_up(struct lockd *lockd)
{
	hang_up(&lockd->ways[0]);
	hang_up(&lockd->ways[1]);
}
