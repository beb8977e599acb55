#include "proxy/locks/nolock_files.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "proxy/lib/escape.h"
#include "proxy/lib/log.h"

/* The drop-in for mount.nfs names the same files, one for each of its sections. */
#define LOCALHOST_SUFFIX ".mount"
#define ADDRESS_SUFFIX ".mount-address"

static void
write_included_file(const char *control, const char *suffix, const char *setting)
{
	char path[PATH_MAX];
	int fd;

	snprintf(path, sizeof(path), "%s%s", control, suffix);
	fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0644);
	if (fd < 0 ||
	    dprintf(fd, "# Written by nfsplusd, which runs with locks = local.\n%s\n", setting) < 0)
		log_warning("cannot write %s: %s; mount with -o nolock", ESCAPED(path),
			    ERROR_TEXT(errno));
	if (fd >= 0)
		close(fd);
}

/*
 * proxy/cli/drop_in.h says why the options for 127.0.0.1 are one value, which this replaces. It
 * must not end in "nolock", as mount.nfs would take the "k" for a unit.
 */
void
nolock_files_write(const char *control, unsigned port)
{
	char options[128];

	snprintf(options, sizeof(options),
		 "vers=3,proto=tcp,port=%u,mountvers=3,mountproto=tcp,mountport=%u,nolock,"
		 "nconnect=4",
		 port, port);
	write_included_file(control, LOCALHOST_SUFFIX, "Lock=False");
	write_included_file(control, ADDRESS_SUFFIX, options);
}

static void
remove_included_file(const char *control, const char *suffix)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s%s", control, suffix);
	if (unlink(path) != 0 && errno != ENOENT)
		log_warning("cannot remove %s: %s; remove it, as it gives new mounts nolock",
			    ESCAPED(path), ERROR_TEXT(errno));
}

void
nolock_files_remove(const char *control)
{
	remove_included_file(control, LOCALHOST_SUFFIX);
	remove_included_file(control, ADDRESS_SUFFIX);
}
