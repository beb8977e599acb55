#include "proxy/cluster/window.h"

#include <stddef.h>

/* At a round trip of 1 ms, that is more than a worker can decrypt. */
#define WINDOW (UINT64_C(3) << 20)

static void
call_next(const struct window *window)
{
	if (window->asked < WINDOW && !TAILQ_EMPTY(&window->line))
		event_active(TAILQ_FIRST(&window->line)->alarm, EV_TIMEOUT, 0);
}

void
window_init(struct window *window)
{
	TAILQ_INIT(&window->line);
	window->asked = 0;
}

bool
window_admits(struct window *window, struct window_turn *turn, int64_t now)
{
	if (turn->since == 0) {
		turn->since = now;
		TAILQ_INSERT_TAIL(&window->line, turn, entry);
	}
	if (window->asked >= WINDOW || TAILQ_FIRST(&window->line) != turn)
		return false;
	window_leave(window, turn);
	return true;
}

void
window_leave(struct window *window, struct window_turn *turn)
{
	if (turn->since == 0)
		return;
	turn->since = 0;
	TAILQ_REMOVE(&window->line, turn, entry);
	call_next(window);
}

void
window_take(struct window *window, uint32_t size)
{
	window->asked += size;
}

void
window_give_back(struct window *window, uint32_t size)
{
	window->asked -= size;
	call_next(window);
}
