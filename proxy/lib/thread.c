#include "proxy/lib/thread.h"

#include <signal.h>
#include <time.h>

#include "proxy/lib/startup.h"

int
thread_try_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument)
{
	sigset_t all, old_mask;
	int error;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &old_mask);
	error = pthread_create(thread, NULL, run, argument);
	pthread_sigmask(SIG_SETMASK, &old_mask, NULL);
	if (error == 0)
		pthread_setname_np(*thread, name);
	return error;
}

pthread_t
thread_start(const char *name, void *(*run)(void *), void *argument)
{
	pthread_t thread;
	int error = thread_try_start(&thread, name, run, argument);

	if (error != 0)
		startup_fail("start a thread", error);
	return thread;
}

bool
thread_join_timeout(pthread_t thread)
{
	struct timespec deadline;

	clock_gettime(CLOCK_REALTIME, &deadline);
	deadline.tv_sec++;
	if (pthread_timedjoin_np(thread, NULL, &deadline) == 0)
		return true;
	pthread_detach(thread);
	return false;
}
