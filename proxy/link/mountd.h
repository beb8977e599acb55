/*
 * A client for the NAS's mountd on one link, with one call in flight at a time. Unless the port is
 * configured, it asks rpcbind each time it connects, because mountd may have restarted on another
 * port. A client belongs to the thread of its event loop.
 */
#ifndef PROXY_LINK_MOUNTD_H
#define PROXY_LINK_MOUNTD_H

#include "proxy/link/link.h"
#include "proxy/link/nas_conn.h"

struct mountd;

/*
 * If mountd did not answer, `reply` is NULL and `reason` says why. Otherwise the callback may move
 * the contents out of `reply`. The callback may start the next call, or call mountd_close().
 */
typedef void mountd_callback(void *context, struct reply *reply, const char *reason);

struct mountd_options {
	int64_t port;          /* the export's mount_port, or CONFIG_AUTO */
	int64_t timeout;       /* for connecting, for TCP's acknowledgement and for rpcbind */
	int64_t reply_timeout; /* for mountd's reply, once TCP has delivered the call */
};

struct mountd *mountd_open(struct event_base *base, struct link *link,
			   struct mountd_options options, mountd_callback *done, void *context);

/* Closes the connection and frees the client. The callback is not called again. */
void mountd_close(struct mountd *mountd);

/* These call back only from the event loop. `path` has at most MNTPATHLEN bytes. */
void mountd_mount(struct mountd *mountd, const char *path);
void mountd_list_exports(struct mountd *mountd);

/* An RPC authentication error, or an export without sec=sys, gives MNT3ERR_ACCES. */
mountstat3 mountd_status(const struct reply *reply);

/* Returns the handle in a MNT reply whose mountd_status() is MNT3_OK. */
struct handle mountd_handle(const struct reply *reply);

bool mountd_allows_auth_sys(const mountres3_ok *mount);

#endif
