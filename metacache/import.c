#include "metacache/import.h"

#include <sys/param.h>

#include "metacache/icache_evict.h"
#include "metacache/insert.h"
#include "metacache/lookup.h"
#include "nfs/version.h"

bool
metacache_can_import(const struct proc *proc)
{
	return proc->id == NFS3_GETATTR || proc->id == NFS3_ACCESS || proc->id == NFS3_LOOKUP ||
	       proc->id == NFS3_READLINK || proc->id == NFS3_READDIRPLUS;
}

/* The caller's number must be looked up under the shard's lock; see users.h. */
static struct access_entry
caller_access(const struct locked_inode *locked, const struct call *call, int64_t now)
{
	struct meta_user caller = users_key(&call->caller);
	const struct users *users = &locked->export->users;

	return inode_get_access(locked->inode, users, users_find(users, &caller),
				policy_access_ttl(locked->inode->dir->policy), now);
}

static bool
is_permitted(struct access_entry access, const struct proc *proc)
{
	if (proc->id == NFS3_LOOKUP)
		return access_entry_allows(access, META_PERM_SEARCH);
	if (proc->id == NFS3_READLINK)
		return access_entry_allows(access, META_PERM_READ);
	if (proc_is_readdir(proc))
		return access_entry_allows(access, META_PERM_LIST_PLUS);
	return access.user != NO_USER;
}

static bool
is_shareable(const struct meta_inode *inode, const struct call *call)
{
	const struct meta_policy *policy = inode->dir->policy;
	bool is_dir = inode->type == NF3DIR;
	unsigned proc = call->proc->id;
	int64_t life = is_dir && proc == NFS3_GETATTR ? policy_dir_timeout(policy) : policy->ttl;

	if (!policy->cache || life <= 2 * IMPORT_CLOCK_SKEW)
		return false;
	if (proc == NFS3_LOOKUP && name_is_dot(call->args.name.name, strlen(call->args.name.name)))
		return false;
	if (proc == NFS3_LOOKUP || proc_is_readdir(call->proc))
		return is_dir && policy_dir_timeout(policy) > 0;
	return proc != NFS3_READLINK || inode->type == NF3LNK;
}

static void
describe_listing(struct locked_inode *locked, const char *text, int64_t now,
		 struct import_target *target)
{
	const struct names *names = icache_names(locked, now);
	struct name_entry name;

	target->wants_page = names == NULL || !(names->complete || names->full ||
						names_find(names, text, strlen(text), &name));
	if (names != NULL) {
		target->cookie = names->last_cookie;
		memcpy(target->verifier, names->verifier, sizeof(target->verifier));
	}
}

void
metacache_describe(struct meta_export *export, const struct call *call, int64_t now,
		   struct import_target *target)
{
	struct locked_inode locked = icache_lock(export, &call->args.handle);
	const struct meta_inode *inode = locked.inode;

	*target = (struct import_target){ 0 };
	if (inode != NULL) {
		struct access_entry access = caller_access(&locked, call, now);

		*target = (struct import_target){
			.attributes = inode_attributes(inode),
			.attrs_valid = icache_attrs_valid(&locked, now),
			.policy = *inode->dir->policy,
			.dir_key = inode->dir->key,
			.refreshed_at = inode->dir->refreshed_at,
			.shareable = is_shareable(inode, call),
			.changed_at = locked.tracker->mutations > 0 ? INT64_MAX
								    : locked.tracker->changed_at,
			.changing = !icache_unchanged_since(&locked, now - IMPORT_CLOCK_SKEW),
			.permitted = is_permitted(access, call->proc),
			.denied_by_mode = lookup_denied_by_mode(inode, &call->caller),
		};
		target->being_written = target->changing && !icache_is_settled(&locked, now);
		target->refused = !target->permitted && (access.asked & ~access.allowed &
							 (ACCESS3_READ | ACCESS3_LOOKUP));
		if (target->shareable)
			target->mount_key = dirtree_mount_key(&export->tree, inode->dir);
		if (call->proc->id == NFS3_LOOKUP &&
		    access_entry_allows(access, META_PERM_LIST_PLUS))
			describe_listing(&locked, call->args.name.name, now, target);
	}
	icache_unlock(&locked);
}

bool
metacache_parent_of(struct meta_export *export, const nfs_fh3 *object, uint64_t *parent_key,
		    bool *is_dir)
{
	struct locked_inode locked = icache_lock(export, object);
	const struct meta_inode *inode = locked.inode;

	if (inode != NULL) {
		*is_dir = inode->type == NF3DIR;
		*parent_key =
			*is_dir ? dirtree_parent_key(&export->tree, inode->dir) : inode->dir->key;
	}
	icache_unlock(&locked);
	return inode != NULL;
}

uint64_t
metacache_parent_key(struct meta_export *export, uint64_t dir_key)
{
	struct meta_dir *dir = dirtree_find(&export->tree, dir_key);
	uint64_t key = dir != NULL ? dirtree_parent_key(&export->tree, dir) : 0;

	dirtree_release(&export->tree, dir);
	return key;
}

int64_t
metacache_age_at(struct meta_export *export, const nfs_fh3 *object, const fattr3 *attributes,
		 int64_t sent_at, int64_t now)
{
	struct locked_inode locked = icache_lock(export, object);
	int64_t reached_at =
		now - nas_clock_observe(export->clock, attributes, NAS_CLOCK_SAMPLE, 0, now);

	if (locked.inode != NULL) {
		fattr3 known = inode_attributes(locked.inode);

		if (version_equal(&known, attributes))
			reached_at = MIN(reached_at, locked.inode->ctime_reached_at);
	}
	icache_unlock(&locked);
	return sent_at - reached_at;
}

/* Refuses an ACCESS reply that contradicts what the NAS has told this host. */
static bool
import_access(struct locked_inode *locked, const struct call *call, const struct reply *reply,
	      int64_t given_at, int64_t now)
{
	uint32_t asked = call->args.access.access;
	uint32_t allowed = reply->results.access.ACCESS3res_u.resok.access & asked;
	struct access_entry access = caller_access(locked, call, now);

	if (access.user == NO_USER || ((access.allowed ^ allowed) & access.asked & asked) != 0 ||
	    now - given_at >= policy_access_ttl(locked->inode->dir->policy))
		return false;
	if ((asked & ~(uint32_t)access.asked) == 0)
		return true;
	access.asked |= asked;
	access.allowed |= allowed;
	access.at = MIN(access.at, (uint32_t)(given_at / META_SECOND));
	inode_set_access(locked->inode, locked->account, access);
	return true;
}

/*
 * Caches what the reply has besides attributes. Returns false if it may not be used. The inode has
 * the reply's version, which was `age` old when the other host asked.
 */
static bool
import_results(struct locked_inode *locked, const struct call *call, struct reply *reply,
	       const struct meta_import *import, int64_t age, int64_t now)
{
	const struct meta_inode *inode = locked->inode;
	const struct meta_policy *policy = inode->dir->policy;
	int64_t sent_at = import->times.sent_at;

	if (!is_shareable(inode, call) ||
	    now - sent_at >= MIN(policy->ttl, locked->export->max_ttl))
		return false;
	if (call->proc->id == NFS3_ACCESS)
		return import_access(locked, call, reply, MIN(sent_at, import->access_at), now);
	if (call->proc->id == NFS3_GETATTR)
		return true;
	/* Use the other host's `age` for whether the names had settled, as our clocks differ. */
	if (inode->type == NF3DIR && policy_dir_timeout(policy) != META_FOREVER &&
	    age < nas_clock_margin(locked->export->clock, inode->ctime, now))
		return false;
	insert_imported_results(locked, call, reply, sent_at, now);
	return icache_unchanged_since(locked, sent_at) && icache_attrs_valid(locked, now) &&
	       is_permitted(caller_access(locked, call, now), call->proc);
}

static void
import_child(struct meta_export *export, const struct meta_import *import, size_t index,
	     const nfs_fh3 *handle, post_op_attr *optional, const struct dir_location *where,
	     int64_t now)
{
	const fattr3 *attributes = reply_optional_attributes(optional);
	struct locked_inode locked;
	int64_t age;

	if (attributes == NULL || handle->data.data_len == 0 ||
	    name_is_dot(where->name, where->size) ||
	    !import->check(import->context, index, handle, attributes, &age))
		return;
	icache_evict(export->cache, now);
	locked = icache_lock(export, handle);
	icache_import(&locked, attributes, where, import->times, age, now);
	icache_unlock(&locked);
}

static void
import_children(struct meta_export *export, const struct call *call, struct reply *reply,
		const struct meta_import *import, struct meta_dir *parent, int64_t now)
{
	struct reply_parts parts = reply_parts(reply, call->proc);
	struct listing_cursor cursor;
	struct listing_entry entry;

	if (parts.child != NULL) {
		const char *name = call->args.name.name;

		import_child(export, import, 1, parts.child, parts.child_attributes,
			     &(struct dir_location){ parent, name, strlen(name) }, now);
	} else if (call->proc->id == NFS3_READDIRPLUS) {
		listing_open(&cursor, &reply->results.listing, true);
		for (size_t index = 1; listing_next(&cursor, &entry); index++)
			import_child(export, import, index, &entry.handle.post_op_fh3_u.handle,
				     &entry.attributes,
				     &(struct dir_location){ parent, entry.name, entry.name_size },
				     now);
	}
}

/*
 * A READDIRPLUS is answered with the imported page itself, and not from the cached listing. Its
 * last cookie then leads to the page that the other host got next, which can be imported too.
 */
static bool
answer_from_cache(struct meta_export *export, const struct call *call, struct reply *reply,
		  bool whole_page, int64_t now)
{
	struct meta_hints hints;

	if (call->proc->id != NFS3_READDIRPLUS)
		return lookup_answer(export, call, reply, &hints, false, now);
	return lookup_add_page_attributes(export, reply,
					  whole_page
						  ? 2 * reply->results.listing.size + REPLY_HEAD_MAX
						  : call_payload_size(call),
					  false, now);
}

bool
metacache_import(struct meta_export *export, const struct call *call, struct reply *reply,
		 const struct meta_import *import, int64_t now)
{
	const fattr3 *attributes = reply_attributes(reply, call->proc);
	nfsstat3 status = reply_status(reply);
	struct meta_dir *parent = NULL;
	struct locked_inode locked;
	bool usable = false;
	int64_t age;

	assert(metacache_can_import(call->proc));
	if ((status != NFS3_OK && (status != NFS3ERR_NOENT || call->proc->id != NFS3_LOOKUP)) ||
	    attributes == NULL ||
	    !import->check(import->context, 0, &call->args.handle, attributes, &age))
		return false;
	locked = icache_lock(export, &call->args.handle);
	/* Even an import that has expired shows how long its versions have existed. */
	if (locked.inode != NULL &&
	    icache_import(&locked, attributes, NULL, import->times, age, now)) {
		usable = import_results(&locked, call, reply, import, age, now);
		if (locked.inode->type == NF3DIR)
			parent = dirtree_hold(locked.inode->dir);
	}
	icache_unlock(&locked);
	if (parent != NULL)
		import_children(export, call, reply, import, parent, now);
	dirtree_release(&export->tree, parent);
	return usable && answer_from_cache(export, call, reply, import->whole_page, now);
}
