#include "metacache/acls.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

void
acls_init(struct acls *acls, struct room *room)
{
	pthread_mutex_init(&acls->lock, NULL);
	acls->room = room;
}

void
acls_clear(struct acls *acls)
{
	assert(acls->table.count == 0);
	table_clear(&acls->table);
	pthread_mutex_destroy(&acls->lock);
}

static uint64_t
hash_of(const struct acl *acl)
{
	return XXH3_64bits(acl->lists.data, acl->lists.size);
}

static uint64_t
hash_of_link(const struct table_link *link)
{
	return hash_of(&((const struct kept_acl *)link)->acl);
}

/* Residents and guests share it, and it goes with the last of them. */
static struct tenant
tenant_of(const struct acls *acls)
{
	return (struct tenant){ acls->room, true };
}

static size_t
cost_of(const struct acl *acl)
{
	return room_cost(sizeof(struct kept_acl) + acl->lists.size) + TABLE_ITEM_COST;
}

static struct kept_acl *
find(const struct acls *acls, const struct acl *acl, uint64_t hash)
{
	for (struct table_link *link = table_chain(&acls->table, hash); link != NULL;
	     link = link->next) {
		struct kept_acl *kept = (struct kept_acl *)link;

		if (kept->acl.mask == acl->mask && acl_agrees(&kept->acl, acl))
			return kept;
	}
	return NULL;
}

static uint16_t
take_number(struct acls *acls, struct kept_acl *kept)
{
	if (acls->numbered == ACL_UNNUMBERED - 1)
		return ACL_UNNUMBERED;
	while (acls->hand == NO_ACL || acls->slots[acls->hand] != NULL)
		acls->hand = (acls->hand + 1) % ACL_UNNUMBERED;
	acls->slots[acls->hand] = kept;
	acls->numbered++;
	return (uint16_t)acls->hand;
}

static struct kept_acl *
insert(struct acls *acls, const struct acl *acl, uint64_t hash)
{
	struct kept_acl *kept;

	if (!room_take(tenant_of(acls), cost_of(acl)))
		return NULL;
	kept = calloc(1, sizeof(*kept) + acl->lists.size);
	if (kept == NULL || !table_insert(&acls->table, &kept->link, hash, hash_of_link)) {
		free(kept);
		room_give(tenant_of(acls), cost_of(acl));
		return NULL;
	}
	kept->serial = ++acls->serial;
	kept->number = take_number(acls, kept);
	kept->acl = *acl;
	kept->acl.lists.data = memcpy(kept->data, acl->lists.data, acl->lists.size);
	return kept;
}

struct kept_acl *
acls_add(struct acls *acls, const struct acl *acl)
{
	uint64_t hash = hash_of(acl);
	struct kept_acl *kept;

	if (acl->lists.size > ACL_KEPT_MAX)
		return NULL;
	pthread_mutex_lock(&acls->lock);
	kept = find(acls, acl, hash);
	if (kept == NULL)
		kept = insert(acls, acl, hash);
	if (kept != NULL)
		kept->holds++;
	pthread_mutex_unlock(&acls->lock);
	return kept;
}

struct kept_acl *
acls_hold(struct acls *acls, struct kept_acl *kept)
{
	if (kept != NULL) {
		pthread_mutex_lock(&acls->lock);
		kept->holds++;
		pthread_mutex_unlock(&acls->lock);
	}
	return kept;
}

void
acls_release(struct acls *acls, struct kept_acl *kept)
{
	if (kept == NULL)
		return;
	pthread_mutex_lock(&acls->lock);
	if (--kept->holds == 0) {
		if (kept->number != ACL_UNNUMBERED) {
			acls->slots[kept->number] = NULL;
			acls->numbered--;
		}
		table_remove(&acls->table, &kept->link, hash_of(&kept->acl));
		room_give(tenant_of(acls), cost_of(&kept->acl));
		free(kept);
	}
	pthread_mutex_unlock(&acls->lock);
}

bool
acl_mask_is_whole(uint32_t mask)
{
	return mask == ACL_MASK_ACCESS || mask == ACL_MASK_DEFAULT ||
	       mask == (ACL_MASK_ACCESS | ACL_MASK_DEFAULT);
}

bool
acl_agrees(const struct acl *a, const struct acl *b)
{
	return a->status == b->status && acl_equal(a->lists, b->lists, a->mask & b->mask);
}

void
acl_refusal_set(struct acl_refusal *refusal, struct rpc_status status, int64_t at)
{
	pthread_mutex_lock(&refusal->lock);
	refusal->status = status;
	refusal->at = at;
	pthread_mutex_unlock(&refusal->lock);
}

int64_t
acl_refusal_get(struct acl_refusal *refusal, struct rpc_status *status)
{
	int64_t at;

	if (refusal->at == 0)
		return 0;
	pthread_mutex_lock(&refusal->lock);
	*status = refusal->status;
	at = refusal->at;
	pthread_mutex_unlock(&refusal->lock);
	return at;
}
