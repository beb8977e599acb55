/* Over which link an export's locks are taken, and the upkeep of those connections. Main thread. */
#ifndef PROXY_LOCKS_POSTS_H
#define PROXY_LOCKS_POSTS_H

#include "proxy/locks/desk.h"

/* Makes it if need be. It lasts until a tick finds it unused. */
struct post *posts_get(struct desk *desk, uint32_t export, const struct endpoints *endpoints);

/* Where a new holding belongs, or NULL while there is no such link. */
struct post *posts_choose(struct desk *desk, uint32_t id);

/* Whether it is the one that posts_choose() gives. */
bool post_takes_new(const struct post *post);

/* Unless it is connected or connecting. */
void post_connect(struct post *post, int64_t now);

bool post_is_on(const struct post *post, const struct monitored_link *watch);

/* Whether the export's lock manager has answered in this run. */
bool post_is_proven(const struct post *post);

/* Has every lock there made sure of. */
void post_check_all(struct post *post);

/* With `eager`, it connects before a lock is asked for, so that trouble shows early. */
void posts_tick(struct desk *desk, bool eager, int64_t now);

/* First the one, then desk_clear(), then the other. */
void posts_hang_up(struct desk *desk);
void posts_clear(struct desk *desk);

#endif
