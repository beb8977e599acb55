#include "proxy/lib/fs.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

static bool
make_one_dir(const char *path, mode_t mode)
{
	if (mkdir(path, mode) != 0)
		return errno == EEXIST;
	return chmod(path, mode) == 0; /* override the umask */
}

bool
fs_make_dir(const char *path, mode_t mode)
{
	char parent[PATH_MAX];

	if (snprintf(parent, sizeof(parent), "%s", path) >= (int)sizeof(parent)) {
		errno = ENAMETOOLONG;
		return false;
	}
	for (char *slash = strchr(parent, '/'); slash != NULL; slash = strchr(slash + 1, '/')) {
		*slash = '\0';
		if (slash != parent && !make_one_dir(parent, 0755))
			return false;
		*slash = '/';
	}
	return make_one_dir(path, mode);
}

static void
close_keeping_errno(int fd)
{
	int error = errno;

	close(fd);
	errno = error;
}

int
fs_lock_dir(const char *path)
{
	int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) != 0) {
		close_keeping_errno(fd);
		return -1;
	}
	return fd;
}

static bool
write_temp_file(int fd, bool (*write)(FILE *, void *), void *context)
{
	FILE *file = fdopen(fd, "w");
	bool written;
	int error;

	if (file == NULL) {
		close_keeping_errno(fd);
		return false;
	}
	written = write(file, context) && fflush(file) == 0 && fsync(fd) == 0;
	error = errno;
	fclose(file);
	errno = error;
	return written;
}

bool
fs_replace_file_with(int dir_fd, const char *name, bool (*write)(FILE *, void *), void *context)
{
	char temp_name[NAME_MAX + 1];
	int fd, error;

	snprintf(temp_name, sizeof(temp_name), ".%s.new", name);
	fd = openat(dir_fd, temp_name, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOFOLLOW, 0600);
	if (fd < 0)
		return false;
	if (write_temp_file(fd, write, context) && renameat(dir_fd, temp_name, dir_fd, name) == 0)
		return fsync(dir_fd) == 0;
	error = errno;
	unlinkat(dir_fd, temp_name, 0);
	errno = error;
	return false;
}

static bool
write_bytes(FILE *file, void *context)
{
	const struct iovec *bytes = context;

	return fwrite(bytes->iov_base, 1, bytes->iov_len, file) == bytes->iov_len;
}

bool
fs_replace_file(int dir_fd, const char *name, const void *data, size_t size)
{
	return fs_replace_file_with(dir_fd, name, write_bytes,
				    &(struct iovec){ (void *)data, size });
}
