/*
 * The write verifier that the client sees for an export, and the verifiers of the export's nodes.
 *
 * The client sees one verifier however many nodes there are. It is kept in CONTROL.writes, so it
 * survives a restart of the daemon. It changes only if uncommitted data may be lost that the daemon
 * cannot write again, and the client then resends that data (RFC 1813 section 3.3.7).
 *
 * Linux's nfsd changes its verifier whenever a write of any client fails. While a node's verifier
 * keeps changing, all UNSTABLE data would be sent twice, so WRITEs are sent FILE_SYNC instead.
 *
 * write_verifier_get() may be called from any thread. The caller serializes the other functions.
 */
#ifndef PROXY_WRITES_WRITE_VERIFIER_H
#define PROXY_WRITES_WRITE_VERIFIER_H

#include "proxy/core/request.h"
#include "proxy/export/export.h"
#include "proxy/fence/write_state.h"

/* A node may have another verifier for each of its file systems. */
struct node_verifier {
	uint32_t node;
	uint64_t fsid;
	uint64_t value;
	int64_t changed_at; /* 0 if it has never been seen to change */
};

struct write_verifier {
	const struct export *export;
	_Atomic uint64_t *value;     /* in the export's verifier_record, or else `unrecorded` */
	_Atomic uint64_t unrecorded; /* used if the table of records is full */
	uint64_t change_count;
	int64_t sync_until;                           /* see write_verifier_needs_sync() */
	struct node_verifier nodes[CONFIG_MAX_LINKS]; /* by node number plus a hash of the fsid */
};

/* Continues with the last run's verifier if `records` has it. `verifier` must never move. */
void write_verifier_init(struct write_verifier *verifier, const struct export *export,
			 struct shm_table *records);

/* Returns the verifier for replies to the client. Each change adds 1 to it. */
static inline uint64_t
write_verifier_get(const struct write_verifier *verifier)
{
	return *verifier->value;
}

/*
 * Makes the client resend the data that was acknowledged under the verifier `acknowledged`. If the
 * verifier has changed since, the client will do so anyway, and nothing happens. `server` and
 * `cause` are for the log.
 */
void write_verifier_change(struct write_verifier *verifier, uint64_t acknowledged,
			   const union address *server, const char *cause);

/*
 * Records the verifier `value` in the NAS's reply to a WRITE or COMMIT, and logs if it has begun to
 * change repeatedly.
 */
void write_verifier_check_node(struct write_verifier *verifier, struct request *request,
			       uint64_t value, int64_t now);

/* Returns whether WRITEs must be sent FILE_SYNC because a node's verifier keeps changing. */
static inline bool
write_verifier_needs_sync(const struct write_verifier *verifier, int64_t now)
{
	return now < verifier->sync_until;
}

#endif
