/*
 * Preloaded into the scenarios' NFS-Ganesha, so that it answers every call on a stale handle.
 *
 * While ext4 creates a file, Linux fails an older handle of that inode number with ENOMEM, not
 * ESTALE. Ganesha takes that for a shortage and drops the call. The daemon sends it again after a
 * minute, which is longer than a test waits. So here the handle is tried until the file is made.
 */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define TRIES 10000
#define PAUSE_MICROSECONDS 500

int
open_by_handle_at(int mountdirfd, struct file_handle *handle, int flags)
{
	for (int tries = 1;; tries++) {
		int fd = (int)syscall(SYS_open_by_handle_at, mountdirfd, handle, flags);

		if (fd >= 0 || errno != ENOMEM || tries == TRIES)
			return fd;
		usleep(PAUSE_MICROSECONDS);
	}
}

/* Ganesha loads its back end with RTLD_DEEPBIND, which would bind it to libc's own function. */
void *
dlopen(const char *file, int mode)
{
	void *(*next)(const char *, int);

	*(void **)&next = dlsym(RTLD_NEXT, "dlopen");
	return next(file, mode & ~RTLD_DEEPBIND);
}
