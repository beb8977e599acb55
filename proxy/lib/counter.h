/* A counter with one writer at a time, so it needs no locked instruction. Any thread may read. */
#ifndef PROXY_LIB_COUNTER_H
#define PROXY_LIB_COUNTER_H

#include <stdatomic.h>
#include <stdint.h>

static inline void
counter_add(_Atomic uint64_t *counter, uint64_t amount)
{
	atomic_store_explicit(counter, atomic_load_explicit(counter, memory_order_relaxed) + amount,
			      memory_order_relaxed);
}

#endif
