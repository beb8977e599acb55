/*
 * Bounds the data that one worker has asked of the engine and not yet got. Without it, hosts that
 * read ahead together would miss their deadlines in a queue of their own making, and turn to the
 * NAS. Its worker's thread.
 */
#ifndef PROXY_CLUSTER_WINDOW_H
#define PROXY_CLUSTER_WINDOW_H

#include <event2/event.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>

struct window_turn {
	TAILQ_ENTRY(window_turn) entry;
	struct event *alarm; /* made active when the turn has come */
	int64_t since;       /* 0 while it does not wait */
};

struct window {
	TAILQ_HEAD(, window_turn) line;
	uint64_t asked;
};

void window_init(struct window *window);

/* Returns whether the turn has come. If not, it waits in line. */
bool window_admits(struct window *window, struct window_turn *turn, int64_t now);

/* Takes it out of the line, if it is there. */
void window_leave(struct window *window, struct window_turn *turn);

void window_take(struct window *window, uint32_t size);
void window_give_back(struct window *window, uint32_t size);

#endif
