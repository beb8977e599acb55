/* Reads the seal and the snapshot. What the cache has learnt in the meantime comes first. */

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "metacache/format.h"
#include "metacache/pack.h"
#include "metacache/snapshot.h"
#include "metacache/store.h"
#include "nfs/shape.h"

#define DAMAGED "it is damaged"

/* A volume of the saved run. */
struct heir {
	struct volume *volume; /* NULL if it has gone, or is another NAS now */
	uint16_t *users;       /* the new numbers, by the old */
};

struct held_place {
	struct tree *tree;
	struct place *place;
};

struct restorer {
	struct metacache *cache;
	struct unpacker unpacker;
	uint32_t format;
	int64_t started_at;
	int64_t sealed_snapshot; /* when the snapshot that the seal is for was begun; or 0 */
	bool changed[STORE_SHARDS * STORE_GUARDS];
	struct heir heirs[UINT8_MAX + 1];
	struct held_place *places; /* kept for their nodes */
	size_t place_count, place_room;
	struct kept_acl *acls[ACL_NUMBERS]; /* holds, by the saved run's numbers */

	/* The directory whose names are being read. Until whole, they count as a guest's. */
	struct names *names;
	struct volume *names_volume;
	struct handle names_handle;
	int64_t names_seen_at;
};

struct restorer *
restorer_new(struct metacache *cache, int64_t now)
{
	struct restorer *restorer = calloc(1, sizeof(*restorer));

	if (restorer != NULL) {
		restorer->cache = cache;
		restorer->started_at = now;
	}
	return restorer;
}

static struct tenant
as_guest(const struct restorer *restorer)
{
	return (struct tenant){ &restorer->cache->room, true };
}

static void
drop_names(struct restorer *restorer)
{
	names_free(restorer->names, as_guest(restorer));
	restorer->names = NULL;
}

void
restorer_free(struct restorer *restorer)
{
	drop_names(restorer);
	for (size_t i = 0; i < restorer->place_count; i++)
		place_release(restorer->places[i].tree, restorer->places[i].place);
	for (size_t i = 0; i <= UINT8_MAX; i++)
		free(restorer->heirs[i].users);
	for (size_t i = 0; i < ACL_NUMBERS; i++)
		acls_release(&restorer->cache->acls, restorer->acls[i]);
	free(restorer->places);
	free(restorer);
}

static uint64_t
number(struct restorer *restorer, size_t bytes)
{
	return unpack_number(&restorer->unpacker, bytes);
}

static uint32_t
word(struct restorer *restorer)
{
	return (uint32_t)number(restorer, 4);
}

static int64_t
instant(struct restorer *restorer)
{
	uint64_t time = number(restorer, 8);

	restorer->unpacker.failed |= time > INT64_MAX / 2;
	return restorer->unpacker.failed ? 0 : (int64_t)time;
}

static nfs_fh3
handle(struct restorer *restorer)
{
	size_t size;
	char *data = unpack_bytes(&restorer->unpacker, NFS3_FHSIZE, &size);

	return (nfs_fh3){ { (u_int)size, data } };
}

static struct heir *
heir(struct restorer *restorer)
{
	return &restorer->heirs[number(restorer, 1)];
}

static const char *
read_head(struct restorer *restorer, FILE *file, uint64_t magic, int64_t *begun_at)
{
	restorer->unpacker = (struct unpacker){ .file = file };
	if (!unpack_more(&restorer->unpacker) || number(restorer, 8) != magic)
		return DAMAGED;
	restorer->format = word(restorer);
	if (restorer->format > FORMAT_VERSION)
		return "its format is that of a later release";
	*begun_at = instant(restorer);
	return NULL;
}

static void
read_volume(struct restorer *restorer)
{
	struct heir *found = heir(restorer);
	uint32_t id = word(restorer);
	uint64_t root_key = number(restorer, 8);

	found->volume = NULL;
	for (size_t i = 0; i < restorer->cache->volume_count; i++) {
		struct volume *volume = restorer->cache->volumes[i];

		if (volume->id == id && root_key != 0 && volume->root_key == root_key)
			found->volume = volume;
	}
}

static void
read_user(struct restorer *restorer)
{
	struct heir *owner = heir(restorer);
	uint16_t old = (uint16_t)number(restorer, 2);
	struct user user = { .anonymous = (uint32_t)number(restorer, 1) };

	user.uid = word(restorer);
	user.gid = word(restorer);
	user.group_count = (uint32_t)number(restorer, 1);
	restorer->unpacker.failed |= user.group_count > CREDENTIAL_MAX_GROUPS;
	for (uint32_t i = 0; i < user.group_count && !restorer->unpacker.failed; i++)
		user.groups[i] = word(restorer);
	if (owner->volume == NULL || restorer->unpacker.failed)
		return;
	if (owner->users == NULL)
		owner->users = calloc(UINT16_MAX + 1, sizeof(*owner->users));
	if (owner->users != NULL)
		owner->users[old] = users_add(&owner->volume->users, &user, restorer->started_at);
}

static void
keep_place(struct restorer *restorer, struct tree *tree, struct place *place)
{
	if (restorer->place_count == restorer->place_room) {
		size_t room = 2 * restorer->place_room + 64;
		struct held_place *places = reallocarray(restorer->places, room, sizeof(*places));

		if (places == NULL) {
			place_release(tree, place);
			return;
		}
		restorer->places = places;
		restorer->place_room = room;
	}
	restorer->places[restorer->place_count++] = (struct held_place){ tree, place };
}

static void
read_place(struct restorer *restorer)
{
	struct volume *volume = heir(restorer)->volume;
	uint64_t key = number(restorer, 8), parent_key = number(restorer, 8);
	size_t size;
	const char *name = unpack_bytes(&restorer->unpacker, WIRE_MAX_STRING, &size);
	int64_t refreshed_at = instant(restorer), dropped_at = instant(restorer);
	int64_t ttl = (int64_t)number(restorer, 8), dir_ttl = (int64_t)number(restorer, 8);
	struct place *parent, *place;

	if (volume == NULL || restorer->unpacker.failed ||
	    !room_has_vacancy(&restorer->cache->room))
		return;
	parent = tree_find(&volume->tree, parent_key);
	place = parent != NULL ? tree_settle(&volume->tree, key, parent, name, size, 0)
			       : tree_find(&volume->tree, key);
	if (parent != NULL)
		place_release(&volume->tree, parent);
	if (place != NULL) {
		/* What aged under the old settings must not gain the trust of the new. */
		bool laxer = place->policy->ttl > ttl || place->policy->dir_ttl > dir_ttl;

		place->refreshed_at = laxer ? restorer->started_at : refreshed_at;
		place->dropped_at = dropped_at;
		keep_place(restorer, &volume->tree, place);
	}
}

static void
read_acl_refusal(struct restorer *restorer)
{
	struct volume *volume = heir(restorer)->volume;
	int64_t at = instant(restorer);
	struct reply reply = { .rpc.verdict = (enum rpc_verdict)number(restorer, 1) };

	reply.rpc.low = word(restorer);
	reply.rpc.high = word(restorer);
	restorer->unpacker.failed |= !reply_lacks_acls(&reply, &procs[PROC_GETACL]);
	if (volume != NULL && !restorer->unpacker.failed)
		acl_refusal_set(&volume->acl_refusal, reply.rpc, at);
}

const char *
restorer_read_seal(struct restorer *restorer, FILE *file)
{
	struct unpacker *unpacker = &restorer->unpacker;
	int64_t begun_at = 0;
	const char *fault = read_head(restorer, file, FORMAT_SEAL_MAGIC, &begun_at);

	if (fault == NULL && instant(restorer) > restorer->started_at)
		fault = "it was written at a later time than the clock now shows";
	while (fault == NULL && unpack_more(unpacker)) {
		uint64_t kind = number(restorer, 1);

		if (kind == SAVED_VOLUME)
			read_volume(restorer);
		else if (kind == SAVED_CHANGED)
			restorer->changed[number(restorer, 2) % sizeof(restorer->changed)] = true;
		else if (kind == SAVED_USER)
			read_user(restorer);
		else if (kind == SAVED_PLACE)
			read_place(restorer);
		else if (kind == SAVED_ACL_REFUSAL)
			read_acl_refusal(restorer);
		else
			unpacker->failed = true;
	}
	unpack_finish(unpacker);
	if (fault == NULL && unpacker->failed)
		fault = DAMAGED;
	restorer->sealed_snapshot = fault == NULL ? begun_at : 0;
	return fault;
}

static fattr3
read_attributes(struct restorer *restorer)
{
	fattr3 found = { .type = word(restorer) };
	uint32_t *const words[] = { &found.mode,
				    &found.nlink,
				    &found.uid,
				    &found.gid,
				    &found.rdev.specdata1,
				    &found.rdev.specdata2,
				    &found.atime.seconds,
				    &found.atime.nseconds,
				    &found.mtime.seconds,
				    &found.mtime.nseconds,
				    &found.ctime.seconds,
				    &found.ctime.nseconds };
	uint64_t *const hypers[] = { &found.size, &found.used, &found.fsid, &found.fileid };

	for (size_t i = 0; i < sizeof(words) / sizeof(words[0]); i++)
		*words[i] = word(restorer);
	for (size_t i = 0; i < sizeof(hypers) / sizeof(hypers[0]); i++)
		*hypers[i] = number(restorer, 8);
	return found;
}

/* Gives them to the node, if there is one that may have them. */
static void
read_grants(struct restorer *restorer, const struct heir *owner, struct node *node)
{
	for (uint64_t count = number(restorer, 1); count > 0; count--) {
		struct grant grant = { .at = word(restorer) };
		uint16_t user = (uint16_t)number(restorer, 2);

		grant.asked = number(restorer, 1) & 0x3f;
		grant.allowed = number(restorer, 1) & 0x3f;
		grant.deeds = number(restorer, 1) & 0x1f;
		if (node != NULL && owner->users != NULL && !restorer->unpacker.failed) {
			grant.user = owner->users[user];
			node_set_grant(node, &restorer->cache->room, grant);
		}
	}
}

/* Whether the object has been left alone since the snapshot was begun, as far as is known. */
static bool
is_untouched(const struct restorer *restorer, const struct spot *spot)
{
	size_t shard = (size_t)(spot->shard - restorer->cache->shards);

	return spot_is_calm(spot, restorer->started_at) &&
	       !restorer->changed[shard * STORE_GUARDS +
				  (size_t)(spot->guard - spot->shard->guards)];
}

static struct kept_acl **
saved_acl(struct restorer *restorer)
{
	return &restorer->acls[number(restorer, 2) % ACL_NUMBERS];
}

static void
read_acl(struct restorer *restorer)
{
	struct acls *acls = &restorer->cache->acls;
	struct kept_acl **held = saved_acl(restorer);
	struct acl acl = { .status = (nfsstat3)word(restorer) };
	size_t size, covered;

	acl.mask = (uint32_t)number(restorer, 1);
	acl.lists.data = unpack_bytes(&restorer->unpacker, ACL_KEPT_MAX, &size);
	acl.lists.size = (uint32_t)(covered = size);
	restorer->unpacker.failed |= (acl.status != NFS3_OK && acl.status != NFS3ERR_NOTSUPP) ||
				     !acl_mask_is_whole(acl.mask) ||
				     !shape_check("LL", acl.lists.data, &covered) ||
				     covered != size;
	acls_release(acls, *held);
	*held = restorer->unpacker.failed ? NULL : acls_add(acls, &acl);
}

static void
read_node(struct restorer *restorer)
{
	const struct heir *owner = heir(restorer);
	nfs_fh3 own = handle(restorer);
	uint64_t place_key = number(restorer, 8), flags = number(restorer, 1);
	struct kept_acl *acl = (flags & NODE_FLAG_ACL) != 0 ? *saved_acl(restorer) : NULL;
	int64_t checked_at = instant(restorer), seen_at = instant(restorer);
	int64_t stamped_by = restorer->format >= 3 ? instant(restorer) : 0;
	fattr3 attributes = read_attributes(restorer);
	size_t size;
	const char *target = unpack_bytes(&restorer->unpacker, WIRE_MAX_STRING + 1, &size);
	struct whereabouts where = { 0 };
	struct node *trusted = NULL;
	struct spot spot;

	restorer->unpacker.failed |= size > 0 && target[size - 1] != '\0';
	if (owner->volume == NULL || restorer->unpacker.failed ||
	    !room_has_vacancy(&restorer->cache->room)) {
		read_grants(restorer, owner, NULL);
		return;
	}
	if (restorer->sealed_snapshot != 0)
		where.parent = tree_find(&owner->volume->tree, place_key);
	spot = store_enter(owner->volume, &own);
	if (spot.node == NULL && is_untouched(restorer, &spot) &&
	    spot_create(&spot, &attributes,
			where.parent != NULL && attributes.type != NF3DIR ? &where : NULL,
			checked_at, restorer->started_at)) {
		spot.node->seen_at = seen_at;
		/* The writers of the earlier formats took the ctime for a time of this host. */
		if (stamped_by == 0)
			stamped_by = MIN(seen_at, nfstime_nanoseconds(attributes.ctime));
		spot.node->stamped_by = MIN(stamped_by, restorer->started_at);
		if ((flags & NODE_FLAG_DIRECTORY_CHANGED) != 0 &&
		    checked_at >= spot.node->place->changed_at)
			spot.node->place->changed_at = checked_at + 1;
		/* Without its place, it is not known whether a refresh has covered it. */
		spot.node->unchecked = (flags & NODE_FLAG_UNCHECKED) != 0 || where.parent == NULL;
		trusted = where.parent != NULL ? spot.node : NULL;
		if (trusted != NULL)
			spot_set_acl(&spot, acls_hold(&restorer->cache->acls, acl));
		if (size > 0)
			node_set_target(spot.node, spot.room, target);
	}
	read_grants(restorer, owner, trusted);
	store_leave(&spot);
	if (where.parent != NULL)
		place_release(&owner->volume->tree, where.parent);
}

static void
begin_names(struct restorer *restorer)
{
	nfs_fh3 own;

	drop_names(restorer);
	restorer->names_volume = heir(restorer)->volume;
	own = handle(restorer);
	handle_set(&restorer->names_handle, &own);
	restorer->names_seen_at = instant(restorer);
	if (restorer->names_volume != NULL)
		restorer->names = names_new(as_guest(restorer));
}

static void
read_name(struct restorer *restorer)
{
	uint64_t kind = number(restorer, 1);
	struct name name = { .kind = (enum name_kind)kind };

	name.text = unpack_bytes(&restorer->unpacker, NAMES_MAX_SIZE, &name.size);
	name.handle = handle(restorer);
	name.fileid = number(restorer, 8);
	name.cookie = number(restorer, 8);
	restorer->unpacker.failed |= kind > NAME_ABSENT;
	/* A reader may hold one of our cookies across the restart. */
	if (restorer->names != NULL &&
	    (restorer->unpacker.failed ||
	     (kind == NAME_ADDED &&
	      !names_skip_to(restorer->names, as_guest(restorer), name.cookie)) ||
	     !names_add(restorer->names, as_guest(restorer), &name)))
		drop_names(restorer);
}

static void
end_names(struct restorer *restorer)
{
	nfs_fh3 own = handle_view(&restorer->names_handle);
	struct names *names = restorer->names;
	bool whole = number(restorer, 1) != 0;
	int64_t doubted_at = instant(restorer);
	int64_t read_at = restorer->format >= 3 ? instant(restorer) : 0;
	size_t size;
	const char *verifier = unpack_bytes(&restorer->unpacker, NFS3_COOKIEVERFSIZE, &size);
	struct extras *extras;
	struct spot spot;

	/* A doubted version may hide a change, and only the seal knows of later refreshes. */
	if (names == NULL || restorer->unpacker.failed ||
	    (doubted_at != 0 && restorer->sealed_snapshot == 0)) {
		drop_names(restorer);
		return;
	}
	names->whole = whole;
	names->doubted_at = doubted_at;
	memcpy(names->verifier, verifier, size);
	spot = store_enter(restorer->names_volume, &own);
	if (spot.node != NULL && spot.node->seen_at == restorer->names_seen_at &&
	    is_untouched(restorer, &spot) && (extras = node_extras(spot.node, spot.room)) != NULL &&
	    extras->names == NULL && (spot.node->guest || room_promote(spot.room, names->bytes))) {
		names->read_at = read_at != 0 ? read_at : spot.node->checked_at;
		extras->names = names;
		restorer->names = NULL;
	}
	store_leave(&spot);
	drop_names(restorer);
}

static void
drop_everything(struct restorer *restorer)
{
	struct metacache *cache = restorer->cache;

	for (size_t i = 0; i < cache->volume_count; i++)
		tree_mark(&cache->volumes[i]->tree, cache->volumes[i]->root_key, true,
			  restorer->started_at);
	metacache_sweep(cache);
}

const char *
restorer_read_snapshot(struct restorer *restorer, FILE *file, const atomic_bool *stop)
{
	static void (*const readers[])(struct restorer *) = {
		[SAVED_VOLUME] = read_volume,  [SAVED_NODE] = read_node,
		[SAVED_NAMES] = begin_names,   [SAVED_NAME] = read_name,
		[SAVED_NAMES_END] = end_names, [SAVED_ACL] = read_acl,
	};
	struct unpacker *unpacker = &restorer->unpacker;
	int64_t begun_at = 0;
	const char *fault = read_head(restorer, file, FORMAT_SNAPSHOT_MAGIC, &begun_at);

	if (begun_at != restorer->sealed_snapshot)
		restorer->sealed_snapshot = 0;
	while (fault == NULL && !*stop && unpack_more(unpacker)) {
		uint64_t kind = number(restorer, 1);

		if (kind < sizeof(readers) / sizeof(readers[0]) && readers[kind] != NULL)
			readers[kind](restorer);
		else
			unpacker->failed = true;
	}
	unpack_finish(unpacker);
	if (fault == NULL && unpacker->failed) {
		drop_everything(restorer);
		fault = DAMAGED;
	}
	return fault;
}
