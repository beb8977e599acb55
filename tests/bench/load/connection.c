#include "connection.h"

#include <assert.h>
#include <err.h>
#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "operand.h"
#include "xdr.h"

#define MARK sizeof(uint32_t)
#define LAST_FRAGMENT UINT32_C(0x80000000)
#define MAX_RECORD (CONNECTION_MAX_DATA + 4096)
#define BATCH ((size_t)256 * 1024)
#define CAPACITY (MAX_RECORD + 2 * BATCH)

/* Linux's own client uses this range. */
#define LOWEST_PORT 665
#define HIGHEST_PORT 1023

static int
bind_port(int fd, int family, unsigned port)
{
	struct sockaddr_in v4 = { .sin_family = AF_INET, .sin_port = htons(port) };
	struct sockaddr_in6 v6 = { .sin6_family = AF_INET6, .sin6_port = htons(port) };

	if (family == AF_INET)
		return bind(fd, (struct sockaddr *)&v4, sizeof(v4));
	return bind(fd, (struct sockaddr *)&v6, sizeof(v6));
}

static void
bind_reserved(int fd, int family)
{
	for (unsigned port = HIGHEST_PORT; port >= LOWEST_PORT; port--) {
		if (bind_port(fd, family, port) == 0)
			return;
		if (errno != EADDRINUSE)
			break;
	}
	err(EXIT_FAILURE, "cannot bind a reserved source port (run as root, or with --any-port)");
}

static int
connect_to(const struct addrinfo *address, bool reserved_port)
{
	/* Closing with a reset leaves no TIME_WAIT, in which short runs would use up the ports. */
	const struct linger reset = { .l_onoff = 1 };
	const int on = 1;
	int fd = socket(address->ai_family, SOCK_STREAM, 0);

	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_LINGER, &reset, sizeof(reset)) < 0 ||
	    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)) < 0)
		err(EXIT_FAILURE, "cannot make a socket");
	if (reserved_port)
		bind_reserved(fd, address->ai_family);
	if (connect(fd, address->ai_addr, address->ai_addrlen) < 0) {
		int cause = errno;

		close(fd);
		errno = cause;
		return -1;
	}
	return fd;
}

bool
connection_open(struct connection *connection, const char *server, unsigned port,
		bool reserved_port)
{
	const struct addrinfo hints = { .ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV };
	struct addrinfo *found;
	char service[16];
	int error, cause;

	snprintf(service, sizeof(service), "%u", port);
	error = getaddrinfo(server, service, &hints, &found);
	if (error != 0)
		errx(EXIT_FAILURE, "%s: %s", server, gai_strerror(error));
	*connection = (struct connection){ .fd = -1 };
	for (struct addrinfo *next = found; next && connection->fd < 0; next = next->ai_next)
		connection->fd = connect_to(next, reserved_port);
	cause = errno;
	freeaddrinfo(found);
	errno = cause;
	if (connection->fd < 0)
		return false;
	connection_adopt(connection, connection->fd);
	return true;
}

int
connection_listen(const char *host, uint16_t port)
{
	struct sockaddr_in address = { .sin_family = AF_INET, .sin_port = htons(port) };
	const int on = 1;
	int fd;

	if (inet_pton(AF_INET, host, &address.sin_addr) != 1)
		errx(EXIT_USAGE, "\"%s\" is not an IPv4 address", host);
	fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) < 0 ||
	    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)) < 0 ||
	    bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0 || listen(fd, SOMAXCONN) < 0)
		err(EXIT_FAILURE, "cannot listen on %s port %u", host, port);
	return fd;
}

void
connection_adopt(struct connection *connection, int fd)
{
	*connection =
		(struct connection){ .fd = fd, .in = malloc(CAPACITY), .out = malloc(CAPACITY) };
	if (connection->in == NULL || connection->out == NULL)
		err(EXIT_FAILURE, "buffers");
}

void
connection_close(struct connection *connection)
{
	close(connection->fd);
	free(connection->in);
	free(connection->out);
}

uint8_t *
connection_reserve(struct connection *connection, size_t room)
{
	assert(room <= MAX_RECORD);
	return connection->out_end < BATCH ? connection->out + connection->out_end : NULL;
}

void
connection_commit(struct connection *connection, size_t size)
{
	connection->out_end += size;
}

bool
connection_flush(struct connection *connection)
{
	ssize_t sent;

	if (connection->out_end == 0)
		return true;
	sent = send(connection->fd, connection->out + connection->out_sent,
		    connection->out_end - connection->out_sent, MSG_DONTWAIT | MSG_NOSIGNAL);
	if (sent < 0 && errno != EAGAIN)
		connection->broken = strerror(errno);
	if (sent > 0)
		connection->out_sent += (size_t)sent;
	if (connection->out_sent < connection->out_end)
		return false;
	connection->out_sent = connection->out_end = 0;
	return true;
}

static uint32_t
mark_at(const uint8_t *at)
{
	struct reader in = { .at = at, .left = MARK };

	return get32(&in);
}

static size_t
checked_size(size_t size)
{
	if (size > MAX_RECORD)
		errx(EXIT_FAILURE, "the server announced a record of %zu bytes", size);
	return size;
}

/*
 * Returns how many bytes to read next. Bytes beyond the current record must be moved to the front
 * of the buffer later. So a large record is read only up to the next record mark, and bulk data is
 * never copied.
 */
static size_t
next_read_size(const struct connection *connection)
{
	if (connection->in_end >= MARK) {
		size_t size = checked_size(mark_at(connection->in) & ~LAST_FRAGMENT);

		if (size >= BATCH / 4 && MARK + size > connection->in_end)
			return MARK + size + MARK - connection->in_end;
	}
	return BATCH;
}

void
connection_receive(struct connection *connection)
{
	ssize_t got;

	if (connection->in_start > 0) {
		connection->in_end -= connection->in_start;
		memmove(connection->in, connection->in + connection->in_start, connection->in_end);
		connection->in_start = 0;
	}
	got = recv(connection->fd, connection->in + connection->in_end, next_read_size(connection),
		   MSG_DONTWAIT);
	if (got == 0)
		connection->broken = "the server closed it";
	if (got < 0 && errno != EAGAIN)
		connection->broken = strerror(errno);
	if (got > 0)
		connection->in_end += (size_t)got;
}

/* Makes one fragment of the first two, by cutting out the mark between them. */
static void
join_fragments(struct connection *connection, size_t first_size)
{
	uint8_t *first = connection->in + connection->in_start;
	uint8_t *second = first + MARK + first_size;
	uint32_t mark = mark_at(second);
	size_t size = checked_size(first_size + (mark & ~LAST_FRAGMENT));

	put32(first, (mark & LAST_FRAGMENT) | (uint32_t)size);
	connection->in_end -= MARK;
	memmove(second, second + MARK, (size_t)(connection->in + connection->in_end - second));
}

const uint8_t *
connection_next_record(struct connection *connection, size_t *size)
{
	const uint8_t *start = connection->in + connection->in_start;

	while (connection->in_end - connection->in_start >= MARK) {
		size_t held = connection->in_end - connection->in_start - MARK;
		uint32_t mark = mark_at(start);

		*size = checked_size(mark & ~LAST_FRAGMENT);
		if ((mark & LAST_FRAGMENT) && held >= *size) {
			connection->in_start += MARK + *size;
			return start + MARK;
		}
		if (held < *size + MARK)
			break;
		join_fragments(connection, *size);
	}
	return NULL;
}
