/* Fills the cache from the replies to calls that change nothing. */

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "metacache/evict.h"

#define ACCESS_BITS 0x3fU

/* So many LOOKUPs at the NAS ask for a listing; for a known directory, one for so many names. */
#define MIN_MISSES 4
#define NAMES_A_MISS 32

struct study {
	struct spot spot; /* of the call's handle */
	const struct call *call;
	struct reply *reply;
	uint16_t user;
	bool has_children;
	int64_t sent_at, now;
	enum lesson lesson;
};

static bool
is_dot(const char *text, size_t size)
{
	return size > 0 && size <= 2 && strncmp(text, "..", size) == 0;
}

static struct grant
grant_of(const struct study *study)
{
	const struct node *node = study->spot.node;

	return node_grant(node, &study->spot.volume->users, study->user,
			  policy_answer_life(node->place->policy), study->sent_at);
}

static void
note_deeds(struct study *study, unsigned deeds)
{
	struct grant grant = grant_of(study);

	grant.deeds |= deeds;
	node_set_grant(study->spot.node, study->spot.room, grant);
}

static void
note_access(struct study *study)
{
	uint32_t asked = study->call->args.access.access & ACCESS_BITS;
	uint32_t allowed = study->reply->results.access.ACCESS3res_u.resok.access & asked;
	uint32_t for_deeds = ACCESS3_READ | (study->spot.node->type == NF3DIR ? ACCESS3_LOOKUP : 0);
	uint32_t refused = asked & ~allowed;
	struct grant grant = grant_of(study);

	/* Servers let a program be read by those who may only execute it, as that is how it runs.
	 */
	if (study->spot.node->type == NF3REG && (allowed & ACCESS3_EXECUTE) != 0)
		for_deeds = 0;
	/* A no overrules every earlier yes, also one that is still on its way. */
	if ((refused & for_deeds) != 0)
		grant.deeds = 0;
	if ((refused & (grant.allowed | (for_deeds & ~(uint32_t)grant.asked))) != 0)
		study->spot.guard->changed_at = study->now;
	grant.asked |= asked;
	grant.allowed = (grant.allowed & ~asked) | allowed;
	node_set_grant(study->spot.node, study->spot.room, grant);
}

static void
note_refusal(struct study *study)
{
	struct grant grant;

	if (study->spot.node == NULL)
		return;
	grant = grant_of(study);
	if (grant.deeds != 0 || grant.allowed != 0) {
		node_set_grant(study->spot.node, study->spot.room,
			       (struct grant){ .user = study->user });
		study->spot.guard->changed_at = study->now;
	}
}

static void
note_fact(struct study *study, enum fact_kind kind)
{
	const union proc_results *results = &study->reply->results;
	struct fact fact = { .at = study->sent_at };

	if (kind == FACT_FSINFO)
		fact.fsinfo = results->fsinfo.FSINFO3res_u.resok;
	else
		fact.pathconf = results->pathconf.PATHCONF3res_u.resok;
	node_set_fact(study->spot.node, study->spot.room, kind, &fact);
}

static void
keep_acl(struct study *study, const struct acl *acl)
{
	struct spot *spot = &study->spot;
	const struct acl *known = spot_acl(spot);

	if (known != NULL && !acl_agrees(known, acl)) {
		/* It has changed behind the same times, and with it who may do what. */
		spot_forget_answers(spot);
		spot->guard->changed_at = study->now;
		return;
	}
	if (!spot_may_keep_acl(spot, study->sent_at))
		return;
	if (known == NULL || (acl->mask & ~known->mask) != 0)
		spot_set_acl(spot, acls_add(&spot->volume->cache->acls, acl));
	if (spot->node->acl != NO_ACL)
		note_deeds(study, DEED_GET_ACL);
}

static void
note_acl(struct study *study)
{
	const struct acl_results *results = &study->reply->results.acl;
	struct acl acl = { .status = NFS3_OK, .mask = study->call->args.getacl.mask };
	char *room;

	if ((acl.mask & ~results->mask) != 0 || (room = malloc(results->lists.size)) == NULL)
		return;
	acl.lists = acl_select(results->lists, acl.mask, room);
	acl_flip_owners(acl.lists, study->spot.node->uid, study->spot.node->gid);
	keep_acl(study, &acl);
	free(room);
}

/* Such a reply may come without attributes, but a file system's lack of ACLs needs none. */
static void
note_no_acl(struct study *study)
{
	const struct node *node = study->spot.node;
	char empty[2 * ACL_LIST_SIZE(0)] = { 0 };

	if (node != NULL && node->place->policy->cache &&
	    spot_is_calm(&study->spot, study->sent_at))
		keep_acl(study, &(struct acl){ NFS3ERR_NOTSUPP,
					       study->call->args.getacl.mask,
					       { empty, sizeof(empty) } });
}

/* The names to which this reply may be added, or NULL. */
static struct names *
open_names(struct study *study)
{
	struct spot *spot = &study->spot;
	struct names *names = spot_names(spot, study->now);
	struct extras *extras =
		spot->node->type == NF3DIR ? node_extras(spot->node, spot->room) : NULL;

	if (extras == NULL)
		return NULL;
	if (!spot_may_keep_names(spot, study->sent_at)) {
		extras->came_too_soon = true;
		return NULL;
	}
	if (names == NULL) {
		names = extras->names = names_new(node_tenant(spot->node, spot->room));
		if (names != NULL)
			names->read_at = study->sent_at;
	}
	if (names != NULL && names->doubted_at == 0 && !spot_is_settled(spot, study->sent_at))
		names->doubted_at = study->now;
	return names;
}

static bool
add_name(struct study *study, struct names *names, const struct name *name)
{
	if (names_add(names, node_tenant(study->spot.node, study->spot.room), name))
		return true;
	if (name->size <= NAMES_MAX_SIZE)
		study->spot.volume->cache->crowded_at = study->now;
	return false;
}

/* Returns false if what is known of the name is otherwise. */
static bool
note_name(struct study *study, struct names *names, const struct name *name)
{
	struct name known;

	if (!names_find(names, name->text, name->size, &known)) {
		add_name(study, names, name);
		return true;
	}
	if (known.kind == NAME_ABSENT || name->kind == NAME_ABSENT)
		return known.kind == name->kind;
	return known.handle.data.data_len == 0 || handle_equal(&known.handle, &name->handle);
}

/* The directory has changed behind the same times. */
static void
note_contradiction(struct study *study)
{
	node_forget_names(study->spot.node, study->spot.room, study->now);
	study->spot.guard->changed_at = study->now;
}

static void
count_miss(struct study *study, const struct names *names)
{
	struct extras *extras = study->spot.node->extras;

	if (!names->full && ++extras->misses >= MAX(MIN_MISSES, names->listed / NAMES_A_MISS)) {
		extras->misses = 0;
		study->lesson = LESSON_LIST_DIRECTORY;
	}
}

static void
note_lookup(struct study *study)
{
	const nfs_fh3 *child = reply_parts(study->reply, study->call->proc).child;
	const char *text = study->call->args.name.name;
	struct name name = { .kind = child != NULL ? NAME_FOUND : NAME_ABSENT,
			     .text = text,
			     .size = strlen(text) };
	struct names *names;

	if (is_dot(name.text, name.size))
		return; /* some servers answer these for anyone */
	note_deeds(study, DEED_SEARCH);
	if ((names = open_names(study)) == NULL)
		return;
	if (child != NULL)
		name.handle = *child;
	if (!note_name(study, names, &name))
		note_contradiction(study);
	else if (child != NULL)
		count_miss(study, names);
}

/*
 * Linux's nfsd gives handles only to those who may search. A listing without them is of no use to
 * other users.
 */
static bool
gives_handles(const struct listing *listing, bool *has_names)
{
	struct listing_cursor cursor;
	struct listing_entry entry;

	listing_open(&cursor, listing, true);
	while (listing_next(&cursor, &entry)) {
		if (is_dot(entry.name, entry.name_size))
			continue;
		*has_names = true;
		if (entry.handle.handle_follows)
			return true;
	}
	return !*has_names;
}

/* Adds a page to the listing from the point where that ends, if the page reaches it. */
static bool
add_page(struct study *study, struct names *names)
{
	const struct listing *listing = &study->reply->results.listing;
	uint64_t cookie = study->call->args.readdirplus.cookie;
	struct listing_cursor cursor;
	struct listing_entry entry;
	struct name known;

	listing_open(&cursor, listing, true);
	for (; listing_next(&cursor, &entry); cookie = entry.cookie) {
		struct name name = { NAME_FOUND,      entry.name,
				     entry.name_size, entry.handle.post_op_fh3_u.handle,
				     entry.fileid,    entry.cookie };
		bool is_known = names_find(names, name.text, name.size, &known);

		if (names->whole || names->full || cookie != names->last_cookie) {
			if (names->whole && !(is_known && name_is_in_listing(&known)))
				return false;
			if (!names->full && entry.handle.handle_follows &&
			    !note_name(study, names, &name))
				return false;
			continue;
		}
		/* A listing that has a name twice or cannot be taken up again is not kept. */
		name.kind = NAME_LISTED;
		names->full = (is_known && name_is_in_listing(&known)) ||
			      names_nas_cookie(name.cookie) == 0 || !add_name(study, names, &name);
	}
	memcpy(names->verifier, listing->verifier, sizeof(names->verifier));
	names->whole |= cursor.eof && !names->full && cookie == names->last_cookie;
	return true;
}

static void
note_page(struct study *study)
{
	bool has_names = false;
	bool plus = study->call->proc->id == NFS3_READDIRPLUS &&
		    gives_handles(&study->reply->results.listing, &has_names);
	struct names *names;

	note_deeds(study, DEED_LIST | (plus && has_names ? DEED_LIST_PLUS : 0));
	if (!plus || (names = open_names(study)) == NULL)
		return;
	if (!add_page(study, names))
		note_contradiction(study);
	else if (!names->full)
		study->lesson = LESSON_PLAIN;
}

/* A reader that begins at the NAS finds our added names in their true places, or not at all. */
static void
make_way_for_listing(struct study *study)
{
	struct spot *spot = &study->spot;
	const struct names *names = spot_names(spot, study->now);

	if (study->call->args.readdir.cookie != 0 || spot->node == NULL ||
	    spot->node->extras == NULL)
		return;
	spot->node->extras->came_too_soon = false;
	if (names != NULL &&
	    (names->added_count > 0 || (names->full && room_has_vacancy(spot->room) &&
					names->bytes < spot->room->limit / 16)))
		node_forget_names(spot->node, spot->room, study->now);
	node_forget_retired(spot->node, spot->room);
}

static void
note_contents(struct study *study)
{
	struct spot *spot = &study->spot;
	unsigned proc = study->call->proc->id;

	/* Without a ttl only data is served, and these two say who may read it. */
	if (spot->node->place->policy->ttl == 0 && proc != NFS3_ACCESS && proc != NFS3_READ)
		return;
	switch (proc) {
	case NFS3_ACCESS:
		note_access(study);
		break;
	case NFS3_READLINK:
		node_set_target(spot->node, spot->room,
				study->reply->results.readlink.READLINK3res_u.resok.data);
		note_deeds(study, DEED_READ);
		break;
	case NFS3_READ:
		note_deeds(study, DEED_READ);
		break;
	case NFS3_LOOKUP:
		note_lookup(study);
		break;
	case NFS3_READDIR:
	case NFS3_READDIRPLUS:
		note_page(study);
		break;
	case PROC_GETACL:
		note_acl(study);
		break;
	case NFS3_FSINFO:
		note_fact(study, FACT_FSINFO);
		break;
	case NFS3_PATHCONF:
		note_fact(study, FACT_PATHCONF);
		break;
	default:
		break;
	}
}

static void
learn_child(const struct study *study, const nfs_fh3 *handle, post_op_attr *optional,
	    const struct whereabouts *where)
{
	struct volume *volume = study->spot.volume;
	const fattr3 *attributes = attributes_if_any(optional);
	struct spot spot;

	if (attributes == NULL || handle->data.data_len == 0 || is_dot(where->name, where->size))
		return;
	evict_if_tight(volume->cache, study->now);
	spot = store_enter(volume, handle);
	spot_observe(&spot, attributes, where->parent != NULL ? where : NULL, study->sent_at,
		     study->now);
	if (study->call->proc->id == NFS3_LOOKUP)
		evict_note_use(&spot, study->now);
	store_leave(&spot);
}

/* `parent` is NULL if the directory's place is not known. */
static void
learn_children(const struct study *study, struct place *parent)
{
	struct reply_parts parts = reply_parts(study->reply, study->call->proc);
	struct listing_cursor cursor;
	struct listing_entry entry;

	if (study->call->proc->id == NFS3_LOOKUP) {
		const char *name = study->call->args.name.name;

		learn_child(study, parts.child, parts.child_attributes,
			    &(struct whereabouts){ parent, name, strlen(name) });
		return;
	}
	listing_open(&cursor, &study->reply->results.listing, true);
	while (listing_next(&cursor, &entry))
		learn_child(study, &entry.handle.post_op_fh3_u.handle, &entry.attributes,
			    &(struct whereabouts){ parent, entry.name, entry.name_size });
}

void
metacache_purge(struct volume *volume, const nfs_fh3 *stale, int64_t now)
{
	struct spot spot = store_enter(volume, stale);
	uint64_t parent = 0;

	if (spot.node != NULL)
		parent = spot.node->type == NF3DIR
				 ? tree_parent_key(&volume->tree, spot.node->place)
				 : spot.node->place->key;
	spot_forget(&spot, now);
	store_leave(&spot);
	if (parent == 0)
		return;
	spot = store_enter_directory(volume, parent);
	spot_invalidate(&spot, now);
	store_leave(&spot);
}

/* Returns whether a reply to GETACL has more to tell than whether the NAS has that program. */
static bool
learn_of_program(struct volume *volume, const struct call *call, const struct reply *reply,
		 int64_t sent_at)
{
	if (reply_lacks_acls(reply, call->proc)) {
		acl_refusal_set(&volume->acl_refusal, reply->rpc, sent_at);
		return false;
	}
	if (reply->rpc.verdict == VERDICT_RAN && volume->acl_refusal.at != 0)
		acl_refusal_set(&volume->acl_refusal, reply->rpc, 0);
	/* To a mask that it does not know, NFS-Ganesha answers with half of the attributes. */
	return acl_mask_is_whole(call->args.getacl.mask);
}

enum lesson
metacache_learn(struct volume *volume, const struct call *call, struct reply *reply,
		int64_t sent_at, int64_t now)
{
	const fattr3 *attributes = reply_attributes(reply, call->proc);
	nfsstat3 status = reply_status(reply);
	unsigned proc = call->proc->id;
	bool served = status == NFS3_OK || (status == NFS3ERR_NOENT && proc == NFS3_LOOKUP);
	struct user caller = user_of(&call->caller);
	struct study study = { .call = call, .reply = reply, .sent_at = sent_at, .now = now };
	struct place *parent = NULL;

	study.lesson = proc_lists(call->proc) ? LESSON_NOT_KEPT : LESSON_PLAIN;
	if (proc == PROC_GETACL && !learn_of_program(volume, call, reply, sent_at))
		return study.lesson;
	if (status == NFS3ERR_STALE) {
		metacache_purge(volume, &call->args.handle, now);
		return study.lesson;
	}
	if (status == NFS3_OK && proc == NFS3_FSINFO)
		nas_clock_note_time_delta(volume->clock,
					  reply->results.fsinfo.FSINFO3res_u.resok.time_delta);
	study.has_children = status == NFS3_OK && (proc == NFS3_LOOKUP || proc == NFS3_READDIRPLUS);
	evict_if_tight(volume->cache, now);
	study.spot = store_enter(volume, &call->args.handle);
	/* Under the lock; see users.h. */
	study.user = served ? users_add(&volume->users, &caller, now)
			    : users_find(&volume->users, &caller);
	if (proc_lists(call->proc) && served)
		make_way_for_listing(&study);
	if (status == NFS3ERR_BAD_COOKIE && study.spot.node != NULL) {
		/* The reader starts again, and must not get the same cookies from us. */
		note_contradiction(&study);
		node_forget_retired(study.spot.node, study.spot.room);
	}
	if (attributes != NULL && spot_observe(&study.spot, attributes, NULL, sent_at, now) &&
	    served && study.spot.node->place->policy->cache)
		note_contents(&study);
	else if (status == NFS3ERR_ACCES || status == NFS3ERR_PERM ||
		 reply->rpc.verdict == VERDICT_DENIED)
		note_refusal(&study);
	else if (status == NFS3ERR_NOTSUPP && proc == PROC_GETACL)
		note_no_acl(&study);
	if (study.has_children && study.spot.node != NULL && study.spot.node->type == NF3DIR)
		parent = place_hold(study.spot.node->place);
	store_leave(&study.spot);

	if (study.has_children) {
		/* The place may outlive the node, and the root's always does. */
		if (parent == NULL)
			parent = tree_find(&volume->tree, study.spot.key);
		learn_children(&study, parent);
	}
	if (parent != NULL)
		place_release(&volume->tree, parent);
	return study.lesson;
}
