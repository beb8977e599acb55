#include "proxy/base/descriptors.h"

#include <errno.h>

#include "proxy/base/clock.h"
#include "proxy/base/log.h"

/* Longer than the longest pause between two attempts to connect. */
#define SCARCE_FOR (3 * SECOND)

static _Atomic int64_t ran_out_at; /* or 0 */

bool
descriptors_note_error(int error)
{
	int saved = errno;

	if (error != EMFILE && error != ENFILE)
		return false;
	ran_out_at = clock_now();
	log_rarely("%s", DESCRIPTORS_ADVICE);
	errno = saved;
	return true;
}

bool
descriptors_ran_out_since(int64_t time)
{
	return ran_out_at != 0 && ran_out_at >= time;
}

bool
descriptors_are_scarce(void)
{
	return ran_out_at != 0 && clock_now() - ran_out_at < SCARCE_FOR;
}
