#include "proxy/locks/nolock_file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "proxy/lib/escape.h"
#include "proxy/lib/log.h"

/* The drop-in for mount.nfs names the same path. */
#define PATH_FORMAT "%s.mount"

void
nolock_file_write(const char *control)
{
	static const char text[] = "# Written by nfsplusd, which runs with locks = local.\n"
				   "Lock=False\n";
	char path[PATH_MAX];
	int fd;

	snprintf(path, sizeof(path), PATH_FORMAT, control);
	fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0644);
	if (fd < 0 || write(fd, text, strlen(text)) < 0)
		log_warning("cannot write %s: %s; mount with -o nolock", ESCAPED(path),
			    ERROR_TEXT(errno));
	if (fd >= 0)
		close(fd);
}

void
nolock_file_remove(const char *control)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), PATH_FORMAT, control);
	if (unlink(path) != 0 && errno != ENOENT)
		log_warning("cannot remove %s: %s; remove it, as it gives new mounts nolock",
			    ESCAPED(path), ERROR_TEXT(errno));
}
