#include "proxy/daemon/outlast_mounts.h"

#include <signal.h>
#include <time.h>
#include <unistd.h>

#include "proxy/lib/clock.h"
#include "proxy/lib/log.h"
#include "proxy/lib/thread.h"
#include "proxy/locks/lock_mounts.h"

#define POLL_INTERVAL (100 * MILLISECOND)

static sigset_t termination;
static uint16_t daemon_port;

static bool
is_mounted(void)
{
	return lock_mounts_port_state(daemon_port) == PORT_MOUNTED;
}

/*
 * This waits without a time limit. Whoever sent SIGTERM sends SIGKILL after a limit of its own,
 * which loses no acknowledged write.
 */
static void *
wait_for_unmounts(void *unused)
{
	int number;

	sigwait(&termination, &number);
	if (is_mounted())
		log_info("stopping once nothing is mounted; SIGINT stops at once");
	while (is_mounted())
		nanosleep(&(struct timespec){ .tv_nsec = POLL_INTERVAL }, NULL);
	kill(getpid(), SIGINT);
	return unused;
}

void
outlast_mounts_start(uint16_t port)
{
	daemon_port = port;
	sigemptyset(&termination);
	sigaddset(&termination, SIGTERM);
	pthread_sigmask(SIG_BLOCK, &termination, NULL);
	pthread_detach(thread_start("outlast", wait_for_unmounts, NULL));
}
