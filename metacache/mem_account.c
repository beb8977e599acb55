#include "metacache/mem_account.h"

#include <stdlib.h>

/* An eighth of the memory is left to probationary inodes, so that new files can be cached. */
static uint64_t
protected_limit(const struct mem_account *account)
{
	return account->limit / 8 * 7;
}

static bool
add_within(_Atomic uint64_t *count, size_t bytes, uint64_t limit)
{
	uint64_t before = *count;

	do {
		if (before + bytes > limit)
			return false;
	} while (!atomic_compare_exchange_weak(count, &before, before + bytes));
	return true;
}

size_t
mem_account_cost(size_t size)
{
	/* glibc adds a word, and rounds up to 16 bytes. */
	return size > 0 ? (size + sizeof(size_t) + 15) & ~(size_t)15 : 0;
}

bool
mem_account_promote(struct mem_account *account, size_t bytes)
{
	return add_within(&account->protected_bytes, bytes, protected_limit(account));
}

bool
mem_account_charge(struct mem_owner owner, size_t bytes)
{
	if (!add_within(&owner.account->used, bytes, owner.account->limit))
		return false;
	if (owner.probationary || mem_account_promote(owner.account, bytes))
		return true;
	owner.account->used -= bytes;
	return false;
}

void
mem_account_uncharge(struct mem_owner owner, size_t bytes)
{
	owner.account->used -= bytes;
	if (!owner.probationary)
		owner.account->protected_bytes -= bytes;
}

void *
mem_account_alloc(struct mem_owner owner, size_t size)
{
	return mem_account_realloc(owner, NULL, 0, size);
}

void *
mem_account_realloc(struct mem_owner owner, void *memory, size_t size, size_t new_size)
{
	size_t growth = mem_account_cost(new_size) - mem_account_cost(size);

	if (!mem_account_charge(owner, growth))
		return NULL;
	memory = realloc(memory, new_size);
	if (memory == NULL)
		mem_account_uncharge(owner, growth);
	return memory;
}

void
mem_account_free(struct mem_owner owner, void *memory, size_t size)
{
	free(memory);
	mem_account_uncharge(owner, mem_account_cost(size));
}

bool
mem_account_can_protect(const struct mem_account *account)
{
	/* Leave space for the protected inodes to grow, with names and access entries. */
	return account->protected_bytes < protected_limit(account) - account->limit / 32;
}

bool
mem_account_is_nearly_full(const struct mem_account *account)
{
	return account->used > account->limit - account->limit / 32;
}

bool
mem_account_is_over_limit(const struct mem_account *account)
{
	return account->used > account->limit ||
	       account->protected_bytes > protected_limit(account);
}
