/*
 * Accounts for the memory of the metadata cache. Memory is charged before it is allocated, so the
 * limit is hard. Any thread may call these functions.
 *
 * An inode that is created while the cache is less than about 85% full is protected, and stays for
 * as long as it is used. Later ones are probationary, and share the remaining memory. So a scan of
 * many files displaces only probationary inodes; see icache_evict.h.
 */
#ifndef METACACHE_MEM_ACCOUNT_H
#define METACACHE_MEM_ACCOUNT_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct mem_account {
	_Atomic uint64_t limit;
	_Atomic uint64_t used, protected_bytes;
};

/* A mem_owner says which account to charge, and whether the bytes count as protected. */
struct mem_owner {
	struct mem_account *account;
	bool probationary;
};

/* Returns the memory that malloc() really uses for `size` bytes. */
size_t mem_account_cost(size_t size);

/* Returns false, and charges nothing, if `bytes` would exceed the limit or the protected share. */
bool mem_account_charge(struct mem_owner owner, size_t bytes);
void mem_account_uncharge(struct mem_owner owner, size_t bytes);

/*
 * These work like malloc(), realloc() and free(), and keep the account. The first two return NULL
 * if the limit would be exceeded. `size` is the current size, and `new_size` must be larger.
 */
void *mem_account_alloc(struct mem_owner owner, size_t size);
void *mem_account_realloc(struct mem_owner owner, void *memory, size_t size, size_t new_size);
void mem_account_free(struct mem_owner owner, void *memory, size_t size);

/* Counts probationary bytes as protected. Returns false if they do not fit the protected share. */
bool mem_account_promote(struct mem_account *account, size_t bytes);

/* Returns true if a new inode may be protected. */
bool mem_account_can_protect(const struct mem_account *account);

/* Returns true if eviction should run. */
bool mem_account_is_nearly_full(const struct mem_account *account);

/* Returns true if the limit was lowered below what is charged. */
bool mem_account_is_over_limit(const struct mem_account *account);

#endif
