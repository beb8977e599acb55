/*
 * Prepares a command such as `warm` for a path that lies in a nested export of the NAS. LOOKUPs
 * from our root may not cross into that export, or may give other handles than a mount gets. So its
 * handle is fetched from mountd and added to the export's mounted paths, where the command finds
 * it.
 *
 * Only the worker's thread may call this.
 */
#ifndef PROXY_FRONT_NESTED_EXPORT_H
#define PROXY_FRONT_NESTED_EXPORT_H

#include "proxy/front/mount_task.h"

/*
 * Returns a task for mount_task_start(). Its result has no handle. The status is MNT3_OK too if the
 * path lies in no nested export, if that export is mounted already, or if mountd is unreachable.
 */
struct mount_task *nested_export_task_new(void);

#endif
