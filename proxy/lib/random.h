/* Random numbers from the kernel. Any thread may call this. */
#ifndef PROXY_LIB_RANDOM_H
#define PROXY_LIB_RANDOM_H

#include <stdint.h>

uint64_t random_u64(void);

#endif
