#include "proxy/locks/guardian.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "proxy/base/log.h"

/* A service manager or a terminal signals both processes, and this one must outlast the other. */
static _Noreturn void
keep_watch(int fd)
{
	static const int ignored[] = { SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGABRT };
	struct our_ports ours;
	char byte;

	for (size_t i = 0; i < sizeof(ignored) / sizeof(ignored[0]); i++)
		signal(ignored[i], SIG_IGN);
	prctl(PR_SET_NAME, "nfsplus-guard");
	if (read(fd, &ours, sizeof(ours)) == (ssize_t)sizeof(ours) && read(fd, &byte, 1) == 0)
		entries_give_back(ours);
	_exit(0);
}

static void
warn(int error)
{
	log_warning("lockd will not get its entry in rpcbind back after a crash: %s",
		    ERROR_TEXT(error));
}

void
guardian_start(struct guardian *guardian)
{
	int ends[2];
	pid_t pid;

	if (pipe2(ends, O_CLOEXEC) != 0 || (pid = fork()) < 0) {
		warn(errno);
		return;
	}
	close(ends[pid == 0]);
	if (pid == 0)
		keep_watch(ends[0]);
	*guardian = (struct guardian){ pid, ends[1] };
}

void
guardian_arm(const struct guardian *guardian, struct our_ports ours)
{
	if (guardian->pid != 0 && write(guardian->fd, &ours, sizeof(ours)) < 0)
		warn(errno);
}

void
guardian_dismiss(struct guardian *guardian)
{
	if (guardian->pid == 0)
		return;
	kill(guardian->pid, SIGKILL);
	waitpid(guardian->pid, NULL, 0);
	close(guardian->fd);
	guardian->pid = 0;
}
