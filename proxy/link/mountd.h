/*
 * A connection to the NAS's mountd on one link, for one call at a time. It asks rpcbind for the
 * port each time that it connects, as mountd may have restarted. It stays on its event loop's
 * thread.
 */
#ifndef PROXY_LINK_MOUNTD_H
#define PROXY_LINK_MOUNTD_H

#include "proxy/link/link.h"
#include "proxy/link/nas_conn.h"

struct mountd;

/*
 * `reply` is NULL if mountd has given no answer, and then `failure` says why. Else the callee may
 * move it. The callee may make the next call or close the connection.
 */
typedef void mountd_callback(void *context, struct reply *reply, const char *reason);

struct mountd_options {
	int64_t port;          /* the export's mount_port */
	int64_t timeout;       /* for TCP and rpcbind */
	int64_t reply_timeout; /* for a mountd that has taken a call */
};

struct mountd *mountd_open(struct event_base *base, struct link *link,
			   struct mountd_options options, mountd_callback *done, void *context);

/* The callback is not called any more. */
void mountd_close(struct mountd *mountd);

/* These never call back before they return. A path has at most MNTPATHLEN bytes. */
void mountd_mount(struct mountd *mountd, const char *path);
void mountd_list_exports(struct mountd *mountd);

/* The status of a reply to MNT. A denied call and an export without sec=sys give MNT3ERR_ACCES. */
mountstat3 mountd_status(const struct reply *reply);

/* For a reply whose status is MNT3_OK. */
struct handle mountd_handle(const struct reply *reply);

bool mountd_allows_auth_sys(const mountres3_ok *mount);

#endif
