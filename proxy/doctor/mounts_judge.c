#include "proxy/doctor/mounts.h"

#include <stdlib.h>
#include <string.h>

#include "nfs/path.h"
#include "proxy/config/escape.h"
#include "proxy/config/mounts.h"
#include "proxy/doctor/knob.h"

#define AGAIN "unmount it, and mount it again "

#define LEAST_TRANSFER (128 * 1024)
#define LEAST_READ_AHEAD_KB 1024
#define GOOD_READ_AHEAD_KB 4096

/* nfs(5). The kernel lists only what differs from these. */
#define USUAL_ACREGMAX 60
#define USUAL_ACDIRMAX 60

/* Returns what follows the name, which is a whole option or one's part before "=", or NULL. */
static const char *
find(const struct mount_facts *mount, const char *name)
{
	const char *found = hasmntopt(&(struct mntent){ .mnt_opts = mount->options }, name);

	return found != NULL ? found + strlen(name) : NULL;
}

static bool
has(const struct mount_facts *mount, const char *name)
{
	return find(mount, name) != NULL;
}

static long
number(const struct mount_facts *mount, const char *name, long otherwise)
{
	const char *rest = find(mount, name);

	return rest != NULL && *rest == '=' ? strtol(rest + 1, NULL, 10) : otherwise;
}

static void
judge_attribute_cache(const struct mount_facts *mount, struct findings *findings)
{
	long files = number(mount, "acregmax", USUAL_ACREGMAX);
	long folders = number(mount, "acdirmax", USUAL_ACDIRMAX);

	if (has(mount, "noac"))
		findings_add(
			findings, LEVEL_WARNING,
			"with noac, every write is synchronous and every stat is a call\n" AGAIN
			"without noac");
	else if (files == 0 || folders == 0)
		findings_add(findings, LEVEL_WARNING,
			     "with actimeo=0, every stat is a call\n" AGAIN
			     "without actimeo, acregmax and acdirmax");
	else if (files > USUAL_ACREGMAX || folders > USUAL_ACDIRMAX)
		findings_add(
			findings, LEVEL_NOTE,
			"the kernel keeps attributes for up to %ld s on top of any ttl, and "
			"nfsplus refresh cannot end that\nunless the files never change, " AGAIN
			"without actimeo",
			files > folders ? files : folders);
	if (has(mount, "sync") && !has(mount, "noac"))
		findings_add(findings, LEVEL_WARNING,
			     "with sync, every write waits for the NAS's disks\n" AGAIN
			     "without sync");
}

static void
judge_transfer(const struct mount_facts *mount, const char *name, struct findings *findings)
{
	long size = number(mount, name, LEAST_TRANSFER);

	if (size < LEAST_TRANSFER)
		findings_add(findings, LEVEL_WARNING,
			     "%s=%ld takes many calls for a large file\n" AGAIN
			     "without %s; if it stays, raise the NAS's largest transfer size",
			     name, size, name);
}

static void
judge_options(const struct mount_facts *mount, struct findings *findings)
{
	unsigned remarks = findings_remarks(findings);

	findings_about(findings, "mount", mount->point);
	if (has(mount, "soft") || has(mount, "softerr"))
		findings_add(findings, has(mount, "ro") ? LEVEL_WARNING : LEVEL_PROBLEM,
			     "it is soft, so an outage of the NAS or the daemon can fail reads and "
			     "lose writes\n" AGAIN "with -o hard");
	if (has(mount, "noresvport"))
		findings_add(
			findings, LEVEL_WARNING,
			"with noresvport, the daemon cannot tell the kernel from a user\n" AGAIN
			"without noresvport");
	judge_attribute_cache(mount, findings);
	if (number(mount, "nconnect", 1) < 2)
		findings_add(
			findings, LEVEL_WARNING,
			"it has one connection, and so one of the daemon's threads\nunmount all "
			"mounts of localhost, which share their connections, and mount them "
			"again with -o nconnect=4");
	judge_transfer(mount, "rsize", findings);
	if (!has(mount, "ro"))
		judge_transfer(mount, "wsize", findings);
	if (findings_remarks(findings) == remarks)
		findings_add(findings, LEVEL_OK, "its options are sound");
}

/* An earlier mount that shows the same files as other inodes, with locks of their own. */
static const struct mount_facts *
find_double(const struct mounts *mounts, const struct mount_facts *mount)
{
	for (const struct mount_facts *other = mounts->each; other < mount; other++)
		if (other->ours && strcmp(other->device, mount->device) != 0 &&
		    !(has(other, "ro") && has(mount, "ro")) &&
		    (path_below(mount->path, other->path) != NULL ||
		     path_below(other->path, mount->path) != NULL))
			return other;
	return NULL;
}

static void
judge_locks(const struct mounts *mounts, const struct mount_facts *mount, enum config_locks locks,
	    struct findings *findings)
{
	const char *fault = mount_lock_fault(mount->options, locks);
	const struct mount_facts *other = find_double(mounts, mount);

	findings_about(findings, "locks", mount->point);
	if (fault != NULL)
		findings_add(findings, LEVEL_PROBLEM, "%s\n" AGAIN MOUNT_LOCK_CURE, fault);
	else if (mounts->locks_fail && mount_sends_locks(mount->options))
		findings_add(findings, LEVEL_PROBLEM,
			     "its locks fail, as the daemon cannot serve them\nfollow the daemon's "
			     "warning, or " AGAIN "with -o nolock");
	else if (locks == LOCKS_NAS && has(mount, "local_lock=none"))
		findings_add(findings, LEVEL_OK, "they are taken on the NAS");
	else if (other != NULL)
		findings_add(findings, LEVEL_NOTE,
			     "its locks do not exclude those taken under %s\nif programs lock the "
			     "same files through both, give both the same options, without "
			     "nosharecache",
			     ESCAPED(other->point));
	else
		findings_add(findings, LEVEL_OK,
			     "they exclude programs on this host, and no others");
}

/* The kernel's default is only a note where the daemon makes up for it. */
static void
judge_read_ahead(const struct mount_facts *mount, struct findings *findings)
{
	int size = mount->read_ahead_kb;

	findings_about(findings, "read-ahead", mount->point);
	if (size == KNOB_UNKNOWN)
		findings_add(findings, LEVEL_SKIPPED,
			     "/sys/class/bdi does not list it\nrun this where /sys is mounted");
	else if (size >= LEAST_READ_AHEAD_KB)
		findings_add(findings, LEVEL_OK, "the kernel reads ahead %d KiB", size);
	else
		findings_add(findings, size == 0 || mount->uncached ? LEVEL_WARNING : LEVEL_NOTE,
			     "the kernel reads ahead only %d KiB%s, which holds back a lone "
			     "sequential reader\nafter each mount, run: echo %d > "
			     "/sys/class/bdi/%s/read_ahead_kb",
			     size,
			     mount->uncached ? ", and with cache = no the daemon does not" : "",
			     GOOD_READ_AHEAD_KB, ESCAPED(mount->device));
}

void
mounts_judge(const struct mounts *mounts, const struct config *config, struct findings *findings)
{
	findings_about(findings, "mount", "localhost");
	if (mounts->unknown)
		findings_add(findings, LEVEL_SKIPPED,
			     "the mount table cannot be read\nrun this where /proc is mounted");
	else if (mounts->count == 0)
		findings_add(findings, LEVEL_NOTE,
			     "nothing is mounted\nrun: mount -t nfs localhost:EXPORT FOLDER");
	for (size_t i = 0; i < mounts->count; i++) {
		const struct mount_facts *mount = &mounts->each[i];

		if (mount->ours) {
			judge_options(mount, findings);
			judge_locks(mounts, mount, config->locks, findings);
			judge_read_ahead(mount, findings);
			continue;
		}
		findings_about(findings, "mount", mount->point);
		findings_add(
			findings, LEVEL_WARNING,
			"it is not an NFSv3 mount of port %u, where the daemon listens\nunless "
			"it is meant for another server on this host, " AGAIN "with the drop-in",
			config->port);
	}
}
