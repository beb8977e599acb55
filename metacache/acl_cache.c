#include "metacache/acl_cache.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

void
acl_cache_init(struct acl_cache *cache, struct mem_account *account)
{
	pthread_mutex_init(&cache->lock, NULL);
	cache->account = account;
}

void
acl_cache_clear(struct acl_cache *cache)
{
	assert(cache->table.count == 0);
	hashtable_clear(&cache->table);
	pthread_mutex_destroy(&cache->lock);
}

static uint64_t
hash_value(const struct acl_value *value)
{
	return XXH3_64bits(value->lists.data, value->lists.size);
}

static uint64_t
hash_item(const struct hashtable_item *item)
{
	return hash_value(&((const struct cached_acl *)item)->value);
}

/* Protected and probationary inodes share ACLs, so no ACL counts as protected memory. */
static struct mem_owner
acl_owner(const struct acl_cache *cache)
{
	return (struct mem_owner){ cache->account, true };
}

static size_t
acl_cost(const struct acl_value *value)
{
	return mem_account_cost(sizeof(struct cached_acl) + value->lists.size) +
	       HASHTABLE_ITEM_COST;
}

static struct cached_acl *
find(const struct acl_cache *cache, const struct acl_value *value, uint64_t hash)
{
	for (struct hashtable_item *item = hashtable_chain(&cache->table, hash); item != NULL;
	     item = item->next) {
		struct cached_acl *cached = (struct cached_acl *)item;

		if (cached->value.mask == value->mask &&
		    acl_values_consistent(&cached->value, value))
			return cached;
	}
	return NULL;
}

static uint16_t
assign_number(struct acl_cache *cache, struct cached_acl *cached)
{
	if (cache->numbers_used == ACL_UNNUMBERED - 1)
		return ACL_UNNUMBERED;
	while (cache->next_number == NO_ACL || cache->by_number[cache->next_number] != NULL)
		cache->next_number = (cache->next_number + 1) % ACL_UNNUMBERED;
	cache->by_number[cache->next_number] = cached;
	cache->numbers_used++;
	return (uint16_t)cache->next_number;
}

static struct cached_acl *
insert(struct acl_cache *cache, const struct acl_value *value, uint64_t hash)
{
	struct cached_acl *cached;

	if (!mem_account_charge(acl_owner(cache), acl_cost(value)))
		return NULL;
	cached = calloc(1, sizeof(*cached) + value->lists.size);
	if (cached == NULL ||
	    !hashtable_insert(&cache->table, &cached->hash_item, hash, hash_item)) {
		free(cached);
		mem_account_uncharge(acl_owner(cache), acl_cost(value));
		return NULL;
	}
	cached->serial = ++cache->serial;
	cached->number = assign_number(cache, cached);
	cached->value = *value;
	cached->value.lists.data = memcpy(cached->data, value->lists.data, value->lists.size);
	return cached;
}

struct cached_acl *
acl_cache_add(struct acl_cache *cache, const struct acl_value *value)
{
	uint64_t hash = hash_value(value);
	struct cached_acl *cached;

	if (value->lists.size > ACL_CACHE_MAX_SIZE)
		return NULL;
	pthread_mutex_lock(&cache->lock);
	cached = find(cache, value, hash);
	if (cached == NULL)
		cached = insert(cache, value, hash);
	if (cached != NULL)
		cached->refcount++;
	pthread_mutex_unlock(&cache->lock);
	return cached;
}

struct cached_acl *
acl_cache_hold(struct acl_cache *cache, struct cached_acl *cached)
{
	if (cached != NULL) {
		pthread_mutex_lock(&cache->lock);
		cached->refcount++;
		pthread_mutex_unlock(&cache->lock);
	}
	return cached;
}

void
acl_cache_release(struct acl_cache *cache, struct cached_acl *cached)
{
	if (cached == NULL)
		return;
	pthread_mutex_lock(&cache->lock);
	if (--cached->refcount == 0) {
		if (cached->number != ACL_UNNUMBERED) {
			cache->by_number[cached->number] = NULL;
			cache->numbers_used--;
		}
		hashtable_remove(&cache->table, &cached->hash_item, hash_value(&cached->value));
		mem_account_uncharge(acl_owner(cache), acl_cost(&cached->value));
		free(cached);
	}
	pthread_mutex_unlock(&cache->lock);
}

bool
acl_mask_is_whole(uint32_t mask)
{
	return mask == ACL_MASK_ACCESS || mask == ACL_MASK_DEFAULT ||
	       mask == (ACL_MASK_ACCESS | ACL_MASK_DEFAULT);
}

bool
acl_values_consistent(const struct acl_value *a, const struct acl_value *b)
{
	return a->status == b->status && acl_equal(a->lists, b->lists, a->mask & b->mask);
}

void
acl_unsupported_set(struct acl_unsupported *unsupported, struct rpc_status status, int64_t at)
{
	pthread_mutex_lock(&unsupported->lock);
	unsupported->status = status;
	unsupported->at = at;
	pthread_mutex_unlock(&unsupported->lock);
}

int64_t
acl_unsupported_get(struct acl_unsupported *unsupported, struct rpc_status *status)
{
	int64_t at;

	if (unsupported->at == 0)
		return 0;
	pthread_mutex_lock(&unsupported->lock);
	*status = unsupported->status;
	at = unsupported->at;
	pthread_mutex_unlock(&unsupported->lock);
	return at;
}
