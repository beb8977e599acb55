/* Checks the cache disks. */
#include "proxy/doctor/checks.h"

#include <errno.h>
#include <glob.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "proxy/cli/field.h"
#include "proxy/cli/units.h"
#include "proxy/doctor/subprocess.h"
#include "proxy/doctor/sysctl.h"
#include "proxy/lib/escape.h"

#define MAX_DEVICE_LAYERS 8

/* Some versions of <linux/magic.h> lack these. */
#define CEPH_MAGIC 0x00c36400
#define CIFS_MAGIC 0xff534d42
#define SMB2_MAGIC 0xfe534d42
#define LUSTRE_MAGIC 0x0bd00bd0

#define REPAIR_FIX "see the kernel's log; repair or replace the disk, or take it out of dirs"

static enum disk_medium
medium_from_magic(uint32_t magic)
{
	switch (magic) {
	case TMPFS_MAGIC:
	case RAMFS_MAGIC:
		return MEDIUM_MEMORY;
	case NFS_SUPER_MAGIC:
	case CEPH_MAGIC:
	case CIFS_MAGIC:
	case SMB2_MAGIC:
	case LUSTRE_MAGIC:
		return MEDIUM_NETWORK;
	default:
		return MEDIUM_DISK;
	}
}

/*
 * Replaces the sysfs path of a partition with that of its disk, or the path of a stacked device
 * with that of the only device under it. Returns false if neither applies.
 */
static bool
find_underlying_device(char device[PATH_MAX])
{
	char path[PATH_MAX + sizeof("/partition")];
	glob_t lower;
	bool single;

	snprintf(path, sizeof(path), "%s/partition", device);
	if (access(path, F_OK) == 0) {
		*strrchr(device, '/') = '\0';
		return true;
	}
	snprintf(path, sizeof(path), "%s/slaves/*", device);
	if (glob(path, 0, NULL, &lower) != 0)
		return false;
	single = lower.gl_pathc == 1 && realpath(lower.gl_pathv[0], device) != NULL;
	globfree(&lower);
	return single;
}

static void
find_device(struct disk_facts *disk)
{
	char link[64], device[PATH_MAX];

	snprintf(link, sizeof(link), "/sys/dev/block/%u:%u", major(disk->file_system),
		 minor(disk->file_system));
	if (realpath(link, device) == NULL)
		return;
	for (int layer = 0; layer < MAX_DEVICE_LAYERS && find_underlying_device(device); layer++)
		continue;
	snprintf(disk->device, sizeof(disk->device), "%s", strrchr(device, '/') + 1);
	disk->rotational = sysctl_read_int("%s/queue/rotational", device) == 1;
}

/* Runs in a child process. For a directory that does not exist yet, it takes the nearest parent. */
static void
inspect_disk(void *facts)
{
	struct disk_facts *disk = facts;
	char path[PATH_MAX], *slash;
	struct statfs file_system;
	struct stat dir;

	snprintf(path, sizeof(path), "%s/", disk->path);
	while (stat(path, &dir) != 0 || statfs(path, &file_system) != 0) {
		path[strlen(path) - 1] = '\0';
		if (errno != ENOENT || (slash = strrchr(path, '/')) == NULL) {
			disk->error = errno;
			return;
		}
		slash[1] = '\0';
	}
	disk->medium = medium_from_magic((uint32_t)file_system.f_type);
	disk->read_only = (file_system.f_flags & ST_RDONLY) != 0;
	disk->size = (uint64_t)file_system.f_blocks * (uint64_t)file_system.f_frsize;
	disk->available = (uint64_t)file_system.f_bavail * (uint64_t)file_system.f_frsize;
	disk->file_system = dir.st_dev;
	find_device(disk);
}

static void
copy_daemon_state(struct disk_facts *disk, const json_t *status)
{
	const json_t *blocks = json_object_get(json_object_get(status, "cache"), "blocks"), *report;
	size_t i;

	json_array_foreach(json_object_get(blocks, "disks"), i, report) {
		if (strcmp(field_text(report, "path"), disk->path) == 0) {
			disk->state = field_string(report, "state");
			disk->reason = field_string(report, "reason");
			disk->cached_bytes = field_count(report, "bytes");
		}
	}
}

void
check_disks_gather(struct disk_facts *disks, const struct config *config, const json_t *status)
{
	struct subprocess children[CONFIG_MAX_DIRS];
	size_t count = config->dirs.count;

	for (size_t i = 0; i < count; i++) {
		disks[i] = (struct disk_facts){ .path = config->dirs.paths[i] };
		copy_daemon_state(&disks[i], status);
		children[i] = subprocess_start(inspect_disk, &disks[i], sizeof(disks[i]));
	}
	for (size_t i = 0; i < count; i++)
		disks[i].answered = subprocess_wait(&children[i]);
}

static void
evaluate_state(const struct disk_facts *disk, struct findings *findings)
{
	const char *reason = disk->reason != NULL ? disk->reason : "";

	if (disk->state == NULL || strcmp(disk->state, "up") == 0 ||
	    strcmp(disk->state, "loading") == 0)
		return;
	if (strcmp(disk->state, "full") == 0)
		findings_add(findings, FINDING_WARNING,
			     "the daemon finds it full: %s\nremove other files from it",
			     ESCAPED(reason));
	else
		findings_add(findings, FINDING_PROBLEM,
			     "the daemon reports it as %s: %s\n" REPAIR_FIX, ESCAPED(disk->state),
			     ESCAPED(reason));
}

static bool
evaluate_access(const struct disk_facts *disk, struct findings *findings)
{
	if (!disk->answered)
		findings_add(findings, FINDING_PROBLEM, "it has not answered for %d s\n" REPAIR_FIX,
			     SUBPROCESS_TIMEOUT_S);
	else if (disk->error == EACCES)
		findings_add(findings, FINDING_SKIPPED, "permission denied\nrun this as root");
	else if (disk->error != 0)
		findings_add(findings, FINDING_PROBLEM, "it cannot be used: %s\n%s",
			     strerror(disk->error),
			     disk->error == ENOTDIR ? "name a directory in dirs" : REPAIR_FIX);
	return disk->answered && disk->error == 0;
}

/* Virtual disks claim to be rotational unless they are configured otherwise. */
static bool
is_virtual(const char *device)
{
	return strncmp(device, "vd", 2) == 0 || strncmp(device, "xvd", 3) == 0;
}

static void
evaluate_medium(const struct disk_facts *disk, struct findings *findings)
{
	if (disk->read_only)
		findings_add(findings, FINDING_PROBLEM,
			     "its file system is read-only\nmount it writable; if the kernel made "
			     "it so, " REPAIR_FIX);
	if (disk->medium == MEDIUM_MEMORY)
		findings_add(findings, FINDING_WARNING,
			     "it is in memory, which the daemon cannot give back under "
			     "pressure\ntake it out of dirs, and raise block_memory");
	else if (disk->medium == MEDIUM_NETWORK)
		findings_add(findings, FINDING_PROBLEM,
			     "it is on a network file system, so hits cross the network "
			     "too\nchoose a local disk");
	else if (disk->rotational)
		findings_add(findings, is_virtual(disk->device) ? FINDING_NOTE : FINDING_WARNING,
			     "%s is a rotational disk by sysfs, and may be slower than the NAS\nif "
			     "it is one, choose an SSD",
			     ESCAPED(disk->device));
}

/* Without the daemon's status this is only a note, as the cache itself may fill the disk. */
static void
evaluate_space(const struct disk_facts *disk, struct config_amount min_free,
	       struct findings *findings)
{
	uint64_t reserve = min_free.bytes + (uint64_t)(min_free.share * (double)disk->size);

	if (disk->size > 0 && disk->available + disk->cached_bytes <= reserve)
		findings_add(findings, disk->state != NULL ? FINDING_WARNING : FINDING_NOTE,
			     "%s is free and min_free is %s, which leaves the cache no room to "
			     "grow\nremove other files from it, or lower min_free",
			     SIZE_TEXT(disk->available), SIZE_TEXT(reserve));
}

static void
evaluate_sharing(const struct disk_facts *disks, const struct disk_facts *disk,
		 struct findings *findings)
{
	for (const struct disk_facts *other = disks; other < disk; other++) {
		if (!other->answered || other->error != 0)
			continue;
		if (other->file_system == disk->file_system ||
		    (disk->device[0] != '\0' && strcmp(other->device, disk->device) == 0)) {
			findings_add(
				findings, FINDING_WARNING,
				"it is on the same device as %s, so it adds no speed\nkeep one "
				"directory for each device, and see that each disk is mounted",
				ESCAPED(other->path));
			return;
		}
	}
}

void
check_disks_evaluate(const struct disk_facts *disks, size_t count, struct config_amount min_free,
		     struct findings *findings)
{
	for (size_t i = 0; i < count; i++) {
		const struct disk_facts *disk = &disks[i];

		findings_set_subject(findings, "disk", disk->path);
		evaluate_state(disk, findings);
		if (!evaluate_access(disk, findings))
			continue;
		evaluate_medium(disk, findings);
		evaluate_space(disk, min_free, findings);
		evaluate_sharing(disks, disk, findings);
		if (!findings->subject_has_findings)
			findings_add(findings, FINDING_OK, "%s of %s is free",
				     SIZE_TEXT(disk->available), SIZE_TEXT(disk->size));
	}
}
