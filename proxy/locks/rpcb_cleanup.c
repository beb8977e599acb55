#include "proxy/locks/rpcb_cleanup.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "proxy/lib/log.h"

/*
 * The child ignores signals that a service manager or a terminal sends to both processes, because
 * it must outlive the daemon.
 */
static _Noreturn void
cleanup_main(int fd)
{
	static const int ignored[] = { SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGABRT };
	struct daemon_ports ours;
	char byte;

	for (size_t i = 0; i < sizeof(ignored) / sizeof(ignored[0]); i++)
		signal(ignored[i], SIG_IGN);
	prctl(PR_SET_NAME, "nfsplus-guard");
	if (read(fd, &ours, sizeof(ours)) == (ssize_t)sizeof(ours) && read(fd, &byte, 1) == 0)
		nlm_rpcb_restore(ours);
	_exit(0);
}

static void
log_failure(int error)
{
	log_warning("lockd will not get its entry in rpcbind back after a crash: %s",
		    ERROR_TEXT(error));
}

void
rpcb_cleanup_start(struct rpcb_cleanup *cleanup)
{
	int fds[2];
	pid_t pid;

	if (pipe2(fds, O_CLOEXEC) != 0 || (pid = fork()) < 0) {
		log_failure(errno);
		return;
	}
	close(fds[pid == 0]);
	if (pid == 0)
		cleanup_main(fds[0]);
	*cleanup = (struct rpcb_cleanup){ pid, fds[1] };
}

void
rpcb_cleanup_arm(const struct rpcb_cleanup *cleanup, struct daemon_ports ours)
{
	if (cleanup->pid != 0 && write(cleanup->fd, &ours, sizeof(ours)) < 0)
		log_failure(errno);
}

void
rpcb_cleanup_stop(struct rpcb_cleanup *cleanup)
{
	if (cleanup->pid == 0)
		return;
	kill(cleanup->pid, SIGKILL);
	waitpid(cleanup->pid, NULL, 0);
	close(cleanup->fd);
	cleanup->pid = 0;
}
