/*
 * The cached replies to GETACL. Most objects have one of a few ACLs, so each distinct ACL is stored
 * once with a reference count, and an inode holds only its small number. Any thread may call these
 * functions.
 */
#ifndef METACACHE_ACL_CACHE_H
#define METACACHE_ACL_CACHE_H

#include <pthread.h>

#include "metacache/hashtable.h"
#include "metacache/mem_account.h"
#include "nfs/acl.h"
#include "nfs/rpc.h"

#define ACL_NUMBER_BITS 12
#define ACL_NUMBERS (1U << ACL_NUMBER_BITS)
#define NO_ACL 0

/*
 * An ACL that is added while all numbers are in use gets this one. An inode then points to the ACL
 * from inode_extras.acl.
 */
#define ACL_UNNUMBERED (ACL_NUMBERS - 1)

/* The Linux client accepts no larger ACLs, so they are not cached. */
#define ACL_CACHE_MAX_SIZE (2 * ACL_LIST_SIZE(1024))

struct acl_value {
	nfsstat3 status;        /* NFS3_OK, or NFS3ERR_NOTSUPP with empty lists */
	uint32_t mask;          /* the lists that are known; any other is empty */
	struct acl_lists lists; /* after acl_xor_owners() */
};

struct cached_acl {
	struct hashtable_item hash_item;
	uint64_t serial; /* never reused, unlike `number` */
	uint32_t refcount;
	uint16_t number;
	struct acl_value value;
	char data[];
};

/* A thread that holds a reference to an ACL may read its entry of `by_number` without the lock. */
struct acl_cache {
	pthread_mutex_t lock;
	struct mem_account *account;
	struct hashtable table;
	uint64_t serial;
	unsigned next_number, numbers_used;
	struct cached_acl *by_number[ACL_NUMBERS];
};

/* An acl_unsupported caches the RPC error of a NAS that does not serve NFSACL. */
struct acl_unsupported {
	pthread_mutex_t lock;
	_Atomic int64_t at; /* when the failed call was sent; or 0 */
	struct rpc_status status;
};

/* `cache` must be zeroed. */
void acl_cache_init(struct acl_cache *cache, struct mem_account *account);
void acl_cache_clear(struct acl_cache *cache);

/* Finds or adds `value`. Returns a reference, or NULL if it is too large or memory is short. */
struct cached_acl *acl_cache_add(struct acl_cache *cache, const struct acl_value *value);

/* These take and drop a reference. Both accept NULL. */
struct cached_acl *acl_cache_hold(struct acl_cache *cache, struct cached_acl *cached);
void acl_cache_release(struct acl_cache *cache, struct cached_acl *cached);

/* Returns true if `mask` asks for whole lists only, as Linux does. Other masks are not cached. */
bool acl_mask_is_whole(uint32_t mask);

/* Returns true if `a` and `b` agree on the status and on the lists that both have. */
bool acl_values_consistent(const struct acl_value *a, const struct acl_value *b);

void acl_unsupported_set(struct acl_unsupported *unsupported, struct rpc_status status, int64_t at);

/* Returns `at` and sets *status, or returns 0 if no error is cached. */
int64_t acl_unsupported_get(struct acl_unsupported *unsupported, struct rpc_status *status);

#endif
