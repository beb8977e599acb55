/*
 * Checks the options of this host's NFS mounts of localhost. It reads only the mount table and
 * /sys, and never accesses a mount, which could hang.
 */
#include "proxy/doctor/checks.h"

#include <stdlib.h>
#include <string.h>

#include "nfs/path.h"
#include "proxy/cli/drop_in.h"
#include "proxy/config/mount_entry.h"
#include "proxy/doctor/sysctl.h"
#include "proxy/lib/escape.h"
#include "proxy/lib/memory.h"
#include "proxy/lib/mount_table.h"

#define REMOUNT "unmount it, and mount it again "

#define MIN_TRANSFER_SIZE (128 * 1024)

/* These are the defaults from nfs(5), which the mount table does not list. */
#define DEFAULT_ACREGMAX 60
#define DEFAULT_ACDIRMAX 60

static bool
is_uncached(const struct config *config, const char *path)
{
	const struct config_export *export = config_find_export(config, path);

	return export != NULL &&
	       !config_caching_at(config, (size_t)(export - config->exports), path).cache;
}

static void
add_mount(struct mount_facts_list *mounts, const struct mntent *mount, const char *device,
	  const struct config *config)
{
	const char *colon = strstr(mount->mnt_fsname, ":/");
	bool ours = mount_entry_is_ours(mount, config);

	if (colon == NULL ||
	    (!ours && strncmp(mount->mnt_fsname, "localhost:", strlen("localhost:")) != 0))
		return;
	mounts->items =
		must(reallocarray(mounts->items, mounts->count + 1, sizeof(*mounts->items)));
	mounts->items[mounts->count++] = (struct mount_facts){
		.point = must(strdup(mount->mnt_dir)),
		.path = must(strdup(colon + 1)),
		.options = must(strdup(mount->mnt_opts)),
		.device = must(strdup(device)),
		.ours = ours,
		.uncached = is_uncached(config, colon + 1),
		.read_ahead_kb = sysctl_read_int(MOUNT_READ_AHEAD_PATH, device),
	};
}

/*
 * Mounts of one device share its read-ahead. So a mount counts as uncached, which gives it the
 * large size, only if all mounts of its device are.
 */
static void
share_read_ahead(struct mount_facts_list *mounts)
{
	for (size_t i = 0; i < mounts->count; i++)
		for (size_t j = 0; mounts->items[i].uncached && j < mounts->count; j++)
			if (strcmp(mounts->items[i].device, mounts->items[j].device) == 0)
				mounts->items[i].uncached = mounts->items[j].uncached;
}

void
check_mounts_gather(struct mount_facts_list *mounts, const char *file, const struct config *config)
{
	const struct mntent *mount;
	struct mount_table table;

	*mounts = (struct mount_facts_list){ .unknown = !mount_table_open(&table, file) };
	if (mounts->unknown)
		return;
	while ((mount = mount_table_next(&table)) != NULL)
		add_mount(mounts, mount, table.device, config);
	mount_table_close(&table);
	share_read_ahead(mounts);
}

void
check_mounts_clear(struct mount_facts_list *mounts)
{
	for (size_t i = 0; i < mounts->count; i++) {
		free(mounts->items[i].point);
		free(mounts->items[i].path);
		free(mounts->items[i].options);
		free(mounts->items[i].device);
	}
	free(mounts->items);
	*mounts = (struct mount_facts_list){ 0 };
}

/* Returns the text after an option's name, such as "=4", or NULL if it is absent. */
static const char *
find_option(const struct mount_facts *mount, const char *name)
{
	const char *found = hasmntopt(&(struct mntent){ .mnt_opts = mount->options }, name);

	return found != NULL ? found + strlen(name) : NULL;
}

static bool
has_option(const struct mount_facts *mount, const char *name)
{
	return find_option(mount, name) != NULL;
}

static long
option_number(const struct mount_facts *mount, const char *name, long fallback)
{
	const char *rest = find_option(mount, name);

	return rest != NULL && *rest == '=' ? strtol(rest + 1, NULL, 10) : fallback;
}

static void
evaluate_attribute_cache(const struct mount_facts *mount, struct findings *findings)
{
	long acregmax = option_number(mount, "acregmax", DEFAULT_ACREGMAX);
	long acdirmax = option_number(mount, "acdirmax", DEFAULT_ACDIRMAX);

	if (has_option(mount, "noac"))
		findings_add(
			findings, FINDING_WARNING,
			"with noac, every write is synchronous and every stat is a call\n" REMOUNT
			"without noac");
	else if (acregmax == 0 || acdirmax == 0)
		findings_add(findings, FINDING_WARNING,
			     "with actimeo=0, every stat is a call\n" REMOUNT
			     "without actimeo, acregmax and acdirmax");
	else if (acregmax > DEFAULT_ACREGMAX || acdirmax > DEFAULT_ACDIRMAX)
		findings_add(
			findings, FINDING_NOTE,
			"the kernel keeps attributes for up to %ld s on top of any ttl, and "
			"nfsplus refresh cannot end that\nunless the files never change, " REMOUNT
			"without actimeo",
			acregmax > acdirmax ? acregmax : acdirmax);
	if (has_option(mount, "sync") && !has_option(mount, "noac"))
		findings_add(findings, FINDING_WARNING,
			     "with sync, every write waits for the NAS's disks\n" REMOUNT
			     "without sync");
}

static void
evaluate_transfer(const struct mount_facts *mount, const char *name, struct findings *findings)
{
	long size = option_number(mount, name, MIN_TRANSFER_SIZE);

	if (size < MIN_TRANSFER_SIZE)
		findings_add(findings, FINDING_WARNING,
			     "%s=%ld takes many calls for a large file\n" REMOUNT
			     "without %s; if it stays, raise the NAS's largest transfer size",
			     name, size, name);
}

static void
evaluate_options(const struct mount_facts *mount, struct findings *findings)
{
	findings_set_subject(findings, "mount", mount->point);
	if (has_option(mount, "soft") || has_option(mount, "softerr"))
		findings_add(findings, has_option(mount, "ro") ? FINDING_WARNING : FINDING_PROBLEM,
			     "it is soft, so an outage of the NAS or the daemon can fail reads and "
			     "lose writes\n" REMOUNT "with -o hard");
	if (has_option(mount, "noresvport"))
		findings_add(
			findings, FINDING_WARNING,
			"with noresvport, the daemon cannot tell the kernel from a user\n" REMOUNT
			"without noresvport");
	evaluate_attribute_cache(mount, findings);
	if (option_number(mount, "nconnect", 1) < 2)
		findings_add(
			findings, FINDING_WARNING,
			"it has one connection, and so one of the daemon's threads\nunmount all "
			"mounts of localhost, which share their connections, and mount them "
			"again with -o nconnect=4");
	evaluate_transfer(mount, "rsize", findings);
	if (!has_option(mount, "ro"))
		evaluate_transfer(mount, "wsize", findings);
	if (!findings->subject_has_findings)
		findings_add(findings, FINDING_OK, "its options are sound");
}

/*
 * Returns an earlier mount that shows some of the same files through another superblock, and
 * therefore has separate local locks.
 */
static const struct mount_facts *
find_overlapping_mount(const struct mount_facts_list *mounts, const struct mount_facts *mount)
{
	for (const struct mount_facts *other = mounts->items; other < mount; other++)
		if (other->ours && strcmp(other->device, mount->device) != 0 &&
		    !(has_option(other, "ro") && has_option(mount, "ro")) &&
		    (path_below(mount->path, other->path) != NULL ||
		     path_below(other->path, mount->path) != NULL))
			return other;
	return NULL;
}

static void
evaluate_locks(const struct mount_facts_list *mounts, const struct mount_facts *mount,
	       enum config_locks locks, struct findings *findings)
{
	const char *errmsg = mount_entry_lock_error(mount->options, locks);
	const struct mount_facts *other = find_overlapping_mount(mounts, mount);

	findings_set_subject(findings, "locks", mount->point);
	if (errmsg != NULL)
		findings_add(findings, FINDING_PROBLEM, "%s\n" REMOUNT MOUNT_ENTRY_LOCK_FIX,
			     errmsg);
	else if (mounts->locks_fail && mount_entry_sends_locks(mount->options))
		findings_add(findings, FINDING_PROBLEM,
			     "its locks fail, as the daemon cannot serve them\nfollow the daemon's "
			     "warning, or " REMOUNT "with -o nolock");
	else if (locks == LOCKS_NAS && has_option(mount, "local_lock=none"))
		findings_add(findings, FINDING_OK, "they are taken on the NAS");
	else if (other != NULL)
		findings_add(findings, FINDING_NOTE,
			     "its locks do not exclude those taken under %s\nif programs lock the "
			     "same files through both, give both the same options, without "
			     "nosharecache",
			     ESCAPED(other->point));
	else
		findings_add(findings, FINDING_OK,
			     "they exclude programs on this host, and no others");
}

int
mount_facts_wanted_read_ahead(const struct mount_facts *mount)
{
	return mount->uncached ? UNCACHED_MOUNT_READ_AHEAD_KB : MOUNT_READ_AHEAD_KB;
}

/* A small read-ahead is only a note if the daemon's own read-ahead makes up for it. */
static void
evaluate_read_ahead(const struct mount_facts *mount, struct findings *findings)
{
	int size = mount->read_ahead_kb, wanted = mount_facts_wanted_read_ahead(mount);
	enum finding_level level = size == 0 || mount->uncached ? FINDING_WARNING : FINDING_NOTE;
	const char *why = mount->uncached ? ", and with cache = no the daemon does not" : "";

	findings_set_subject(findings, "read-ahead", mount->point);
	if (size == SYSCTL_UNKNOWN)
		findings_add(findings, FINDING_SKIPPED,
			     "/sys/class/bdi does not list it\nrun this where /sys is mounted");
	else if (size == KERNEL_READ_AHEAD_KB)
		findings_add(
			findings, level,
			"the kernel reads ahead only %d KiB%s, as udev has not tuned the mount\n"
			"after each mount, run: nfsplus tune-mounts",
			size, why);
	else if (size < wanted)
		findings_add(findings, level,
			     "the kernel reads ahead only %d KiB%s, which holds back a lone "
			     "sequential reader\nrun: echo %d > " MOUNT_READ_AHEAD_PATH,
			     size, why, wanted, ESCAPED(mount->device));
	else if (size > 2 * wanted && !mount->uncached)
		findings_add(
			findings, FINDING_NOTE,
			"the kernel reads %d KiB around each page fault, which slows a program "
			"that maps a file and touches part of it\n"
			"if you have those, run: echo %d > " MOUNT_READ_AHEAD_PATH,
			size, wanted, ESCAPED(mount->device));
	else
		findings_add(findings, FINDING_OK, "the kernel reads ahead %d KiB", size);
}

void
check_mounts_evaluate(const struct mount_facts_list *mounts, const struct config *config,
		      struct findings *findings)
{
	findings_set_subject(findings, "mount", "localhost");
	if (mounts->unknown)
		findings_add(findings, FINDING_SKIPPED,
			     "the mount table cannot be read\nrun this where /proc is mounted");
	else if (mounts->count == 0)
		findings_add(findings, FINDING_NOTE,
			     "nothing is mounted\nrun: mount -t nfs localhost:EXPORT DIRECTORY");
	for (size_t i = 0; i < mounts->count; i++) {
		const struct mount_facts *mount = &mounts->items[i];

		if (mount->ours) {
			evaluate_options(mount, findings);
			evaluate_locks(mounts, mount, config->locks, findings);
			evaluate_read_ahead(mount, findings);
			continue;
		}
		findings_set_subject(findings, "mount", mount->point);
		findings_add(
			findings, FINDING_WARNING,
			"it is not an NFSv3 mount of port %u, where the daemon listens\nunless "
			"it is meant for another server on this host, " REMOUNT "with the drop-in",
			config->port);
	}
}
