#include "proxy/doctor/subprocess.h"

#include <err.h>
#include <poll.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <sysexits.h>
#include <unistd.h>

#include "proxy/lib/clock.h"

struct subprocess
subprocess_start(void (*function)(void *data), void *data, size_t size)
{
	int fds[2];
	pid_t pid;

	/* With SOCK_SEQPACKET, the result arrives whole or not at all. */
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, fds) != 0 || (pid = fork()) < 0)
		err(EX_OSERR, "cannot start a process");
	if (pid == 0) {
		/* A program that reads our output must not have to wait for a stuck child. */
		close(STDOUT_FILENO);
		close(STDERR_FILENO);
		function(data);
		_exit(send(fds[1], data, size, MSG_NOSIGNAL) < 0);
	}
	close(fds[1]);
	return (struct subprocess){ pid, fds[0], clock_now() + SUBPROCESS_TIMEOUT_S * SECOND, data,
				    size };
}

bool
subprocess_wait(const struct subprocess *child)
{
	struct pollfd input = { .fd = child->fd, .events = POLLIN };
	int64_t left = MAX(child->deadline - clock_now(), 0);
	bool finished = poll(&input, 1, (int)(left / MILLISECOND)) > 0 &&
			recv(child->fd, child->data, child->size, 0) == (ssize_t)child->size;

	close(child->fd);
	if (!finished)
		kill(child->pid, SIGKILL);
	waitpid(child->pid, NULL, finished ? 0 : WNOHANG);
	return finished;
}
