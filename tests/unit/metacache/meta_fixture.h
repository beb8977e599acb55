/*
 * A test fixture: a metadata cache with one export, and functions that stand in for the NAS and the
 * client. A handle is a string, and a directory's handle begins with a slash. Only one thread may
 * use the fixture.
 */
#ifndef TESTS_UNIT_METACACHE_META_FIXTURE_H
#define TESTS_UNIT_METACACHE_META_FIXTURE_H

#include "metacache/metacache.h"
#include "tests/unit/nfs/check.h"

#define SECONDS(count) ((int64_t)(count)*META_SECOND)
#define START SECONDS(1700000000)
#define DAY SECONDS(86400)
#define MIB (UINT64_C(1) << 20)
#define FOREVER ((struct meta_policy){ true, META_FOREVER, META_FOREVER })
#define NO_TTL ((struct meta_policy){ true, 0, SECONDS(60) })
#define MISS (-1)

struct meta_fixture {
	struct metacache *cache;
	struct meta_export *export;
	struct nas_clock *clock;
	int64_t now; /* each call advances it slightly */
	uint32_t uid;

	/* The next replies use these values. */
	int64_t sent_at; /* 0 means `now` */
	int64_t ctime;
	int64_t age; /* that another host gives the version */
	uint64_t size;
	uint32_t owner, mode;
};

extern struct meta_fixture fixture;

/*
 * Replaces any earlier cache with a new one, without resetting fixture.now. The new cache already
 * knows that the NAS's clock agrees with ours. Objects have a ctime of a week ago.
 */
void fixture_open(uint64_t limit, struct meta_policy policy, const struct subtree_rule *rules,
		  size_t count);
int fixture_close(void **state);

#define META_TEST(name) cmocka_unit_test_teardown(name, fixture_close)

nfs_fh3 fh(const char *handle);

/*
 * These insert a reply from the NAS. A `child` of NULL gives NFS3ERR_NOENT. In a listing, each name
 * is also its own handle.
 */
void insert_getattr(const char *handle);
void insert_lookup(const char *dir, const char *name, const char *child);
void insert_access(const char *handle, uint32_t allowed);
void insert_readlink(const char *handle, const char *target);
void insert_listing(const char *dir, const char *const *names, size_t count);

/*
 * insert_acl() gives lists with entries for the owner and for `named_uid`. insert_acl_error() gives
 * only an NFS status or an RPC result.
 */
void insert_acl(const char *handle, uint32_t mask, uint32_t named_uid);
void insert_acl_error(const char *handle, nfsstat3 status, enum rpc_result result);

/*
 * These import the reply to a call that another host sent at most `ago` ago, and at least two
 * seconds less. They return whether it answers the call.
 */
bool import_lookup(const char *dir, const char *name, const char *child, int64_t ago);
bool import_access(const char *handle, uint32_t allowed, int64_t ago);

/* Each of these begins and ends one local mutation. */
void do_write(const char *handle);
void do_setacl(const char *handle);
void do_create(const char *dir, const char *name);
void do_refused_truncation(const char *dir, const char *name);
void do_remove(const char *dir, const char *name);
void do_rename(const char *from, const char *to, const char *name, const char *object);

/* These return what the cache answers, or MISS. */
int64_t cached_size(const char *handle);
int64_t cached_lookup(const char *dir, const char *name);
int64_t cached_access(const char *handle);

/*
 * Inserts a reply to an ACCESS of all bits that allows only `allowed`. Returns true if the cache
 * then serves that reply while the NAS is reachable.
 */
bool access_reply_is_cached(const char *handle, uint32_t allowed);

/* Returns the `named_uid` of lists from insert_acl(), or else reply_reported_status(), or MISS. */
int64_t cached_acl_user(const char *handle, uint32_t mask);

/*
 * These return text that is valid until the next call, or "miss". cached_names() reads up to `max`
 * names and advances *cookie past them.
 */
const char *cached_readlink(const char *handle);
const char *cached_names(const char *dir, uint64_t *cookie, size_t max);

#endif
