/*
 * Writes and removes the files that the drop-in for mount.nfs includes. Under `locks = local` they
 * give new mounts nolock, so that those need no rpcbind, statd or lock manager. Like the journal,
 * they lie beside the control socket, where a write does not wait for a disk. Main thread only.
 */
#ifndef PROXY_LOCKS_NOLOCK_FILES_H
#define PROXY_LOCKS_NOLOCK_FILES_H

/* `control` is the path of the control socket, which this daemon must own. A failure is logged. */
void nolock_files_write(const char *control, unsigned port);
void nolock_files_remove(const char *control);

#endif
