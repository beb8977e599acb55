/*
 * A simulated host, which reads files from the shared tier one block at a time. It has a store
 * client of its own, and sends what tier_read.c sends for a block: it counts the demand, looks up
 * the chunks, polls those that are claimed, and claims and stores those that are missing. Its NAS
 * answers at once with zeros, so it waits for a busy node as a warm-up does.
 */
#ifndef HOSTS_TIER_HOST_H
#define HOSTS_TIER_HOST_H

#include <event2/event.h>
#include <jansson.h>

#include "proxy/cluster/store.h"

/* What the hosts of a process are to do, and what they have done. */
struct tier_job {
	uint64_t file_size;
	bool replicas;
	unsigned busy_hosts;
	void (*done)(struct tier_job *job); /* called when the last of them has finished */

	uint64_t hit_bytes, fetched_bytes;
};

struct tier_host *tier_host_new(struct event_base *base, struct store_client *client);

/*
 * Reads `files`, an array of file ids that must outlive the job. Ends the program if a command
 * fails or a value is not authentic.
 */
void tier_host_read(struct tier_host *host, struct tier_job *job, const json_t *files);

#endif
