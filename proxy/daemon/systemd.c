#include "proxy/daemon/systemd.h"

#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#ifdef HAVE_SYSTEMD
#include <systemd/sd-daemon.h>
#else
#define sd_notify(unset_environment, state) 0
#define sd_watchdog_enabled(unset_environment, microseconds) (*(microseconds) = 0)
#endif

#include "proxy/lib/clock.h"
#include "proxy/lib/fd_shortage.h"

/* With several pings in each timeout, a short stall does not get the daemon killed. */
#define PINGS_PER_TIMEOUT 4

void
systemd_open(struct systemd_notifier *notifier)
{
	*notifier = (struct systemd_notifier){ .spare_fd = -1 };
	if (getenv("NOTIFY_SOCKET") != NULL)
		notifier->spare_fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
}

void
systemd_close(struct systemd_notifier *notifier)
{
	if (notifier->spare_fd >= 0)
		close(notifier->spare_fd);
}

/*
 * sd_notify() opens a socket on each call. Without the spare, a shortage of descriptors would make
 * the watchdog kill us.
 */
static void
notify(const struct systemd_notifier *notifier, const char *state)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	const char *name = getenv("NOTIFY_SOCKET");

	if (!fd_shortage_check_errno(-sd_notify(0, state)) || notifier->spare_fd < 0 ||
	    name == NULL || strlen(name) >= sizeof(address.sun_path))
		return;
	memcpy(address.sun_path, name, strlen(name));
	if (name[0] == '@') /* the abstract namespace */
		address.sun_path[0] = '\0';
	sendto(notifier->spare_fd, state, strlen(state), MSG_DONTWAIT | MSG_NOSIGNAL,
	       (struct sockaddr *)&address,
	       (socklen_t)(offsetof(struct sockaddr_un, sun_path) + strlen(name)));
}

static void
update_status(struct systemd_notifier *notifier, const struct active_config *active)
{
	const struct config *config = active->config;
	char status[sizeof(notifier->status)];
	size_t served = 0, reachable = 0;

	for (size_t i = 0; i < config->export_count; i++) {
		if (config->exports[i].retired)
			continue;
		served++;
		reachable += active->exports[i].links.up_since != 0;
	}
	snprintf(status, sizeof(status),
		 "STATUS=Listening on port %u; exports with a link up: %zu of %zu", config->port,
		 reachable, served);
	if (strcmp(status, notifier->status) == 0)
		return;
	memcpy(notifier->status, status, sizeof(status));
	notify(notifier, status);
}

void
systemd_ready(struct systemd_notifier *notifier, const struct active_config *active)
{
	uint64_t timeout_us;

	if (notifier->phase != SYSTEMD_STARTING)
		return;
	notifier->phase = SYSTEMD_READY;
	if (sd_watchdog_enabled(0, &timeout_us) > 0 && timeout_us < INT64_MAX / MICROSECOND)
		notifier->watchdog_interval = (int64_t)timeout_us * MICROSECOND / PINGS_PER_TIMEOUT;
	update_status(notifier, active);
	notify(notifier, "READY=1");
}

void
systemd_tick(struct systemd_notifier *notifier, const struct active_config *active, bool alive,
	     int64_t now)
{
	if (notifier->phase != SYSTEMD_READY)
		return;
	update_status(notifier, active);
	if (alive && notifier->watchdog_interval > 0 && now >= notifier->next_watchdog_at) {
		notifier->next_watchdog_at = now + notifier->watchdog_interval;
		notify(notifier, "WATCHDOG=1");
	}
}

void
systemd_stopping(struct systemd_notifier *notifier)
{
	notifier->phase = SYSTEMD_STOPPING;
	notify(notifier, "STOPPING=1\nSTATUS=Saving the cache and finishing the calls in flight");
}
