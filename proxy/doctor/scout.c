#include "proxy/doctor/scout.h"

#include <err.h>
#include <poll.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <sysexits.h>
#include <unistd.h>

#include "proxy/base/clock.h"

struct scout
scout_send(void (*look)(void *facts), void *facts, size_t size)
{
	int ends[2];
	pid_t pid;

	/* A packet comes whole or not at all. */
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0 || (pid = fork()) < 0)
		err(EX_OSERR, "cannot start a process");
	if (pid == 0) {
		/* Whoever reads our output must not wait for a child that is stuck. */
		close(STDOUT_FILENO);
		close(STDERR_FILENO);
		look(facts);
		_exit(send(ends[1], facts, size, MSG_NOSIGNAL) < 0);
	}
	close(ends[1]);
	return (struct scout){ pid, ends[0], clock_now() + SCOUT_PATIENCE_S * SECOND, facts, size };
}

bool
scout_await(const struct scout *scout)
{
	struct pollfd input = { .fd = scout->fd, .events = POLLIN };
	int64_t left = MAX(scout->deadline - clock_now(), 0);
	bool back = poll(&input, 1, (int)(left / MILLISECOND)) > 0 &&
		    recv(scout->fd, scout->facts, scout->size, 0) == (ssize_t)scout->size;

	close(scout->fd);
	if (!back)
		kill(scout->pid, SIGKILL);
	waitpid(scout->pid, NULL, back ? 0 : WNOHANG);
	return back;
}
