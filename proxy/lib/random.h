/*
 * Random numbers from the kernel. Any thread may call these functions. The simulation links its own
 * random_u64().
 */
#ifndef PROXY_LIB_RANDOM_H
#define PROXY_LIB_RANDOM_H

#include <stdint.h>

uint64_t random_u64(void);

/* Returns a delay between half of `limit` and all of it. `limit` must be at least 2. */
static inline int64_t
random_jitter(int64_t limit)
{
	return limit - (int64_t)(random_u64() % (uint64_t)(limit / 2));
}

#endif
