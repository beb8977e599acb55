/*
 * Maintains the file that the drop-in for mount.nfs includes. Under `locks = local` it gives new
 * mounts the nolock option, so that they need no rpcbind, statd or lock manager. Like the journal,
 * it lies beside the control socket, where a write does not wait for a disk. Main thread only.
 */
#ifndef PROXY_LOCKS_NOLOCK_FILE_H
#define PROXY_LOCKS_NOLOCK_FILE_H

/*
 * `control` is the path of the control socket, which this daemon must own. Both functions log a
 * failure.
 */
void nolock_file_write(const char *control);
void nolock_file_remove(const char *control);

#endif
