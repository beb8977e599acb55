/*
 * A cache with one export, and a NAS played by hand. A handle is a string, and a directory's begins
 * with a slash. One thread.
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
	int64_t now; /* every call moves it on by a little */
	uint32_t uid;

	/* Of the replies to come. */
	int64_t sent_at; /* unless 0 */
	int64_t ctime;
	uint64_t size;
	uint32_t owner, mode;
};

extern struct meta_fixture fixture;

/*
 * Frees any earlier cache, and leaves the clock running. The new one knows that the NAS's clock
 * agrees with ours, and objects are a week old.
 */
void fixture_open(uint64_t limit, struct meta_policy policy, const struct subtree_rule *rules,
		  size_t count);
int fixture_close(void **state);

nfs_fh3 fh(const char *handle);

/* The NAS replies. A `child` of NULL is absent. Listed names are their own handles. */
void insert_getattr(const char *handle);
void insert_lookup(const char *dir, const char *name, const char *child);
void insert_access(const char *handle, uint32_t allowed);
void insert_readlink(const char *handle, const char *target);
void insert_listing(const char *dir, const char *const *names, size_t count);

/* Each list names the owner and one other user. insert_acl_error() gives only a status or a
 * verdict. */
void insert_acl(const char *handle, uint32_t mask, uint32_t named_uid);
void insert_acl_error(const char *handle, nfsstat3 status, enum rpc_result result);

/* Our own changes, from beginning to end. */
void do_write(const char *handle);
void do_setacl(const char *handle);
void do_create(const char *dir, const char *name);
void do_refused_truncation(const char *dir, const char *name);
void do_remove(const char *dir, const char *name);
void do_rename(const char *from, const char *to, const char *name, const char *object);

/* What the cache answers, or MISS. */
int64_t cached_size(const char *handle);
int64_t cached_lookup(const char *dir, const char *name);
int64_t cached_access(const char *handle);

/* After the NAS has allowed just that of all bits: whether the cache gives the answer again. */
bool access_reply_is_cached(const char *handle, uint32_t allowed);

/* The user that it names, or a status as the figures count it. The lists must be insert_acl()'s. */
int64_t cached_acl_user(const char *handle, uint32_t mask);

/* Or "miss". These last until the next call. The cookie moves on by `most` names. */
const char *cached_readlink(const char *handle);
const char *cached_names(const char *dir, uint64_t *cookie, size_t max);

#endif
