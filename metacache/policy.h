/* For how long what is cached may be trusted without asking. doc/caching.md has the rules. Pure. */
#ifndef METACACHE_POLICY_H
#define METACACHE_POLICY_H

#include <stdbool.h>
#include <stdint.h>

#include "nfs/wire.h"

/* Times in the cache are nanoseconds, and instants count from 1970. */
#define META_SECOND INT64_C(1000000000)
#define META_FOREVER INT64_MAX

/* Longer than the tick of any file system's clock. */
#define POLICY_RIPENING (2 * META_SECOND)

struct policy {
	bool cache;
	int64_t ttl, dir_ttl;
};

bool policy_equal(struct policy a, struct policy b);

/* One that allows only what both do. */
struct policy policy_strictest(struct policy a, struct policy b);

/* For how long after `checked_at` attributes may answer a GETATTR or LOOKUP. */
int64_t policy_trust(const struct policy *policy, const fattr3 *attributes, int64_t checked_at);
int64_t policy_directory_trust(const struct policy *policy);

/* And for how long they vouch for what belongs to their version: listings, targets, data. */
int64_t policy_vouch(const struct policy *policy, const fattr3 *attributes, int64_t checked_at);

/* For what can change while ctime does not, such as who may read. */
int64_t policy_answer_life(const struct policy *policy);

/*
 * Whether what was read at `read_at` is all of a version that was first seen at `seen_at`. Until
 * then, a second change within one tick of the NAS's clock could hide behind the same times.
 */
bool version_is_ripe(const fattr3 *attributes, int64_t seen_at, int64_t read_at);

bool version_equal(const fattr3 *a, const fattr3 *b);
bool version_was(const fattr3 *attributes, const pre_op_attr *before);

#endif
