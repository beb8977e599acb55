#include "proxy/front/conduit.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "nfs/wire.h"
#include "proxy/base/descriptors.h"

bool
conduit_ready(struct conduit *conduit)
{
	if (!conduit->open && !conduit->refused) {
		conduit->open = pipe2(conduit->ends, O_NONBLOCK | O_CLOEXEC) == 0;
		conduit->refused = !conduit->open && !descriptors_note_error(errno);
		/* A smaller one only takes more turns. */
		if (conduit->open)
			fcntl(conduit->ends[1], F_SETPIPE_SZ, WIRE_MAX_DATA);
	}
	return conduit->open && !conduit->refused;
}

ssize_t
conduit_send(struct conduit *conduit, int fd, struct iovec pages, bool more)
{
	ssize_t moved;

	if (conduit->held == 0) {
		moved = vmsplice(conduit->ends[1], &pages, 1, SPLICE_F_NONBLOCK);
		conduit->refused = moved <= 0;
		if (conduit->refused)
			return 0;
		conduit->held = (size_t)moved;
	}
	moved = splice(conduit->ends[0], NULL, fd, NULL, conduit->held,
		       SPLICE_F_NONBLOCK |
			       (more || conduit->held < pages.iov_len ? SPLICE_F_MORE : 0));
	if (moved > 0) {
		conduit->held -= (size_t)moved;
	} else if (moved < 0 && (errno == EINVAL || errno == ENOSYS || errno == EPERM)) {
		conduit_close(conduit);
		conduit->refused = true;
		return 0;
	}
	return moved;
}

void
conduit_close(struct conduit *conduit)
{
	if (conduit->open) {
		close(conduit->ends[0]);
		close(conduit->ends[1]);
	}
	*conduit = (struct conduit){ 0 };
}
