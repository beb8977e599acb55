#include "proxy/lib/shm_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "proxy/lib/escape.h"
#include "proxy/lib/log.h"
#include "proxy/lib/memory.h"

/* Allocate the blocks now, because a store into a hole on a full file system raises SIGBUS. */
static void *
map_file(int fd, size_t size)
{
	struct stat file;

	if (fstat(fd, &file) != 0)
		return MAP_FAILED;
	if (file.st_uid != geteuid() || file.st_nlink != 1 || !S_ISREG(file.st_mode)) {
		errno = EPERM;
		return MAP_FAILED;
	}
	errno = posix_fallocate(fd, 0, (off_t)size);
	return errno == 0 ? mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0)
			  : MAP_FAILED;
}

void *
shm_file_map(const char *path, size_t size)
{
	int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
	void *memory = fd >= 0 ? map_file(fd, size) : MAP_FAILED;

	if (memory == MAP_FAILED) {
		log_warning("cannot use %s: %s; in-flight writes will not be recorded for the next "
			    "run, so restarting during writes is not safe",
			    ESCAPED(path), ERROR_TEXT(errno));
		memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1,
			      0);
	}
	if (fd >= 0)
		close(fd);
	return must(memory != MAP_FAILED ? memory : NULL);
}

void
shm_file_unmap(void *memory, size_t size)
{
	munmap(memory, size);
}

uint64_t
shm_file_boot_id(void)
{
	char id[64] = "";
	FILE *file = fopen("/proc/sys/kernel/random/boot_id", "re");

	if (file != NULL) {
		if (fgets(id, sizeof(id), file) == NULL)
			id[0] = '\0';
		fclose(file);
	}
	return XXH3_64bits(id, strlen(id));
}
