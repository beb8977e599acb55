/*
 * Checks the options of this host's NFS mounts of localhost. It reads only the mount table and
 * /sys, and never accesses a mount, which could hang. Only the main thread calls these functions.
 */
#ifndef PROXY_DOCTOR_CHECK_MOUNTS_H
#define PROXY_DOCTOR_CHECK_MOUNTS_H

#include "proxy/config/config.h"
#include "proxy/doctor/findings.h"

struct mount_facts {
	char *point;
	char *path;    /* the path that was mounted, without "localhost:" */
	char *options; /* as the kernel lists them */
	char *device;  /* such as "0:52"; mounts of one device share caches and locks */
	bool ours;
	bool uncached;     /* cache = no, so the daemon does not read ahead */
	int read_ahead_kb; /* or SYSCTL_UNKNOWN */
};

struct mount_facts_list {
	struct mount_facts *items;
	size_t count;
	bool unknown;    /* the mount table cannot be read */
	bool locks_fail; /* the daemon reports that it cannot serve locks */
};

/* Reads the mount table from `file`, which has the format of /proc/self/mountinfo. */
void check_mounts_gather(struct mount_facts_list *mounts, const char *file,
			 const struct config *config);

void check_mounts_evaluate(const struct mount_facts_list *mounts, const struct config *config,
			   struct findings *findings);
void check_mounts_clear(struct mount_facts_list *mounts);

#endif
