/*
 * Lends pages to a socket through a pipe, so that only its reader copies them. The kernel keeps
 * them for a time that nobody can know, so they must come from buffer_pages_for_splice(). One
 * thread.
 */
#ifndef PROXY_FRONT_SPLICE_PIPE_H
#define PROXY_FRONT_SPLICE_PIPE_H

#include <stdbool.h>
#include <sys/types.h>
#include <sys/uio.h>

/* All zeros is one that has no pipe yet. */
struct splice_pipe {
	int fds[2];
	bool open, unavailable;
	size_t queued; /* in the pipe */
};

/* Returns false if the kernel will not have it, and the pages are then to be copied. */
bool splice_pipe_open(struct splice_pipe *pipe);

/*
 * Like send(). The pages are all of a run that is still unsent. With `more`, other bytes follow at
 * once. SIGPIPE must be ignored.
 */
ssize_t splice_pipe_send(struct splice_pipe *pipe, int fd, struct iovec pages, bool more);

void splice_pipe_close(struct splice_pipe *pipe);

#endif
