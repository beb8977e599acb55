#include "proxy/daemon/supervisor.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#ifdef HAVE_SYSTEMD
#include <systemd/sd-daemon.h>
#endif

#include "proxy/base/clock.h"
#include "proxy/base/descriptors.h"

/* So that a short stall, just before a feeding is due, does not end the daemon. */
#define FEEDINGS_PER_TIMEOUT 4

void
supervisor_open(struct supervisor *supervisor)
{
	*supervisor = (struct supervisor){ .spare = -1 };
	if (getenv("NOTIFY_SOCKET") != NULL)
		supervisor->spare = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
}

void
supervisor_close(struct supervisor *supervisor)
{
	if (supervisor->spare >= 0)
		close(supervisor->spare);
}

#ifdef HAVE_SYSTEMD
/* In the socket's name, a leading @ stands for the NUL of the abstract namespace. */
static void
notify_by_spare(const struct supervisor *supervisor, const char *state)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	const char *name = getenv("NOTIFY_SOCKET");

	if (supervisor->spare < 0 || name == NULL || strlen(name) >= sizeof(address.sun_path))
		return;
	memcpy(address.sun_path, name, strlen(name));
	if (name[0] == '@')
		address.sun_path[0] = '\0';
	sendto(supervisor->spare, state, strlen(state), MSG_DONTWAIT | MSG_NOSIGNAL,
	       (struct sockaddr *)&address,
	       (socklen_t)(offsetof(struct sockaddr_un, sun_path) + strlen(name)));
}
#endif

/* sd_notify() opens a socket each time, so without descriptors the watchdog would kill us. */
static void
notify(const struct supervisor *supervisor, const char *state)
{
#ifdef HAVE_SYSTEMD
	if (descriptors_note_error(-sd_notify(0, state)))
		notify_by_spare(supervisor, state);
#else
	(void)supervisor, (void)state;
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
	notify(supervisor, status);
}

void
supervisor_ready(struct supervisor *supervisor, const struct service *service)
{
	if (supervisor->phase != SUPERVISOR_STARTING)
		return;
	supervisor->phase = SUPERVISOR_READY;
	supervisor->feed_every = watchdog_timeout() / FEEDINGS_PER_TIMEOUT;
	update_status(supervisor, service);
	notify(supervisor, "READY=1");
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
		notify(supervisor, "WATCHDOG=1");
	}
}

void
supervisor_stopping(struct supervisor *supervisor)
{
	supervisor->phase = SUPERVISOR_STOPPING;
	notify(supervisor, "STOPPING=1\nSTATUS=Saving the cache and finishing the calls in flight");
}
