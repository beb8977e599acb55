/*
 * Tells systemd how the daemon is, and feeds its watchdog; see sd_notify(3). Does nothing unless
 * built with libsystemd and started by a service manager. Main thread.
 */
#ifndef PROXY_DAEMON_SYSTEMD_H
#define PROXY_DAEMON_SYSTEMD_H

#include "proxy/front/front.h"

struct systemd_notifier {
	enum {
		SYSTEMD_STARTING,
		SYSTEMD_READY,
		SYSTEMD_STOPPING
	} phase;
	int64_t watchdog_interval; /* 0 without a watchdog */
	int64_t next_watchdog_at;
	char status[128]; /* as last sent */
	int spare_fd;     /* a socket for when sd_notify() cannot open one; or -1 */
};

void systemd_open(struct systemd_notifier *notifier);
void systemd_close(struct systemd_notifier *notifier);

/* Mounts may be made from now on, whether or not a link is up. */
void systemd_ready(struct systemd_notifier *notifier, const struct service *service);

/* To be called several times a second. Unless `alive`, the watchdog goes hungry. */
void systemd_tick(struct systemd_notifier *notifier, const struct service *service, bool alive,
		  int64_t now);

void systemd_stopping(struct systemd_notifier *notifier);

#endif
