#include "proxy/doctor/knock.h"

#include <arpa/inet.h>
#include <errno.h>
#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <unistd.h>

#include "proxy/base/clock.h"

#define BATCH 512 /* within the usual limit on open files */
#define PAUSE_MS 5

#define CALL_WORDS 11
#define CALL_SIZE (CALL_WORDS * sizeof(uint32_t))
#define MAX_CALLS 210 /* fill a jumbo frame */

#define TCP_HEADER 20
#define TCP_TIMESTAMPS 12

struct attempt {
	struct knock *knock;
	int fd; /* -1 once it is over */
	int64_t deadline;
};

static void
end(struct attempt *attempt, int error)
{
	attempt->knock->error = error;
	if (attempt->fd >= 0)
		close(attempt->fd);
	attempt->fd = -1;
}

static void
begin(struct attempt *attempt, struct knock *knock)
{
	static const struct linger reset = { .l_onoff = 1 };
	int fd = socket(knock->server.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	*attempt = (struct attempt){ knock, fd, clock_now() + KNOCK_PATIENCE_S * SECOND };
	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_LINGER, &reset, sizeof(reset)) != 0 ||
	    (knock->local.any.sa_family != AF_UNSPEC &&
	     bind(fd, &knock->local.any, address_size(&knock->local)) != 0) ||
	    (connect(fd, &knock->server.any, address_size(&knock->server)) != 0 &&
	     errno != EINPROGRESS))
		end(attempt, errno);
}

static struct tcp_info
inspect(int fd)
{
	struct tcp_info info = { 0 };

	getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){ sizeof(info) });
	return info;
}

/* RFC 5531, sections 9 and 11: procedure 0 of rpcbind 2 or NFS 3, with no credential. */
static void
send_packet(const struct attempt *attempt)
{
	bool rpcbind = address_port(&attempt->knock->server) == KNOCK_RPCBIND_PORT;
	size_t count = MIN(inspect(attempt->fd).tcpi_snd_mss / CALL_SIZE + 1, MAX_CALLS);
	uint32_t calls[MAX_CALLS][CALL_WORDS] = { 0 };

	/* In place of calls, the start of a record that never ends. */
	if (attempt->knock->tls && !rpcbind) {
		calls[0][0] = htonl(0x80000000 | sizeof(calls));
		send(attempt->fd, calls, count * CALL_SIZE, MSG_NOSIGNAL);
		return;
	}
	for (uint32_t i = 0; i < count; i++) {
		calls[i][0] = htonl(0x80000000 | (CALL_SIZE - sizeof(uint32_t)));
		calls[i][1] = htonl(i + 1);
		calls[i][3] = htonl(2);
		calls[i][4] = htonl(rpcbind ? 100000 : 100003);
		calls[i][5] = htonl(rpcbind ? 2 : 3);
	}
	send(attempt->fd, calls, count * CALL_SIZE, MSG_NOSIGNAL);
}

static void
await_connection(struct attempt *attempt, bool late)
{
	struct pollfd output = { .fd = attempt->fd, .events = POLLOUT };
	int error = 0;

	if (poll(&output, 1, 0) <= 0) {
		if (late)
			end(attempt, ETIMEDOUT);
		return;
	}
	getsockopt(attempt->fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){ sizeof(error) });
	if (error != 0) {
		end(attempt, error);
		return;
	}
	attempt->knock->connected = true;
	attempt->deadline = clock_now() + KNOCK_PATIENCE_S * SECOND;
	send_packet(attempt);
}

/* TCP's acknowledgement will do, so that a busy server is not taken for a narrow path. */
static void
await_receipt(struct attempt *attempt, bool late)
{
	struct knock *knock = attempt->knock;
	struct tcp_info info = inspect(attempt->fd);
	unsigned headers = (knock->server.any.sa_family == AF_INET ? 20 : 40) + TCP_HEADER +
			   ((info.tcpi_options & TCPI_OPT_TIMESTAMPS) != 0 ? TCP_TIMESTAMPS : 0);
	int queued = 0;

	ioctl(attempt->fd, SIOCOUTQ, &queued);
	knock->swallowed = queued > 0 && info.tcpi_state == TCP_ESTABLISHED;
	if (knock->swallowed && !late)
		return;
	knock->path_mtu = MIN(info.tcpi_pmtu, info.tcpi_snd_mss + headers);
	end(attempt, 0);
}

/* Returns whether it goes on. */
static bool
advance(struct attempt *attempt)
{
	bool late = clock_now() >= attempt->deadline;

	if (attempt->fd >= 0 && attempt->knock->connected)
		await_receipt(attempt, late);
	else if (attempt->fd >= 0)
		await_connection(attempt, late);
	return attempt->fd >= 0;
}

void
knock_all(struct knock *const *knocks, size_t count)
{
	for (size_t first = 0; first < count; first += BATCH) {
		size_t size = MIN(count - first, BATCH);
		struct attempt attempts[BATCH];
		bool busy = true;

		for (size_t i = 0; i < size; i++)
			begin(&attempts[i], knocks[first + i]);
		/* No event tells of an acknowledgement. */
		while (busy) {
			poll(NULL, 0, PAUSE_MS);
			busy = false;
			for (size_t i = 0; i < size; i++)
				busy |= advance(&attempts[i]);
		}
	}
}
