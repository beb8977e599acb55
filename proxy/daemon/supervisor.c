#include "proxy/daemon/supervisor.h"

#include <stdio.h>
#include <string.h>

#ifdef HAVE_SYSTEMD
#include <systemd/sd-daemon.h>
#endif

#include "proxy/base/clock.h"

/* So that a short stall, just before a feeding is due, does not end the daemon. */
#define FEEDINGS_PER_TIMEOUT 4

static void
notify(const char *state)
{
#ifdef HAVE_SYSTEMD
	sd_notify(0, state);
#else
	(void)state;
#endif
}

/* 0 if there is no watchdog. */
static int64_t
watchdog_timeout(void)
{
#ifdef HAVE_SYSTEMD
	uint64_t microseconds;

	if (sd_watchdog_enabled(0, &microseconds) > 0 && microseconds < INT64_MAX / 1000)
		return (int64_t)microseconds * 1000;
#endif
	return 0;
}

static void
update_status(struct supervisor *supervisor, const struct service *service)
{
	const struct config *config = service->config;
	char status[sizeof(supervisor->status)];
	size_t served = 0, reachable = 0;

	for (size_t i = 0; i < config->export_count; i++) {
		if (config->exports[i].retired)
			continue;
		served++;
		reachable += service->exports[i].links.up_since != 0;
	}
	snprintf(status, sizeof(status),
		 "STATUS=Listening on port %u; exports with a link up: %zu of %zu", config->port,
		 reachable, served);
	if (strcmp(status, supervisor->status) == 0)
		return;
	memcpy(supervisor->status, status, sizeof(status));
	notify(status);
}

void
supervisor_ready(struct supervisor *supervisor, const struct service *service)
{
	if (supervisor->phase != SUPERVISOR_STARTING)
		return;
	supervisor->phase = SUPERVISOR_READY;
	supervisor->feed_every = watchdog_timeout() / FEEDINGS_PER_TIMEOUT;
	update_status(supervisor, service);
	notify("READY=1");
}

void
supervisor_tick(struct supervisor *supervisor, const struct service *service, bool alive,
		int64_t now)
{
	if (supervisor->phase != SUPERVISOR_READY)
		return;
	update_status(supervisor, service);
	if (alive && supervisor->feed_every > 0 && now >= supervisor->feed_at) {
		supervisor->feed_at = now + supervisor->feed_every;
		notify("WATCHDOG=1");
	}
}

void
supervisor_stopping(struct supervisor *supervisor)
{
	supervisor->phase = SUPERVISOR_STOPPING;
	notify("STOPPING=1\nSTATUS=Saving the cache and finishing the calls in flight");
}
