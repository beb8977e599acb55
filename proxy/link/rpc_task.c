#include "proxy/link/rpc_task.h"

#include <pthread.h>
#include <stdatomic.h>

#include "proxy/lib/random.h"

static _Atomic uint32_t next_xid;

/* A random start keeps the NAS's duplicate request cache from matching the last run's calls. */
static void
seed_xid(void)
{
	next_xid = (uint32_t)random_u64();
}

uint32_t
rpc_task_new_xid(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	uint32_t xid;

	pthread_once(&once, seed_xid);
	do
		xid = atomic_fetch_add_explicit(&next_xid, 1, memory_order_relaxed);
	while (xid == 0);
	return xid;
}
