/* The NFS mounts of this host's loopback address. It never touches one. The main thread. */
#ifndef PROXY_DOCTOR_MOUNTS_H
#define PROXY_DOCTOR_MOUNTS_H

#include "proxy/config/config.h"
#include "proxy/doctor/findings.h"

struct mount_facts {
	char *point;
	char *path;    /* what was mounted, without "localhost:" */
	char *options; /* as the kernel lists them */
	char *device;  /* "0:52"; mounts of one device share their caches and locks */
	bool ours;
	bool uncached;     /* the daemon does not read ahead for it */
	int read_ahead_kb; /* or KNOB_UNKNOWN */
};

struct mounts {
	struct mount_facts *each;
	size_t count;
	bool unknown;    /* the table cannot be read */
	bool locks_fail; /* the daemon says that the kernel cannot reach its lock manager */
};

/* `file` is in the format of /proc/self/mountinfo. */
void mounts_look(struct mounts *mounts, const char *file, const struct config *config);

void mounts_judge(const struct mounts *mounts, const struct config *config,
		  struct findings *findings);
void mounts_clear(struct mounts *mounts);

#endif
