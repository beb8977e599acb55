#include "proxy/lib/random.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/random.h>

uint64_t
random_u64(void)
{
	uint64_t value;

	while (getrandom(&value, sizeof(value), 0) != sizeof(value))
		if (errno != EINTR)
			abort();
	return value;
}
