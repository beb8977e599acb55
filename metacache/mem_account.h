/*
 * The cache's bytes, and who may have them. Memory is counted before it is taken, so the limit is
 * hard. Any thread.
 *
 * What comes while there is room is a resident, and stays for as long as it is in use. What comes
 * later is a guest, and makes way for the next. So a scan displaces only other guests.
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

/* On whose account memory is taken. */
struct mem_owner {
	struct mem_account *account;
	bool probationary;
};

/* What an allocation of this size really takes. */
size_t mem_account_cost(size_t size);

bool mem_account_charge(struct mem_owner owner, size_t bytes);
void mem_account_uncharge(struct mem_owner owner, size_t bytes);

/* Like realloc(), within the limit. The new size is larger, or 0 to free. */
void *mem_account_realloc(struct mem_owner owner, void *memory, size_t size, size_t new_size);

/* Moves a guest's bytes to the residents' account, if they fit there. */
bool mem_account_promote(struct mem_account *account, size_t bytes);

/* Whether a newcomer may be a resident. */
bool mem_account_can_protect(const struct mem_account *account);

/* Whether something should be evicted. */
bool mem_account_is_nearly_full(const struct mem_account *account);

/* Whether it holds more than its limit would have let in. */
bool mem_account_is_over_limit(const struct mem_account *account);

#endif
