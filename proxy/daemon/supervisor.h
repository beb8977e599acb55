/*
 * Tells systemd how the daemon is, and feeds its watchdog; see sd_notify(3). Does nothing unless
 * built with libsystemd and started by a service manager. Main thread.
 */
#ifndef PROXY_DAEMON_SUPERVISOR_H
#define PROXY_DAEMON_SUPERVISOR_H

#include "proxy/front/front.h"

struct supervisor {
	enum {
		SUPERVISOR_STARTING,
		SUPERVISOR_READY,
		SUPERVISOR_STOPPING
	} phase;
	int64_t feed_every; /* 0 without a watchdog */
	int64_t feed_at;
	char status[128]; /* as last sent */
	int spare;        /* a socket for when sd_notify() cannot open one; or -1 */
};

void supervisor_open(struct supervisor *supervisor);
void supervisor_close(struct supervisor *supervisor);

/* Mounts may be made from now on, whether or not a link is up. */
void supervisor_ready(struct supervisor *supervisor, const struct service *service);

/* To be called several times a second. Unless `alive`, the watchdog goes hungry. */
void supervisor_tick(struct supervisor *supervisor, const struct service *service, bool alive,
		     int64_t now);

void supervisor_stopping(struct supervisor *supervisor);

#endif
