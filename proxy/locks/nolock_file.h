/*
 * The file that the drop-in for mount.nfs includes. Under `locks = local` it gives new mounts
 * nolock, so that they need no rpcbind, statd or lock manager. Like the journal it lies beside
 * the control socket, where writing it waits on no disk. Main thread.
 */
#ifndef PROXY_LOCKS_NOLOCK_FILE_H
#define PROXY_LOCKS_NOLOCK_FILE_H

/* Each takes the path of the control socket, which must be ours. A failure is logged. */
void nolock_file_write(const char *control);
void nolock_file_remove(const char *control);

#endif
