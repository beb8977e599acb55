/* The NFS mounts of this host's loopback address. It never touches one. The main thread. */
#ifndef PROXY_DOCTOR_CHECK_MOUNTS_H
#define PROXY_DOCTOR_CHECK_MOUNTS_H

#include "proxy/config/config.h"
#include "proxy/doctor/findings.h"

struct mount_facts {
	char *point;
	char *path;    /* what was mounted, without "localhost:" */
	char *options; /* as the kernel lists them */
	char *device;  /* "0:52"; mounts of one device share their caches and locks */
	bool ours;
	bool uncached;     /* the daemon does not read ahead for it */
	int read_ahead_kb; /* or SYSCTL_UNKNOWN */
};

struct mount_facts_list {
	struct mount_facts *items;
	size_t count;
	bool unknown;    /* the table cannot be read */
	bool locks_fail; /* the daemon says that the kernel cannot reach its lock manager */
};

/* `file` is in the format of /proc/self/mountinfo. */
void check_mounts_gather(struct mount_facts_list *mounts, const char *file,
			 const struct config *config);

void check_mounts_evaluate(const struct mount_facts_list *mounts, const struct config *config,
			   struct findings *findings);
void check_mounts_clear(struct mount_facts_list *mounts);

#endif
