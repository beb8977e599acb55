/*
 * Sets the kernel's read-ahead on this daemon's mounts, for which there is no mount option. udev
 * runs it for each new mount. Like doctor, it never accesses a mount. It runs on the main thread.
 */
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "nfs/path.h"
#include "proxy/cli/commands.h"
#include "proxy/cli/drop_in.h"
#include "proxy/doctor/checks.h"
#include "proxy/doctor/sysctl.h"
#include "proxy/lib/escape.h"
#include "proxy/lib/mount_table.h"
#include "proxy/lib/nfs_volumes.h"

/* A mount in another namespace never shows in our table, so the wait for it has a limit. */
#define MOUNT_POLL_MICROSECONDS 20000
#define MOUNT_POLLS 100

/* The kernel lists the device from before udev hears of it. The mount table has it later. */
static bool
is_nfs_device(const char *device)
{
	FILE *volumes = fopen(NFS_VOLUMES_PATH, "re");
	struct nfs_volume volume;
	bool found = false;

	if (volumes == NULL)
		return false;
	while (!found && nfs_volumes_next(volumes, &volume))
		found = strcmp(volume.device, device) == 0;
	fclose(volumes);
	return found;
}

static bool
is_mounted(const char *device)
{
	struct mount_table table;
	bool found = false;

	if (!mount_table_open(&table, MOUNT_TABLE_PATH))
		return false;
	while (!found && mount_table_next(&table) != NULL)
		found = strcmp(table.device, device) == 0;
	mount_table_close(&table);
	return found;
}

static void
wait_for_mount(const char *device)
{
	for (int i = 0; i < MOUNT_POLLS && is_nfs_device(device) && !is_mounted(device); i++)
		usleep(MOUNT_POLL_MICROSECONDS);
}

static bool
set_read_ahead(const struct mount_facts *mount, int size)
{
	char path[PATH_MAX];
	FILE *file;

	snprintf(path, sizeof(path), MOUNT_READ_AHEAD_PATH, mount->device);
	if ((file = fopen(path, "we")) != NULL) {
		fprintf(file, "%d\n", size);
		if (fclose(file) == 0)
			return true;
	}
	fprintf(stderr, "nfsplus: cannot set the read-ahead of %s: %s: %s\n", ESCAPED(mount->point),
		path, strerror(errno));
	return false;
}

/* Returns false if it fails. A size that somebody has chosen is left alone. */
static bool
tune_mount(const struct mount_facts *mount, json_t *report)
{
	int size = mount->read_ahead_kb;

	if (size == KERNEL_READ_AHEAD_KB || size == SYSCTL_UNKNOWN) {
		size = mount_facts_wanted_read_ahead(mount);
		if (!set_read_ahead(mount, size))
			return false;
	}
	if (report == NULL)
		printf("%s: the kernel reads ahead %d KiB\n", ESCAPED(mount->point), size);
	else
		json_array_append_new(report, json_pack("{s:s, s:i}", "path", ESCAPED(mount->point),
							"read_ahead_kb", size));
	return true;
}

static bool
is_device_number(const char *text)
{
	int end = 0;

	sscanf(text, "%*[0-9]:%*[0-9]%n", &end);
	return end > 0 && text[end] == '\0';
}

/* Tunes the mounts with this device or mount point, or all. Returns false if that fails. */
static bool
tune_mounts(const struct config *config, const char *wanted, json_t *report)
{
	struct mount_facts_list mounts;
	bool ok = true, found = false;

	check_mounts_gather(&mounts, MOUNT_TABLE_PATH, config);
	if (mounts.unknown) {
		fprintf(stderr, "nfsplus: %s: %s\n", MOUNT_TABLE_PATH, strerror(errno));
		return false;
	}
	for (size_t i = 0; i < mounts.count; i++) {
		const struct mount_facts *mount = &mounts.items[i];

		if (mount->ours && (wanted == NULL || strcmp(wanted, mount->device) == 0 ||
				    strcmp(wanted, mount->point) == 0)) {
			ok &= tune_mount(mount, report);
			found = true;
		}
	}
	check_mounts_clear(&mounts);
	/* udev passes the devices of other mounts too. */
	if (found || wanted == NULL || is_device_number(wanted))
		return ok;
	fprintf(stderr, "nfsplus: %s is not the mount point of a mount of the daemon\n",
		ESCAPED(wanted));
	return false;
}

int
command_tune_mounts(struct cmdline *cmdline)
{
	char *wanted = cmdline->operands[0];
	json_t *report = cmdline->json ? json_array() : NULL;
	bool ok = true;

	cmdline_limit_operands(cmdline, 1);
	if (wanted != NULL && is_device_number(wanted))
		wait_for_mount(wanted);
	else if (wanted != NULL && wanted[0] == '/')
		path_normalize(wanted + 1);
	if (wanted == NULL || !is_device_number(wanted) || is_nfs_device(wanted)) {
		cmdline_load_config(cmdline, CONF_ERRORS_IGNORE);
		ok = tune_mounts(cmdline->config, wanted, report);
	}
	if (report != NULL)
		command_print_json(json_pack("{s:o}", "mounts", report));
	return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
