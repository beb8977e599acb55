/*
 * Lends pages to a socket through a pipe, so that only its reader copies them. The kernel keeps
 * them for a time that nobody can know, so they must come from buffer_lend(). One thread.
 */
#ifndef PROXY_FRONT_CONDUIT_H
#define PROXY_FRONT_CONDUIT_H

#include <stdbool.h>
#include <sys/types.h>
#include <sys/uio.h>

/* All zeros is one that has no pipe yet. */
struct conduit {
	int ends[2];
	bool open, refused;
	size_t held; /* in the pipe */
};

/* Returns false if the kernel will not have it, and the pages are then to be copied. */
bool conduit_ready(struct conduit *conduit);

/*
 * Like send(). The pages are all of a run that is still unsent. With `more`, other bytes follow at
 * once. SIGPIPE must be ignored.
 */
ssize_t conduit_send(struct conduit *conduit, int fd, struct iovec pages, bool more);

void conduit_close(struct conduit *conduit);

#endif
