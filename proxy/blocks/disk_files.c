#include "proxy/blocks/disk_files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "proxy/lib/fd_shortage.h"
#include "proxy/lib/fs.h"
#include "proxy/lib/memory.h"

/* Other programs may share the directory that `dirs` names, so the cache uses this one in it. */
#define SUBDIR "blocks"
#define FORMAT_FILE "format"
#define FORMAT_PREFIX "NFS+ block cache, format "
#define FORMAT FORMAT_PREFIX "1\n"
#define PROBE_FILE "probe"

/* Segments are sized so that a disk has at least this many, and freeing one loses little data. */
#define MIN_SEGMENTS 64
#define MIN_SEGMENT_SIZE 32768U

#define OPEN_FLAGS (O_CLOEXEC | O_NOFOLLOW | O_NOATIME)

static int
open_data(const struct disk *disk, const char *name, int flags)
{
	return openat(disk->dir_fd, name, flags | OPEN_FLAGS | (disk->direct ? O_DIRECT : 0), 0600);
}

int
disk_files_open_data(const struct disk *disk, uint32_t number, int flags)
{
	char name[SEGMENT_NAME_SIZE];

	return open_data(disk, segment_name(name, number, "data"), flags);
}

int
disk_files_open_index(const struct disk *disk, uint32_t number, int flags)
{
	char name[SEGMENT_NAME_SIZE];

	return openat(disk->dir_fd, segment_name(name, number, "index"), flags | OPEN_FLAGS, 0600);
}

int
disk_files_read_data(const struct disk *disk, int fd, char *to, size_t *size, uint64_t offset)
{
	ssize_t got = pread(fd, to, *size, (off_t)offset);

	if (got < 0)
		return errno;
	if (!disk->direct)
		posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
	*size = (size_t)got;
	return 0;
}

int
disk_files_write(int fd, const char *from, size_t size, uint64_t offset)
{
	for (size_t done = 0; done < size;) {
		ssize_t wrote = pwrite(fd, from + done, size - done, (off_t)(offset + done));

		if (wrote <= 0)
			return wrote < 0 ? errno : EIO;
		done += (size_t)wrote;
	}
	return 0;
}

int
disk_files_write_data(const struct disk *disk, int fd, const char *from, size_t size,
		      uint64_t offset)
{
	int error = disk_files_write(fd, from, size, offset);

	if (error != 0 || disk->direct)
		return error;
	if (fdatasync(fd) != 0)
		return errno;
	posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
	return 0;
}

ssize_t
disk_files_read_index(const struct disk *disk, uint32_t number, bool drop_cache)
{
	int fd = disk_files_open_index(disk, number, O_RDONLY), error;
	ssize_t size;

	if (fd < 0)
		return errno == ENOENT ? 0 : -1;
	size = pread(fd, disk->index_buffer, SEGMENT_MAX_INDEX_SIZE, 0);
	error = errno;
	if (drop_cache)
		posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
	close(fd);
	errno = error;
	return size < 0 ? -1 : size / SEGMENT_ENTRY_SIZE;
}

static bool
is_still_open(const struct disk *disk, const char *path)
{
	struct stat by_path, by_fd;

	return disk->dir_fd >= 0 && lstat(path, &by_path) == 0 &&
	       fstat(disk->dir_fd, &by_fd) == 0 && by_path.st_dev == by_fd.st_dev &&
	       by_path.st_ino == by_fd.st_ino;
}

/* Locks the directory against other daemons, and makes sure that no other user can read it. */
static bool
lock_dir(struct disk *disk, int fd)
{
	struct stat dir;

	if (flock(fd, LOCK_EX | LOCK_NB) != 0) {
		if (errno != EWOULDBLOCK)
			return disk_fail(disk, "lock its directory", errno);
		disk->locked_elsewhere = true;
		disk_set_state(disk, DISK_FAILED,
			       "its directory is locked by another nfsplusd, or is in dirs twice; "
			       "give each daemon its own");
		return false;
	}
	if (fstat(fd, &dir) != 0)
		return disk_fail(disk, "stat its directory", errno);
	if (dir.st_uid != geteuid()) {
		disk_set_state(disk, DISK_FAILED,
			       "its directory " SUBDIR " belongs to another user; remove it");
		return false;
	}
	return (dir.st_mode & 077) == 0 || fchmod(fd, 0700) == 0 ||
	       disk_fail(disk, "chmod its directory to 0700", errno);
}

/*
 * Refuses a directory that a later release wrote, and leaves it as it is. A missing or damaged
 * format file is rewritten, because the data has checksums of its own.
 */
static bool
check_format(struct disk *disk, int dir)
{
	char text[sizeof(FORMAT) + 16] = "";
	int fd = openat(dir, FORMAT_FILE, O_RDONLY | OPEN_FLAGS);

	if (fd < 0 && fd_shortage_check_errno(errno))
		return disk_fail(disk, "read its format file", errno);
	if (fd >= 0) {
		if (read(fd, text, sizeof(text) - 1) < 0)
			text[0] = '\0';
		close(fd);
	}
	if (strcmp(text, FORMAT) == 0)
		return true;
	if (strncmp(text, FORMAT_PREFIX, strlen(FORMAT_PREFIX)) == 0 &&
	    strtol(text + strlen(FORMAT_PREFIX), NULL, 10) > 1) {
		disk_set_state(disk, DISK_FAILED,
			       "it has the format of a later release; upgrade, or empty it");
		return false;
	}
	if (!fs_replace_file(dir, FORMAT_FILE, FORMAT, strlen(FORMAT)))
		return disk_fail(disk, "write its format file", errno);
	return true;
}

/*
 * This tests with open(), because overlayfs accepts O_DIRECT from fcntl() even if the layer below
 * it does not. It also reads, because a disk with large sectors, or a file system that aligns to
 * the pages of a kernel with large ones, refuses transfers of SEGMENT_PAGE.
 */
static bool
supports_direct_io(int dir)
{
	_Alignas(SEGMENT_PAGE) char page[SEGMENT_PAGE];
	int fd = openat(dir, FORMAT_FILE, O_RDONLY | O_DIRECT | OPEN_FLAGS);
	bool supported = fd >= 0 && (read(fd, page, sizeof(page)) >= 0 || errno != EINVAL);

	if (fd >= 0)
		close(fd);
	return supported;
}

bool
disk_files_open_dir(struct disk *disk, bool *is_new)
{
	char path[PATH_MAX];
	int fd;

	snprintf(path, sizeof(path), "%s/" SUBDIR, disk->path);
	*is_new = false;
	if (is_still_open(disk, path))
		return true;
	if (!fs_make_dir(disk->path, 0700) || !fs_make_dir(path, 0700))
		return disk_fail(disk, "create its directory", errno);
	if ((fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC | O_NOFOLLOW)) < 0)
		return disk_fail(disk, "open its directory", errno);
	*is_new = lock_dir(disk, fd) && check_format(disk, fd);
	if (*is_new)
		disk->direct = supports_direct_io(fd);
	if (*is_new && disk->dir_fd < 0) {
		disk->dir_fd = fd;
		return true;
	}
	/* Reader threads may be using dir_fd, so the new directory takes over its number. */
	if (*is_new)
		dup3(fd, disk->dir_fd, O_CLOEXEC);
	close(fd);
	return *is_new;
}

bool
disk_files_probe(struct disk *disk)
{
	_Alignas(SEGMENT_PAGE) char page[SEGMENT_PAGE] = "";
	int fd = open_data(disk, PROBE_FILE, O_RDWR | O_CREAT | O_TRUNC), error;
	size_t size = sizeof(page);

	if (fd < 0)
		return disk_fail(disk, "write to it", errno);
	if ((error = disk_files_write_data(disk, fd, page, size, 0)) != 0)
		disk_fail(disk, "write to it", error);
	else if ((error = disk_files_read_data(disk, fd, page, &size, 0)) != 0)
		disk_fail(disk, "read from it", error);
	close(fd);
	unlinkat(disk->dir_fd, PROBE_FILE, 0);
	return error == 0;
}

bool
disk_files_measure(struct disk *disk)
{
	const struct disks *all = disk->all;
	struct statvfs space;
	uint64_t total, usable;

	if (fstatvfs(disk->dir_fd, &space) != 0)
		return disk_fail(disk, "measure its free space", errno);
	total = (uint64_t)space.f_blocks * space.f_frsize;
	disk->free_space = (int64_t)(space.f_bavail * space.f_frsize) -
			   (int64_t)all->min_free_bytes -
			   (int64_t)(all->min_free_share * (double)total);
	usable = MIN(all->limit / all->count,
		     (uint64_t)MAX(disk->free_space + (int64_t)disk->bytes, 0));
	disk->segment_size =
		(uint32_t)MIN(MAX(usable / MIN_SEGMENTS, MIN_SEGMENT_SIZE), SEGMENT_MAX_SIZE);
	disk->reserve = segment_disk_usage(disk->segment_size, SEGMENT_PAGE);
	return true;
}

static int
compare_descending(const void *a, const void *b)
{
	return (*(const uint32_t *)a < *(const uint32_t *)b) -
	       (*(const uint32_t *)a > *(const uint32_t *)b);
}

bool
disk_files_list(struct disk *disk, uint32_t **numbers, size_t *count)
{
	int fd = openat(disk->dir_fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	size_t found = 0, capacity = 64;
	const struct dirent *entry;
	uint32_t number, *all;
	DIR *dir;

	if (fd < 0)
		return disk_fail(disk, "list its directory", errno);
	dir = must(fdopendir(fd));
	all = must(malloc(capacity * sizeof(*all)));
	while ((entry = readdir(dir)) != NULL) {
		disk_heartbeat(disk);
		if (!segment_parse_name(entry->d_name, "data", &number) &&
		    !segment_parse_name(entry->d_name, "index", &number))
			continue;
		if (found == capacity)
			all = must(reallocarray(all, capacity *= 2, sizeof(*all)));
		all[found++] = number;
	}
	closedir(dir);
	qsort(all, found, sizeof(*all), compare_descending);
	*count = 0;
	for (size_t i = 0; i < found; i++)
		if (i == 0 || all[i] != all[*count - 1])
			all[(*count)++] = all[i];
	*numbers = all;
	return true;
}
