/* For how long what is cached may be trusted without asking. doc/caching.md has the rules. Pure. */
#ifndef METACACHE_POLICY_H
#define METACACHE_POLICY_H

#include <stdbool.h>
#include <stdint.h>

#include "nfs/wire.h"

/* Times in the cache are nanoseconds, and instants count from 1970. */
#define META_SECOND INT64_C(1000000000)
#define META_FOREVER INT64_MAX

struct policy {
	bool cache;
	int64_t ttl, dir_ttl;
};

bool policy_equal(struct policy a, struct policy b);

/* One that allows only what both do. */
struct policy policy_strictest(struct policy a, struct policy b);

/* For how long attributes are used without asking, if they were so old when they were checked. */
int64_t policy_trust(const struct policy *policy, ftype3 type, int64_t unchanged_for);
int64_t policy_directory_trust(const struct policy *policy);

/* For what can change while ctime does not, such as who may read. */
int64_t policy_answer_life(const struct policy *policy);

bool version_equal(const fattr3 *a, const fattr3 *b);
bool version_was(const fattr3 *attributes, const pre_op_attr *before);

#endif
