#include "proxy/cluster/tier_window.h"

#include <stddef.h>

/* With a round trip of 1 ms, this window delivers data faster than a worker can decrypt it. */
#define WINDOW_BYTES (UINT64_C(3) << 20)

static void
wake_first_waiter(const struct tier_window *window)
{
	if (window->inflight_bytes < WINDOW_BYTES && !TAILQ_EMPTY(&window->waiters))
		event_active(TAILQ_FIRST(&window->waiters)->wakeup, EV_TIMEOUT, 0);
}

bool
tier_window_try_admit(struct tier_window *window, struct tier_window_waiter *waiter, int64_t now)
{
	if (waiter->since == 0) {
		waiter->since = now;
		TAILQ_INSERT_TAIL(&window->waiters, waiter, entry);
	}
	if (window->inflight_bytes >= WINDOW_BYTES || TAILQ_FIRST(&window->waiters) != waiter)
		return false;
	tier_window_cancel_wait(window, waiter);
	return true;
}

void
tier_window_cancel_wait(struct tier_window *window, struct tier_window_waiter *waiter)
{
	if (waiter->since == 0)
		return;
	waiter->since = 0;
	TAILQ_REMOVE(&window->waiters, waiter, entry);
	wake_first_waiter(window);
}

void
tier_window_charge(struct tier_window *window, uint32_t size)
{
	window->inflight_bytes += size;
}

void
tier_window_release(struct tier_window *window, uint32_t size)
{
	window->inflight_bytes -= size;
	wake_first_waiter(window);
}
