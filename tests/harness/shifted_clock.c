/* Preloaded into a program, this adds CLOCK_SHIFT seconds to what it reads from the wall clock. */
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int
clock_gettime(clockid_t clock_id, struct timespec *tp)
{
	const char *shift = getenv("CLOCK_SHIFT");
	int result = (int)syscall(SYS_clock_gettime, clock_id, tp);

	if (result == 0 && shift != NULL &&
	    (clock_id == CLOCK_REALTIME || clock_id == CLOCK_REALTIME_COARSE))
		tp->tv_sec += strtoll(shift, NULL, 10);
	return result;
}
