#include "proxy/state/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

static bool
make_one(const char *path, mode_t mode)
{
	if (mkdir(path, mode) != 0)
		return errno == EEXIST;
	return chmod(path, mode) == 0; /* whatever the umask */
}

bool
make_folder(const char *path, mode_t mode)
{
	char parent[PATH_MAX];

	if (snprintf(parent, sizeof(parent), "%s", path) >= (int)sizeof(parent)) {
		errno = ENAMETOOLONG;
		return false;
	}
	for (char *slash = strchr(parent, '/'); slash != NULL; slash = strchr(slash + 1, '/')) {
		*slash = '\0';
		if (slash != parent && !make_one(parent, 0755))
			return false;
		*slash = '/';
	}
	return make_one(path, mode);
}

static void
close_keeping_errno(int fd)
{
	int error = errno;

	close(fd);
	errno = error;
}

int
lock_folder(const char *path)
{
	int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) != 0) {
		close_keeping_errno(fd);
		return -1;
	}
	return fd;
}

static bool
write_all(int fd, const char *data, size_t size)
{
	while (size > 0) {
		ssize_t written = write(fd, data, size);

		if (written < 0 && errno != EINTR)
			return false;
		if (written > 0) {
			data += written;
			size -= (size_t)written;
		}
	}
	return true;
}

bool
replace_file(int folder, const char *name, const void *data, size_t size)
{
	char draft[NAME_MAX + 1];
	bool written;
	int fd;

	snprintf(draft, sizeof(draft), ".%s.new", name);
	fd = openat(folder, draft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOFOLLOW, 0600);
	if (fd < 0)
		return false;
	written = write_all(fd, data, size) && fsync(fd) == 0;
	close_keeping_errno(fd);
	return written && renameat(folder, draft, folder, name) == 0 && fsync(folder) == 0;
}
