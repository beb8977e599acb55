/* The cache disks. The main thread. */
#ifndef PROXY_DOCTOR_CHECK_DISKS_H
#define PROXY_DOCTOR_CHECK_DISKS_H

#include <limits.h>
#include <sys/types.h>

#include "proxy/config/config.h"
#include "proxy/doctor/findings.h"

enum disk_medium {
	MEDIUM_DISK,
	MEDIUM_MEMORY,
	MEDIUM_NETWORK,
};

struct disk_facts {
	const char *path;

	/* By the daemon's word. The strings are NULL without it. */
	const char *state, *reason;
	uint64_t cached_bytes;

	bool answered; /* in time; nothing below is known otherwise */
	int error;
	enum disk_medium medium;
	bool read_only, rotational;
	uint64_t size, available;
	dev_t file_system;
	char device[NAME_MAX + 1]; /* the whole disk, such as "nvme0n1", or "" */
};

/* Fills in one for each of `dirs`. They point into the config and the status, which may be NULL. */
void check_disks_gather(struct disk_facts *disks, const struct config *config,
			const json_t *status);

void check_disks_evaluate(const struct disk_facts *disks, size_t count,
			  struct config_amount min_free, struct findings *findings);

#endif
