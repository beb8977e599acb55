#include "proxy/kv/kv_health.h"

#include <sys/param.h>

#include "proxy/lib/clock.h"

/*
 * A node may pass every probe and still fail under load, which costs a timeout each time. So a
 * failed node is held down, for twice as long if it fails again within FLAP_WINDOW of coming up.
 */
#define MIN_HOLD_DOWN (250 * MILLISECOND)
#define MAX_HOLD_DOWN (16 * SECOND)
#define FLAP_WINDOW (10 * SECOND)

void
kv_health_set(struct kv_health *health, enum kv_state state, const char *errmsg)
{
	health->state = state;
	errmsg_set(&health->errmsg, "%s", errmsg);
}

void
kv_health_hold_down(struct kv_health *health, int64_t now)
{
	if (health->hold_down == 0 || now - health->up_at > FLAP_WINDOW)
		health->hold_down = MIN_HOLD_DOWN;
	else
		health->hold_down = MIN(2 * health->hold_down, MAX_HOLD_DOWN);
	health->hold_down_until = now + health->hold_down;
}

bool
kv_health_recover(struct kv_health *health, int64_t now)
{
	if (now < health->hold_down_until)
		return false;
	kv_health_set(health, KV_UP, "");
	health->up_at = now;
	return true;
}

const char *
kv_state_name(enum kv_state state)
{
	static const char *const names[] = {
		[KV_UP] = "up",       [KV_CONNECTING] = "connecting", [KV_DOWN] = "down",
		[KV_SLOW] = "slow",   [KV_REFUSED] = "refused",       [KV_UNTRUSTED] = "untrusted",
		[KV_UNFIT] = "unfit",
	};

	return names[state];
}

json_t *
kv_health_warning(const struct kv_health *health, const char *engine, const char *node)
{
	bool has_word = health->state == KV_DOWN || health->state == KV_SLOW;

	return json_sprintf("%s at %s is %s: %s", engine, node,
			    has_word ? kv_state_name(health->state) : "out of use",
			    health->errmsg.text);
}
