#include "proxy/lib/fd_shortage.h"

#include <errno.h>
#include <sys/resource.h>

#include "proxy/lib/clock.h"
#include "proxy/lib/log.h"

/* This exceeds the longest backoff of a connect, so a lasting shortage never seems to end. */
#define RECENT_WINDOW (3 * SECOND)

static _Atomic int64_t last_shortage_at; /* 0 if there has been none */

bool
fd_shortage_check_errno(int error)
{
	int saved_errno = errno;

	if (error != EMFILE && error != ENFILE)
		return false;
	last_shortage_at = clock_now();
	log_ratelimited("%s", FD_SHORTAGE_MESSAGE);
	errno = saved_errno;
	return true;
}

bool
fd_shortage_since(int64_t time)
{
	return last_shortage_at != 0 && last_shortage_at >= time;
}

bool
fd_shortage_is_recent(void)
{
	return last_shortage_at != 0 && clock_now() - last_shortage_at < RECENT_WINDOW;
}

void
fd_shortage_raise_limit(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
		limit.rlim_cur = limit.rlim_max;
		setrlimit(RLIMIT_NOFILE, &limit);
	}
}
