#include "proxy/disks/files.h"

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

#include "proxy/base/descriptors.h"
#include "proxy/base/memory.h"
#include "proxy/state/file.h"

/* The folder that the conf file names may be shared with others, so ours lies inside it. */
#define FOLDER "blocks"
#define FORMAT_FILE "format"
#define FORMAT_PREFIX "NFS+ block cache, format "
#define FORMAT FORMAT_PREFIX "1\n"
#define PROBE_FILE "probe"

/* A disk has at least so many segments, so that freeing one frees little. */
#define MIN_SEGMENTS 64
#define MIN_SEGMENT_SIZE 32768U

#define OPEN_FLAGS (O_CLOEXEC | O_NOFOLLOW | O_NOATIME)

static int
open_data(const struct disk *disk, const char *name, int flags)
{
	return openat(disk->folder, name, flags | OPEN_FLAGS | (disk->direct ? O_DIRECT : 0), 0600);
}

int
files_open_data(const struct disk *disk, uint32_t number, int flags)
{
	char name[SEGMENT_NAME_SIZE];

	return open_data(disk, segment_name(name, number, "data"), flags);
}

int
files_open_index(const struct disk *disk, uint32_t number, int flags)
{
	char name[SEGMENT_NAME_SIZE];

	return openat(disk->folder, segment_name(name, number, "index"), flags | OPEN_FLAGS, 0600);
}

int
files_read_data(const struct disk *disk, int fd, char *to, size_t *size, uint64_t offset)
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
files_write(int fd, const char *from, size_t size, uint64_t offset)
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
files_write_data(const struct disk *disk, int fd, const char *from, size_t size, uint64_t offset)
{
	int error = files_write(fd, from, size, offset);

	if (error != 0 || disk->direct)
		return error;
	if (fdatasync(fd) != 0)
		return errno;
	posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
	return 0;
}

ssize_t
files_read_index(const struct disk *disk, uint32_t number, char *to, bool once)
{
	int fd = files_open_index(disk, number, O_RDONLY), error;
	ssize_t size;

	if (fd < 0)
		return errno == ENOENT ? 0 : -1;
	size = pread(fd, to, SEGMENT_MAX_ENTRIES * SEGMENT_ENTRY_SIZE, 0);
	error = errno;
	if (once)
		posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
	close(fd);
	errno = error;
	return size < 0 ? -1 : size / SEGMENT_ENTRY_SIZE;
}

static bool
is_still_open(const struct disk *disk, const char *path)
{
	struct stat named, held;

	return disk->folder >= 0 && lstat(path, &named) == 0 && fstat(disk->folder, &held) == 0 &&
	       named.st_dev == held.st_dev && named.st_ino == held.st_ino;
}

static bool
make_ours(struct disk *disk, int fd)
{
	struct stat folder;

	if (flock(fd, LOCK_EX | LOCK_NB) != 0) {
		if (errno != EWOULDBLOCK)
			return disk_fail(disk, "lock its folder", errno);
		disk->taken = true;
		disk_set_state(
			disk, DISK_FAILED,
			"another nfsplusd has it, or dirs names it twice; give each its own");
		return false;
	}
	if (fstat(fd, &folder) != 0)
		return disk_fail(disk, "look at its folder", errno);
	if (folder.st_uid != geteuid()) {
		disk_set_state(disk, DISK_FAILED,
			       "its folder " FOLDER " belongs to another user; remove that");
		return false;
	}
	return (folder.st_mode & 077) == 0 || fchmod(fd, 0700) == 0 ||
	       disk_fail(disk, "close its folder to others", errno);
}

/* A later release's folder is left as it is. A damaged mark is no reason to give the data up. */
static bool
check_format(struct disk *disk, int folder)
{
	char text[sizeof(FORMAT) + 16] = "";
	int fd = openat(folder, FORMAT_FILE, O_RDONLY | OPEN_FLAGS);

	if (fd < 0 && fd_shortage_check_errno(errno))
		return disk_fail(disk, "read its format", errno);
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
	if (!fs_replace_file(folder, FORMAT_FILE, FORMAT, strlen(FORMAT)))
		return disk_fail(disk, "write to its folder", errno);
	return true;
}

/* By an open, as overlayfs takes the flag from fcntl() even where the layer below it will not. */
static bool
takes_direct_io(int folder)
{
	int fd = openat(folder, FORMAT_FILE, O_RDONLY | O_DIRECT | OPEN_FLAGS);

	if (fd >= 0)
		close(fd);
	return fd >= 0;
}

bool
folder_open(struct disk *disk, bool *is_new)
{
	char path[PATH_MAX];
	int fd;

	snprintf(path, sizeof(path), "%s/" FOLDER, disk->path);
	*is_new = false;
	if (is_still_open(disk, path))
		return true;
	if (!fs_make_dir(disk->path, 0700) || !fs_make_dir(path, 0700))
		return disk_fail(disk, "make its folder", errno);
	if ((fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC | O_NOFOLLOW)) < 0)
		return disk_fail(disk, "open its folder", errno);
	*is_new = make_ours(disk, fd) && check_format(disk, fd);
	if (*is_new)
		disk->direct = takes_direct_io(fd);
	if (*is_new && disk->folder < 0) {
		disk->folder = fd;
		return true;
	}
	/* Readers may be using the number. */
	if (*is_new)
		dup3(fd, disk->folder, O_CLOEXEC);
	close(fd);
	return *is_new;
}

bool
folder_probe(struct disk *disk)
{
	_Alignas(SEGMENT_PAGE) char page[SEGMENT_PAGE] = "";
	int fd = open_data(disk, PROBE_FILE, O_RDWR | O_CREAT | O_TRUNC), error;
	size_t size = sizeof(page);

	if (fd < 0)
		return disk_fail(disk, "write to it", errno);
	if ((error = files_write_data(disk, fd, page, size, 0)) != 0)
		disk_fail(disk, "write to it", error);
	else if ((error = files_read_data(disk, fd, page, &size, 0)) != 0)
		disk_fail(disk, "read from it", error);
	close(fd);
	unlinkat(disk->folder, PROBE_FILE, 0);
	return error == 0;
}

bool
folder_measure(struct disk *disk)
{
	const struct disks *all = disk->all;
	struct statvfs space;
	uint64_t total, most;

	if (fstatvfs(disk->folder, &space) != 0)
		return disk_fail(disk, "measure its free space", errno);
	total = (uint64_t)space.f_blocks * space.f_frsize;
	disk->spare = (int64_t)(space.f_bavail * space.f_frsize) - (int64_t)all->min_free_bytes -
		      (int64_t)(all->min_free_share * (double)total);
	most = MIN(all->limit / all->count, (uint64_t)MAX(disk->spare + (int64_t)disk->bytes, 0));
	disk->segment_size =
		(uint32_t)MIN(MAX(most / MIN_SEGMENTS, MIN_SEGMENT_SIZE), SEGMENT_MAX_SIZE);
	disk->reserve = segment_footprint(disk->segment_size, SEGMENT_PAGE);
	return true;
}

static int
compare_numbers(const void *a, const void *b)
{
	return (*(const uint32_t *)a < *(const uint32_t *)b) -
	       (*(const uint32_t *)a > *(const uint32_t *)b);
}

bool
folder_list(struct disk *disk, uint32_t **numbers, size_t *count)
{
	int fd = openat(disk->folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	size_t found = 0, room = 64;
	const struct dirent *entry;
	uint32_t number, *all;
	DIR *folder;

	if (fd < 0)
		return disk_fail(disk, "list its folder", errno);
	folder = must(fdopendir(fd));
	all = must(malloc(room * sizeof(*all)));
	while ((entry = readdir(folder)) != NULL) {
		disk_beat(disk);
		if (!segment_parse_name(entry->d_name, "data", &number) &&
		    !segment_parse_name(entry->d_name, "index", &number))
			continue;
		if (found == room)
			all = must(reallocarray(all, room *= 2, sizeof(*all)));
		all[found++] = number;
	}
	closedir(folder);
	qsort(all, found, sizeof(*all), compare_numbers);
	*count = 0;
	for (size_t i = 0; i < found; i++)
		if (i == 0 || all[i] != all[*count - 1])
			all[(*count)++] = all[i];
	*numbers = all;
	return true;
}
