/*
 * What the NAS has answered to GETACL. Most objects have one of a few ACLs, so each is kept once,
 * and a node holds its number. Any thread.
 */
#ifndef METACACHE_ACL_CACHE_H
#define METACACHE_ACL_CACHE_H

#include <pthread.h>

#include "metacache/hashtable.h"
#include "metacache/mem_account.h"
#include "nfs/acl.h"
#include "nfs/rpc.h"

#define ACL_NUMBER_BITS 13
#define ACL_NUMBERS (1U << ACL_NUMBER_BITS)
#define NO_ACL 0

/* Stands for all ACLs that came while the numbers were taken. A node then holds a pointer. */
#define ACL_UNNUMBERED (ACL_NUMBERS - 1)

/* All that Linux's client can take. */
#define ACL_CACHE_MAX_SIZE (2 * ACL_LIST_SIZE(1024))

struct acl_value {
	nfsstat3 status;        /* NFS3_OK, or NFS3ERR_NOTSUPP with empty lists */
	uint32_t mask;          /* the whole lists that it stands for; any other is empty */
	struct acl_lists lists; /* after acl_xor_owners() */
};

struct cached_acl {
	struct hashtable_item hash_item;
	uint64_t serial; /* no other has had it */
	uint32_t refcount;
	uint16_t number;
	struct acl_value value;
	char data[];
};

/* The slot of a number that is held may be read without the lock. */
struct acl_cache {
	pthread_mutex_t lock;
	struct mem_account *account;
	struct hashtable table;
	uint64_t serial;
	unsigned next_number, numbers_used;
	struct cached_acl *by_number[ACL_NUMBERS];
};

/* That an export's NAS has no NFSACL, in the words of its RPC layer. */
struct acl_unsupported {
	pthread_mutex_t lock;
	_Atomic int64_t at; /* or 0 */
	struct rpc_status status;
};

/* The rest must be zeros. */
void acl_cache_init(struct acl_cache *cache, struct mem_account *account);
void acl_cache_clear(struct acl_cache *cache);

/* Returns a hold, or NULL if it is too long or there is no room. */
struct cached_acl *acl_cache_add(struct acl_cache *cache, const struct acl_value *value);

/* Both accept NULL. */
struct cached_acl *acl_cache_hold(struct acl_cache *cache, struct cached_acl *cached);
void acl_cache_release(struct acl_cache *cache, struct cached_acl *cached);

/* Whether a mask asks for whole lists and nothing else, as Linux's do. No other is cached. */
bool acl_mask_is_whole(uint32_t mask);

/* Whether both can be true of one object at one time. */
bool acl_values_consistent(const struct acl_value *a, const struct acl_value *b);

void acl_unsupported_set(struct acl_unsupported *unsupported, struct rpc_status status, int64_t at);

/* Returns when it was said, or 0. */
int64_t acl_unsupported_get(struct acl_unsupported *unsupported, struct rpc_status *status);

#endif
