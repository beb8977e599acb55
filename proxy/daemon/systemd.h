/*
 * Reports the daemon's state to systemd, and pings its watchdog; see sd_notify(3). These functions
 * do nothing unless the daemon was built with libsystemd and started by a service manager. Only the
 * main thread may call them.
 */
#ifndef PROXY_DAEMON_SYSTEMD_H
#define PROXY_DAEMON_SYSTEMD_H

#include "proxy/export/export.h"

struct systemd_notifier {
	enum {
		SYSTEMD_STARTING,
		SYSTEMD_READY,
		SYSTEMD_STOPPING
	} phase;
	int64_t watchdog_interval; /* 0 if there is no watchdog */
	int64_t next_watchdog_at;
	char status[128]; /* the STATUS= line that was sent last */
	int spare_fd;     /* a socket for when sd_notify() cannot open one, or -1 */
};

void systemd_open(struct systemd_notifier *notifier);
void systemd_close(struct systemd_notifier *notifier);

/* Reports that clients can mount now, whether or not a link is up. */
void systemd_ready(struct systemd_notifier *notifier, const struct active_config *active);

/* Call this several times a second. The watchdog is pinged only if `alive` is set. */
void systemd_tick(struct systemd_notifier *notifier, const struct active_config *active, bool alive,
		  int64_t now);

void systemd_stopping(struct systemd_notifier *notifier);

#endif
