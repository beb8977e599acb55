#include "metacache/node.h"

#include <string.h>

/* Past it, the oldest makes way. */
#define MAX_GRANTS 64

_Static_assert(USERS_MAX < 1 << 15, "a grant has room for the number of any user");

/* A reader that has asked for no page in this time has gone. */
#define READER_PATIENCE (600 * META_SECOND)

fattr3
node_attributes(const struct node *node)
{
	bool is_device = type_is_device(node->type);

	return (fattr3){ .type = node->type,
			 .mode = node->mode,
			 .nlink = node->nlink,
			 .uid = node->uid,
			 .gid = node->gid,
			 .size = is_device ? 0 : node->size,
			 .used = node->used,
			 .rdev = is_device ? node->rdev : (specdata3){ 0 },
			 .fsid = node->fsid,
			 .fileid = node->fileid,
			 .atime = node->atime,
			 .mtime = node->mtime,
			 .ctime = node->ctime };
}

void
node_set_attributes(struct node *node, const fattr3 *attributes)
{
	node->type = attributes->type;
	node->mode = attributes->mode;
	node->nlink = attributes->nlink;
	node->uid = attributes->uid;
	node->gid = attributes->gid;
	if (type_is_device(attributes->type))
		node->rdev = attributes->rdev;
	else
		node->size = attributes->size;
	node->used = attributes->used;
	node->fsid = attributes->fsid;
	node->fileid = attributes->fileid;
	node->atime = attributes->atime;
	node->mtime = attributes->mtime;
	node->ctime = attributes->ctime;
}

size_t
node_cost(size_t handle_size)
{
	return room_cost(offsetof(struct node, handle) + handle_size) + TABLE_ITEM_COST;
}

static size_t
target_size(const struct extras *extras)
{
	return extras->target != NULL ? strlen(extras->target) + 1 : 0;
}

static size_t
fact_size(const struct fact *fact)
{
	return fact != NULL ? sizeof(*fact) : 0;
}

size_t
node_bytes(const struct node *node)
{
	const struct extras *extras = node->extras;
	size_t bytes = node_cost(node->handle_size);

	if (extras == NULL)
		return bytes;
	bytes += room_cost(sizeof(*extras)) +
		 room_cost(extras->grant_count * sizeof(struct grant)) +
		 room_cost(target_size(extras));
	for (int kind = 0; kind < FACT_KINDS; kind++)
		bytes += room_cost(fact_size(extras->facts[kind]));
	return bytes + (extras->names != NULL ? extras->names->bytes : 0) +
	       (extras->retired != NULL ? extras->retired->bytes : 0);
}

struct kept_acl *
node_acl(const struct node *node, const struct acls *acls)
{
	return node->acl == ACL_UNNUMBERED ? node->extras->acl : acls->slots[node->acl];
}

struct extras *
node_extras(struct node *node, struct room *room)
{
	if (node->extras == NULL) {
		node->extras = room_resize(node_tenant(node, room), NULL, 0, sizeof(struct extras));
		if (node->extras != NULL)
			*node->extras = (struct extras){ 0 };
	}
	return node->extras;
}

static struct grant *
find_grant(const struct node *node, uint16_t user)
{
	if (node->grant.user == user)
		return (struct grant *)&node->grant;
	for (uint32_t i = 0; node->extras != NULL && i < node->extras->grant_count; i++)
		if (node->extras->grants[i].user == user)
			return &node->extras->grants[i];
	return NULL;
}

struct grant
node_grant(const struct node *node, const struct users *users, uint16_t user, int64_t life,
	   int64_t now)
{
	const struct grant *grant = user != NO_USER ? find_grant(node, user) : NULL;

	if (grant != NULL && now - grant->at * META_SECOND < life &&
	    grant->at >= users_since(users, user))
		return *grant;
	return (struct grant){ .at = (uint32_t)(now / META_SECOND), .user = user };
}

static struct grant *
new_grant(struct node *node, struct room *room)
{
	struct extras *extras = node_extras(node, room);
	struct grant *oldest = &node->grant, *grants = NULL;

	if (extras == NULL)
		return oldest;
	if (extras->grant_count < MAX_GRANTS)
		grants = room_resize(node_tenant(node, room), extras->grants,
				     extras->grant_count * sizeof(*grants),
				     (extras->grant_count + 1) * sizeof(*grants));
	if (grants != NULL) {
		extras->grants = grants;
		return &grants[extras->grant_count++];
	}
	for (uint32_t i = 0; i < extras->grant_count; i++)
		if (extras->grants[i].at < oldest->at)
			oldest = &extras->grants[i];
	return oldest;
}

void
node_set_grant(struct node *node, struct room *room, struct grant grant)
{
	struct grant *slot;

	if (grant.user == NO_USER)
		return;
	slot = find_grant(node, grant.user);
	if (slot == NULL)
		slot = node->grant.user == NO_USER ? &node->grant : new_grant(node, room);
	*slot = grant;
}

bool
grant_allows(struct grant grant, enum deed deed)
{
	bool search = (grant.deeds & DEED_SEARCH) || (grant.allowed & ACCESS3_LOOKUP);
	bool read = (grant.deeds & (DEED_LIST | DEED_READ)) || (grant.allowed & ACCESS3_READ);

	if (deed == DEED_GET_ACL)
		return (grant.deeds & DEED_GET_ACL) != 0;
	if (deed == DEED_LIST_PLUS)
		return (grant.deeds & DEED_LIST_PLUS) || (search && read);
	return deed == DEED_SEARCH ? search : read;
}

static void
forget_target(struct node *node, struct room *room)
{
	struct extras *extras = node->extras;

	extras->target =
		room_resize(node_tenant(node, room), extras->target, target_size(extras), 0);
}

void
node_set_target(struct node *node, struct room *room, const char *target)
{
	struct extras *extras = node_extras(node, room);
	size_t size = strlen(target) + 1;

	if (extras == NULL)
		return;
	forget_target(node, room);
	extras->target = room_resize(node_tenant(node, room), NULL, 0, size);
	if (extras->target != NULL)
		memcpy(extras->target, target, size);
}

void
node_set_fact(struct node *node, struct room *room, enum fact_kind kind, const struct fact *fact)
{
	struct extras *extras = node_extras(node, room);

	if (extras != NULL && extras->facts[kind] == NULL)
		extras->facts[kind] = room_resize(node_tenant(node, room), NULL, 0, sizeof(*fact));
	if (extras != NULL && extras->facts[kind] != NULL)
		*extras->facts[kind] = *fact;
}

void
node_forget_answers(struct node *node, struct room *room)
{
	struct tenant tenant = node_tenant(node, room);
	struct extras *extras = node->extras;

	node->grant = (struct grant){ 0 };
	if (extras == NULL)
		return;
	extras->grants =
		room_resize(tenant, extras->grants, extras->grant_count * sizeof(struct grant), 0);
	extras->grant_count = 0;
	for (int kind = 0; kind < FACT_KINDS; kind++)
		extras->facts[kind] =
			room_resize(tenant, extras->facts[kind], fact_size(extras->facts[kind]), 0);
}

void
node_forget_retired(struct node *node, struct room *room)
{
	if (node->extras == NULL)
		return;
	names_free(node->extras->retired, node_tenant(node, room));
	node->extras->retired = NULL;
}

void
node_forget_names(struct node *node, struct room *room, int64_t now)
{
	struct names *names = node->extras != NULL ? node->extras->names : NULL;

	if (names == NULL)
		return;
	node->extras->names = NULL;
	if (names->whole && names->added_count > 0 && now - names->listed_at < READER_PATIENCE) {
		node_forget_retired(node, room);
		node->extras->retired = names;
	} else {
		names_free(names, node_tenant(node, room));
	}
}

void
node_forget_contents(struct node *node, struct room *room, int64_t now)
{
	node_forget_answers(node, room);
	node_forget_names(node, room, now);
	if (node->extras != NULL)
		forget_target(node, room);
}

void
node_free_extras(struct node *node, struct room *room)
{
	if (node->extras == NULL)
		return;
	node_forget_contents(node, room, 0);
	node_forget_retired(node, room);
	node->extras = room_resize(node_tenant(node, room), node->extras, sizeof(struct extras), 0);
}
