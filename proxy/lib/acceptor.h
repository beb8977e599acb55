/* Accepts connections, and rests a moment when file descriptors run out. Its loop's thread. */
#ifndef PROXY_LIB_ACCEPTOR_H
#define PROXY_LIB_ACCEPTOR_H

#include <event2/event.h>
#include <sys/socket.h>

struct acceptor;

/* Takes over a non-blocking socket. */
typedef void acceptor_callback(void *context, int fd, const struct sockaddr *from);

/* The socket is listening already, and stays the caller's. */
struct acceptor *acceptor_new(struct event_base *base, int fd, acceptor_callback *callback,
			      void *context);
void acceptor_free(struct acceptor *acceptor);

/*
 * Has it keep a spare descriptor, so that it accepts one connection at a time when there is no
 * other. The owner must then close its connections with acceptor_close().
 */
void acceptor_keep_spare(struct acceptor *acceptor);
void acceptor_close(struct acceptor *acceptor, int fd);

#endif
