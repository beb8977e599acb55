/* Checks the cache disks. Only the main thread calls these functions. */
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

	/*
	 * These come from the daemon's status. The strings are NULL if it does not list the disk.
	 */
	const char *state, *reason;
	uint64_t cached_bytes;

	bool answered; /* false after a timeout; the fields below are then unknown */
	int error;
	enum disk_medium medium;
	bool read_only, rotational;
	uint64_t size, available;
	dev_t file_system;
	char device[NAME_MAX + 1]; /* the whole disk, such as "nvme0n1", or "" */
};

/*
 * Fills in one element of `disks` for each of config->dirs. The strings point into `config` and
 * `status`. `status` may be NULL.
 */
void check_disks_gather(struct disk_facts *disks, const struct config *config,
			const json_t *status);

void check_disks_evaluate(const struct disk_facts *disks, size_t count,
			  struct config_amount min_free, struct findings *findings);

#endif
