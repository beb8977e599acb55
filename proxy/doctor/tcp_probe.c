#include "proxy/doctor/tcp_probe.h"

#include <arpa/inet.h>
#include <errno.h>
#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <unistd.h>

#include "proxy/lib/clock.h"

#define MAX_OPEN_PROBES 512 /* within the usual limit of 1024 open files */
#define POLL_INTERVAL_MS 5

#define LAST_FRAGMENT 0x80000000 /* the flag in a record mark */
#define CALL_WORDS 11
#define CALL_SIZE (CALL_WORDS * sizeof(uint32_t))
#define MAX_CALLS 210 /* enough to fill a jumbo frame */

#define TCP_HEADER_SIZE 20
#define TCP_TIMESTAMPS_SIZE 12

struct probe_socket {
	struct tcp_probe *probe;
	int fd; /* -1 once the probe has finished */
	int64_t deadline;
};

static void
finish_probe(struct probe_socket *sock, int error)
{
	sock->probe->error = error;
	if (sock->fd >= 0)
		close(sock->fd);
	sock->fd = -1;
}

static void
start_probe(struct probe_socket *sock, struct tcp_probe *probe)
{
	static const struct linger reset = { .l_onoff = 1 };
	int fd = socket(probe->server.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	*sock = (struct probe_socket){ probe, fd, clock_now() + TCP_PROBE_TIMEOUT_S * SECOND };
	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_LINGER, &reset, sizeof(reset)) != 0 ||
	    (probe->local.any.sa_family != AF_UNSPEC &&
	     bind(fd, &probe->local.any, address_size(&probe->local)) != 0) ||
	    (connect(fd, &probe->server.any, address_size(&probe->server)) != 0 &&
	     errno != EINPROGRESS))
		finish_probe(sock, errno);
}

static struct tcp_info
get_tcp_info(int fd)
{
	struct tcp_info info = { 0 };

	getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){ sizeof(info) });
	return info;
}

/*
 * Sends just over one MSS of NULL calls to rpcbind version 2 or NFS version 3, with AUTH_NONE (RFC
 * 5531 sections 9 and 11).
 */
static void
send_packet(const struct probe_socket *sock)
{
	bool rpcbind = address_port(&sock->probe->server) == TCP_PROBE_RPCBIND_PORT;
	size_t count = MIN(get_tcp_info(sock->fd).tcpi_snd_mss / CALL_SIZE + 1, MAX_CALLS);
	uint32_t calls[MAX_CALLS][CALL_WORDS] = { 0 };

	/* A TLS server must get no plain calls, so send a record that is never completed. */
	if (sock->probe->tls && !rpcbind) {
		calls[0][0] = htonl(LAST_FRAGMENT | sizeof(calls));
		send(sock->fd, calls, count * CALL_SIZE, MSG_NOSIGNAL);
		return;
	}
	for (uint32_t i = 0; i < count; i++) {
		calls[i][0] = htonl(LAST_FRAGMENT | (CALL_SIZE - sizeof(uint32_t)));
		calls[i][1] = htonl(i + 1);                     /* xid */
		calls[i][3] = htonl(2);                         /* RPC version */
		calls[i][4] = htonl(rpcbind ? 100000 : 100003); /* program */
		calls[i][5] = htonl(rpcbind ? 2 : 3);           /* its version */
	}
	send(sock->fd, calls, count * CALL_SIZE, MSG_NOSIGNAL);
}

static void
check_connected(struct probe_socket *sock, bool timed_out)
{
	struct pollfd output = { .fd = sock->fd, .events = POLLOUT };
	int error = 0;

	if (poll(&output, 1, 0) <= 0) {
		if (timed_out)
			finish_probe(sock, ETIMEDOUT);
		return;
	}
	getsockopt(sock->fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){ sizeof(error) });
	if (error != 0) {
		finish_probe(sock, error);
		return;
	}
	sock->probe->connected = true;
	sock->deadline = clock_now() + TCP_PROBE_TIMEOUT_S * SECOND;
	send_packet(sock);
}

/* Waits for TCP's ACK and not for replies, so a busy server is not taken for an MTU problem. */
static void
check_acknowledged(struct probe_socket *sock, bool timed_out)
{
	struct tcp_probe *probe = sock->probe;
	struct tcp_info info = get_tcp_info(sock->fd);
	unsigned headers =
		(probe->server.any.sa_family == AF_INET ? 20 : 40) + TCP_HEADER_SIZE +
		((info.tcpi_options & TCPI_OPT_TIMESTAMPS) != 0 ? TCP_TIMESTAMPS_SIZE : 0);
	int queued = 0;

	ioctl(sock->fd, SIOCOUTQ, &queued);
	probe->packet_lost = queued > 0 && info.tcpi_state == TCP_ESTABLISHED;
	if (probe->packet_lost && !timed_out)
		return;
	probe->path_mtu = MIN(info.tcpi_pmtu, info.tcpi_snd_mss + headers);
	finish_probe(sock, 0);
}

/* Returns whether the probe is still running. */
static bool
poll_probe(struct probe_socket *sock)
{
	bool timed_out = clock_now() >= sock->deadline;

	if (sock->fd >= 0 && sock->probe->connected)
		check_acknowledged(sock, timed_out);
	else if (sock->fd >= 0)
		check_connected(sock, timed_out);
	return sock->fd >= 0;
}

void
tcp_probe_run(struct tcp_probe *const *probes, size_t count)
{
	for (size_t first = 0; first < count; first += MAX_OPEN_PROBES) {
		size_t size = MIN(count - first, MAX_OPEN_PROBES);
		struct probe_socket socks[MAX_OPEN_PROBES];
		bool busy = true;

		for (size_t i = 0; i < size; i++)
			start_probe(&socks[i], probes[first + i]);
		/* No poll event reports an acknowledgement, so check at short intervals. */
		while (busy) {
			poll(NULL, 0, POLL_INTERVAL_MS);
			busy = false;
			for (size_t i = 0; i < size; i++)
				busy |= poll_probe(&socks[i]);
		}
	}
}
