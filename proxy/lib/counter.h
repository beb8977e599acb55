/*
 * A counter that one thread at a time writes and any thread may read. With a single writer, it
 * needs no locked instruction.
 */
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
