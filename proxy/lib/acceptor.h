/*
 * Accepts connections on a listening socket. When accept() fails, as it does when file descriptors
 * run out, the acceptor pauses briefly instead of spinning. Only the thread of its event loop may
 * use it.
 */
#ifndef PROXY_LIB_ACCEPTOR_H
#define PROXY_LIB_ACCEPTOR_H

#include <event2/event.h>
#include <sys/socket.h>

struct acceptor;

/* The callback takes ownership of `fd`, which is non-blocking. */
typedef void acceptor_callback(void *context, int fd, const struct sockaddr *from);

/* `fd` must be listening already. The caller still owns it. */
struct acceptor *acceptor_new(struct event_base *base, int fd, acceptor_callback *callback,
			      void *context);
void acceptor_free(struct acceptor *acceptor);

/*
 * Reserves one file descriptor, so that one connection at a time can be accepted when all others
 * are in use. The owner must then close its connections with acceptor_close(), which reserves the
 * descriptor again.
 */
void acceptor_keep_spare(struct acceptor *acceptor);
void acceptor_close(struct acceptor *acceptor, int fd);

#endif
