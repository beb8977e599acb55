/*
 * Which nodes hold uncommitted data of which files, and the one write verifier that the client sees
 * for an export. The verifier changes when such data may be lost, which has the client write it
 * again (RFC 1813 section 3.3.7). Any thread.
 */
#ifndef PROXY_ROUTER_LEDGER_H
#define PROXY_ROUTER_LEDGER_H

#include "nfs/credential.h"
#include "nfs/handle.h"

/* A file's uncommitted data on one node, as of one moment. */
struct debt {
	uint32_t node;
	uint64_t node_verifier;
	uint64_t our_verifier; /* under which the last of it was acknowledged */
	uint64_t serial;       /* of that last write */
};

struct ledger;

/* The first verifier must differ from those of earlier runs. */
struct ledger *ledger_new(uint64_t verifier);
void ledger_free(struct ledger *ledger);

/* It goes up by one with each change. */
uint64_t ledger_verifier(const struct ledger *ledger);

/* While it is, writes are to be made stable at once. */
bool ledger_full(const struct ledger *ledger);

/* Notes an unstable write, and returns the verifier under which to acknowledge it. */
uint64_t ledger_wrote(struct ledger *ledger, const nfs_fh3 *file, const struct credential *writer,
		      uint32_t node, uint64_t node_verifier, int64_t now);

/* Returns a copy of the file's debts, for the caller to free; NULL if it has none. */
struct debt *ledger_debts(struct ledger *ledger, const nfs_fh3 *file, size_t *count);

/* Strikes a debt off, unless the file has been written on that node since. */
void ledger_settle(struct ledger *ledger, const nfs_fh3 *file, const struct debt *debt, bool lost);

/* Finds a file that has not been written, nor found this way, since `before`. */
bool ledger_find_neglected(struct ledger *ledger, int64_t before, int64_t now, struct handle *file,
			   struct credential *writer);

/* Has the files that a node is owed a COMMIT for count as neglected. Returns how many they are. */
size_t ledger_recall(struct ledger *ledger, uint32_t node);

#endif
