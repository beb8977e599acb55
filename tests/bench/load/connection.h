/*
 * One TCP connection that carries RPC records (RFC 5531 section 11), many to a system call. It
 * never blocks once open, and the owner decides what to do when it breaks.
 */
#ifndef LOAD_CONNECTION_H
#define LOAD_CONNECTION_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define CONNECTION_MAX_DATA (4U << 20) /* in one READ or WRITE */

struct connection {
	int fd;
	const char *broken; /* why, or NULL while it works */
	uint8_t *out;
	size_t out_sent, out_end;
	uint8_t *in;
	size_t in_start, in_end;
};

/* Returns false, with errno set, if the server cannot be reached. */
bool connection_open(struct connection *connection, const char *server, unsigned port,
		     bool reserved_port);

/* Returns a listener that does not block, or exits. Accepted sockets inherit TCP_NODELAY. */
int connection_listen(const char *host, uint16_t port);

/* Takes over a socket that is connected already. */
void connection_adopt(struct connection *connection, int fd);
void connection_close(struct connection *connection);

/*
 * Returns where to write up to `room` bytes, or NULL if the batch is full and must be flushed
 * first.
 */
uint8_t *connection_reserve(struct connection *connection, size_t room);
void connection_commit(struct connection *connection, size_t size);

/* Returns whether all has been sent. */
bool connection_flush(struct connection *connection);

/* Reads once. This moves the records that connection_next_record() has returned. */
void connection_receive(struct connection *connection);

/* Returns NULL when no whole record is left. */
const uint8_t *connection_next_record(struct connection *connection, size_t *size);

#endif
