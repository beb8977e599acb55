#include "proxy/locks/lockd.h"

#include <errno.h>
#include <unistd.h>

#include "proxy/lib/clock.h"
#include "proxy/lib/log.h"

#define IDLE_TIMEOUT (10 * SECOND)

static void
on_broken(void *context, struct nas_conn *rpc_conn, const char *reason)
{
	struct lockd_conn *conn = context;

	if (nas_conn_task_count(rpc_conn) > 0)
		log_ratelimited("cannot wake a program that waits for a lock: lockd: %s", reason);
	conn->rpc_conn = NULL;
}

bool
lockd_send(struct lockd *lockd, bool ipv6, struct rpc_task *task)
{
	struct lockd_conn *conn = &lockd->conns[ipv6];
	struct endpoints endpoints = { 0 };
	struct errmsg errmsg;

	if (conn->rpc_conn == NULL && lockd->ports.tcp[ipv6] != 0) {
		endpoints.server = address_loopback(ipv6, lockd->ports.tcp[ipv6]);
		conn->rpc_conn = nas_conn_open(
			lockd->base, &endpoints,
			(struct nas_conn_owner){ on_broken, conn, &conn->last_reply_at }, &errmsg);
		if (conn->rpc_conn == NULL)
			log_ratelimited("cannot wake a program that waits for a lock: %s",
					errmsg.text);
	}
	if (conn->rpc_conn != NULL)
		nas_conn_send(conn->rpc_conn, task);
	return conn->rpc_conn != NULL;
}

uint16_t
lockd_source_port(const struct lockd *lockd, bool ipv6)
{
	union address local;

	if (lockd->conns[ipv6].rpc_conn == NULL)
		return 0;
	local = nas_conn_endpoints(lockd->conns[ipv6].rpc_conn)->local;
	return address_port(&local);
}

/* Returns a UDP socket that may be bound to another host's address, or -1 with errno set. */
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
		log_ratelimited("cannot forward another mount's NLM GRANTED callback to lockd: %s; "
				"its waiter will get the lock within 30 s",
				ERROR_TEXT(errno));
	if (fd >= 0)
		close(fd);
}

static void
close_conn(struct lockd_conn *conn)
{
	struct nas_conn *rpc_conn = conn->rpc_conn;

	conn->rpc_conn = NULL;
	if (rpc_conn != NULL)
		nas_conn_close(rpc_conn);
}

void
lockd_tick(struct lockd *lockd, int64_t now)
{
	for (size_t i = 0; i < 2; i++) {
		struct lockd_conn *conn = &lockd->conns[i];

		if (conn->rpc_conn != NULL &&
		    now - nas_conn_active_at(conn->rpc_conn) >= IDLE_TIMEOUT)
			close_conn(conn);
	}
}

void
lockd_close(struct lockd *lockd)
{
	close_conn(&lockd->conns[0]);
	close_conn(&lockd->conns[1]);
}
