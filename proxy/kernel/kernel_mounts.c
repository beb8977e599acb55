#include "proxy/kernel/kernel_mounts.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/sysmacros.h>

#include "proxy/config/mount_entry.h"
#include "proxy/lib/clock.h"
#include "proxy/lib/memory.h"
#include "proxy/lib/mount_table.h"
#include "proxy/lib/nfs_volumes.h"

/* The mount table leaves out an option that has its default. These are those of nfs(5). */
static const struct {
	const char *name;
	unsigned seconds;
} timeout_options[] = {
	{ "acregmin", 3 },
	{ "acregmax", 60 },
	{ "acdirmin", 30 },
	{ "acdirmax", 60 },
};

static int64_t
longest_timeout(const struct mntent *mount)
{
	unsigned longest = 0;

	for (size_t i = 0; i < sizeof(timeout_options) / sizeof(timeout_options[0]); i++) {
		const char *option = hasmntopt(mount, timeout_options[i].name);
		const char *equals = option != NULL ? strchr(option, '=') : NULL;
		unsigned seconds = equals != NULL ? (unsigned)strtoul(equals + 1, NULL, 10)
						  : timeout_options[i].seconds;

		longest = MAX(longest, seconds);
	}
	return longest * SECOND;
}

/* Parses MAJOR:MINOR. */
static dev_t
parse_device(const char *text)
{
	char *colon;
	unsigned major = (unsigned)strtoul(text, &colon, 10);

	return *colon == ':' ? makedev(major, (unsigned)strtoul(colon + 1, NULL, 10)) : 0;
}

static int
compare_devices(const void *a, const void *b)
{
	dev_t first = ((const struct kernel_mount *)a)->device;
	dev_t second = ((const struct kernel_mount *)b)->device;

	return (first > second) - (first < second);
}

static bool
read_table(struct kernel_mounts *list, struct kernel_listener listener, const char *path)
{
	const struct config config = { .port = listener.port, .rpcbind = listener.rpcbind };
	const struct mntent *mount;
	struct mount_table table;
	size_t capacity = 0;
	bool complete;

	if (!mount_table_open(&table, path))
		return false;
	while ((mount = mount_table_next(&table)) != NULL) {
		if (!mount_entry_is_ours(mount, &config))
			continue;
		if (list->count == capacity) {
			capacity = 2 * capacity + 16;
			list->mounts =
				must(reallocarray(list->mounts, capacity, sizeof(*list->mounts)));
		}
		list->mounts[list->count++] =
			(struct kernel_mount){ .point = must(strdup(mount->mnt_dir)),
					       .device = parse_device(table.device) };
		list->timeout = MAX(list->timeout, longest_timeout(mount));
	}
	complete = !ferror(table.file);
	mount_table_close(&table);
	return complete;
}

static void
set_fsid(struct kernel_mounts *list, dev_t device, uint64_t fsid)
{
	struct kernel_mount *mount =
		bsearch(&(struct kernel_mount){ .device = device }, list->mounts, list->count,
			sizeof(*mount), compare_devices);

	if (mount == NULL)
		return;
	while (mount > list->mounts && mount[-1].device == device)
		mount--;
	for (; mount < list->mounts + list->count && mount->device == device; mount++)
		mount->fsid = fsid;
}

/*
 * Only the volume's port shows whether a mount without a port option is of another daemon, whose
 * fsids may be the same as ours.
 */
static bool
read_fsids(struct kernel_mounts *list, unsigned our_port, const char *path)
{
	FILE *file = fopen(path, "re");
	struct nfs_volume volume;

	if (file == NULL)
		return false;
	qsort(list->mounts, list->count, sizeof(*list->mounts), compare_devices);
	while (nfs_volumes_next(file, &volume))
		if (volume.version == 3 && volume.port == our_port)
			set_fsid(list, parse_device(volume.device), volume.fsid);
	fclose(file);
	return true;
}

bool
kernel_mounts_read(struct kernel_mounts *list, struct kernel_listener listener,
		   const char *table_path, const char *volumes_path)
{
	struct kernel_mounts fresh = { 0 };

	/* The second file exists only once the kernel has loaded its NFS client. */
	if (!read_table(&fresh, listener, table_path) ||
	    (fresh.count > 0 && !read_fsids(&fresh, listener.port, volumes_path))) {
		kernel_mounts_clear(&fresh);
		return false;
	}
	kernel_mounts_clear(list);
	*list = fresh;
	return true;
}

void
kernel_mounts_clear(struct kernel_mounts *list)
{
	for (size_t i = 0; i < list->count; i++)
		free(list->mounts[i].point);
	free(list->mounts);
	*list = (struct kernel_mounts){ 0 };
}

bool
kernel_mounts_changed(int fd)
{
	return poll(&(struct pollfd){ .fd = fd, .events = POLLPRI }, 1, 0) != 0;
}
