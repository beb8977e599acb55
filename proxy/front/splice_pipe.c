#include "proxy/front/splice_pipe.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "nfs/wire.h"
#include "proxy/lib/fd_shortage.h"

bool
splice_pipe_open(struct splice_pipe *pipe)
{
	if (!pipe->open && !pipe->unavailable) {
		pipe->open = pipe2(pipe->fds, O_NONBLOCK | O_CLOEXEC) == 0;
		pipe->unavailable = !pipe->open && !fd_shortage_check_errno(errno);
		/* A smaller one only takes more turns. */
		if (pipe->open)
			fcntl(pipe->fds[1], F_SETPIPE_SZ, WIRE_MAX_DATA);
	}
	return pipe->open && !pipe->unavailable;
}

ssize_t
splice_pipe_send(struct splice_pipe *pipe, int fd, struct iovec pages, bool more)
{
	ssize_t moved;

	if (pipe->queued == 0) {
		moved = vmsplice(pipe->fds[1], &pages, 1, SPLICE_F_NONBLOCK);
		pipe->unavailable = moved <= 0;
		if (pipe->unavailable)
			return 0;
		pipe->queued = (size_t)moved;
	}
	moved = splice(pipe->fds[0], NULL, fd, NULL, pipe->queued,
		       SPLICE_F_NONBLOCK |
			       (more || pipe->queued < pages.iov_len ? SPLICE_F_MORE : 0));
	if (moved > 0) {
		pipe->queued -= (size_t)moved;
	} else if (moved < 0 && (errno == EINVAL || errno == ENOSYS || errno == EPERM)) {
		splice_pipe_close(pipe);
		pipe->unavailable = true;
		return 0;
	}
	return moved;
}

void
splice_pipe_close(struct splice_pipe *pipe)
{
	if (pipe->open) {
		close(pipe->fds[0]);
		close(pipe->fds[1]);
	}
	*pipe = (struct splice_pipe){ 0 };
}
