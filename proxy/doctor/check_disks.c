#include "proxy/doctor/check_disks.h"

#include <errno.h>
#include <string.h>

#include "proxy/cli/size.h"
#include "proxy/doctor/subprocess.h"
#include "proxy/lib/escape.h"

#define REPAIR_FIX "see the kernel's log; repair or replace the disk, or take it out of dirs"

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
		findings_add(findings, FINDING_PROBLEM, "the daemon has it as %s: %s\n" REPAIR_FIX,
			     ESCAPED(disk->state), ESCAPED(reason));
}

static bool
evaluate_access(const struct disk_facts *disk, struct findings *findings)
{
	if (!disk->answered)
		findings_add(findings, FINDING_PROBLEM, "it has not answered for %d s\n" REPAIR_FIX,
			     SUBPROCESS_TIMEOUT_S);
	else if (disk->error == EACCES)
		findings_add(findings, FINDING_SKIPPED, "it is closed to you\nrun this as root");
	else if (disk->error != 0)
		findings_add(findings, FINDING_PROBLEM, "it cannot be used: %s\n%s",
			     strerror(disk->error),
			     disk->error == ENOTDIR ? "name a folder in dirs" : REPAIR_FIX);
	return disk->answered && disk->error == 0;
}

/* Virtual disks say that they rotate unless they are told otherwise. */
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
			     "%s says that it rotates, and may be slower than the NAS\nif it does, "
			     "choose an SSD",
			     ESCAPED(disk->device));
}

/* Without the daemon's word, what fills the disk may be the cache itself. */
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
				"folder for each device, and see that each disk is mounted",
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
		unsigned not_ok_before = findings_count_not_ok(findings);

		findings_set_subject(findings, "disk", disk->path);
		evaluate_state(disk, findings);
		if (!evaluate_access(disk, findings))
			continue;
		evaluate_medium(disk, findings);
		evaluate_space(disk, min_free, findings);
		evaluate_sharing(disks, disk, findings);
		if (findings_count_not_ok(findings) == not_ok_before)
			findings_add(findings, FINDING_OK, "%s of %s is free",
				     SIZE_TEXT(disk->available), SIZE_TEXT(disk->size));
	}
}
