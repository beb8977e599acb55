/*
 * Updates the cache from the replies to our own mutations. Any thread may call these functions.
 *
 * A reply is applied only if no other mutation of the object overlapped it. A directory also keeps
 * its names, with the mutation's edits, if the pre-operation attributes match the cached ones. In
 * all other cases the object is invalidated. A mutation without a reply has the status
 * NFS3ERR_SERVERFAULT here, and may or may not have been executed.
 */

#include <string.h>

#include "metacache/icache_evict.h"
#include "nfs/changes.h"
#include "nfs/version.h"

/* A name_edit is what a mutation did to one name. */
struct name_edit {
	const char *text;
	bool existed;   /* the name is known to have existed before */
	nfs_fh3 handle; /* its new object; size 0 if unknown */
	uint64_t fileid;
	bool removed;
};

/* A meta_mutation is the state of one call of metacache_end_mutation(). */
struct meta_mutation {
	struct meta_export *export;
	const struct call *call;
	struct changes changes;
	struct reply_parts parts;
	nfsstat3 status;
	int64_t sent_at, now;
};

static void
begin_on_handle(struct meta_export *export, const nfs_fh3 *handle)
{
	struct locked_inode locked = icache_lock(export, handle);

	locked.tracker->mutations++;
	icache_unlock(&locked);
}

void
metacache_begin_mutation(struct meta_export *export, const struct call *call)
{
	const nfs_fh3 *other_dir = changes_of(call).other_dir;

	begin_on_handle(export, &call->args.handle);
	if (other_dir != NULL)
		begin_on_handle(export, other_dir);
}

/* Updates the inode to `after`, or invalidates it if another change may have intervened. */
static void
apply_post_op_attributes(const struct meta_mutation *mutation, struct locked_inode *locked,
			 const fattr3 *after, const struct dir_location *where)
{
	if (after != NULL && icache_unchanged_since(locked, mutation->sent_at)) {
		if (locked->inode != NULL) {
			icache_forget_contents(locked, mutation->now);
			locked->inode->needs_revalidation = true;
		}
		if (icache_update(locked, after, where, mutation->sent_at, mutation->now))
			locked->inode->seen_at = mutation->now;
		locked->tracker->changed_at = mutation->now;
	} else {
		icache_invalidate(locked, mutation->now);
	}
}

static bool
is_listed(const struct names *names, const char *text, struct name_entry *name)
{
	return names_find(names, text, strlen(text), name) && name_entry_in_listing(name);
}

/* Applies one edit. Returns false if the names must be dropped. */
static bool
apply_edit(struct names *names, struct mem_owner owner, const struct name_edit *edit)
{
	struct name_entry old, name = { names->complete ? NAME_ADDED : NAME_FOUND,
					edit->text,
					strlen(edit->text),
					edit->handle,
					edit->fileid,
					0 };
	bool listed = is_listed(names, edit->text, &old);

	/* The name existed but is not listed, so the export ignores case. */
	if (edit->existed && !listed && names->listed_count > 0)
		return false;
	if (edit->removed) {
		names_remove(names, name.text, name.size);
		return true;
	}
	if (edit->handle.data.data_len == 0 || (!names->complete && names->last_cookie != 0))
		return false;
	/*
	 * A listed name keeps its position. If it moved to the front, a client past there would
	 * miss it.
	 */
	return listed ? names_set_handle(names, &name) : names_add(names, owner, &name);
}

/* Returns true if the error `status` is consistent with the cached listing. */
static bool
failure_matches_names(const struct names *names, const struct name_edit *edit, nfsstat3 status)
{
	struct name_entry name;
	bool listed = is_listed(names, edit->text, &name);

	if (status == NFS3ERR_EXIST)
		return listed || !names->complete;
	return status != NFS3ERR_NOENT || !listed;
}

/* Applies the edits, or checks them against an error. Returns false to have the names dropped. */
static bool
edit_names(const struct meta_mutation *mutation, struct locked_inode *locked,
	   const struct name_edit *edits, size_t count)
{
	struct names *names = icache_names(locked, mutation->now);

	if (names == NULL)
		return true;
	/* The rest of the listing would be requested with an outdated cookie verifier. */
	if (mutation->status == NFS3_OK && !names->complete && names_have_verifier(names))
		return false;
	/* If the export ignores case, any unlisted name may be another spelling of this one. */
	if (mutation->status != NFS3ERR_ACCES && mutation->status != NFS3ERR_ROFS)
		names_forget_unlisted(names);
	for (size_t i = 0; i < count; i++)
		if (mutation->status == NFS3_OK
			    ? !apply_edit(names, inode_owner(locked->inode, locked->account),
					  &edits[i])
			    : !failure_matches_names(names, &edits[i], mutation->status))
			return false;
	/* The times would hide another host's change in the same tick of the NAS's clock. */
	if (mutation->status == NFS3_OK && names->unverified_since == 0)
		names->unverified_since = mutation->now;
	return !names_mostly_dead(names);
}

static bool
may_have_removed_name(const struct meta_mutation *mutation)
{
	return mutation->changes.removed_name != NULL &&
	       (mutation->status == NFS3_OK || mutation->status == NFS3ERR_SERVERFAULT);
}

/*
 * Returns true if nothing but this mutation has changed the directory since it was cached. Its
 * other names and its access entries are then still right.
 */
static bool
is_only_change(const struct meta_mutation *mutation, const struct locked_inode *locked,
	       unsigned part)
{
	const fattr3 *after = reply_optional_attributes(mutation->parts.after[part]);
	const struct meta_inode *inode = locked->inode;
	fattr3 known;

	if (inode == NULL || after == NULL || !icache_unchanged_since(locked, mutation->sent_at) ||
	    inode->checked_at < inode->dir->refreshed_at)
		return false;
	known = inode_attributes(inode);
	if (mutation->status != NFS3_OK)
		return version_equal(&known, after);
	return version_matches_pre_op(&known, mutation->parts.before[part]) &&
	       known.type == after->type && known.mode == after->mode && known.uid == after->uid &&
	       known.gid == after->gid;
}

/*
 * Ends the mutation on a directory, whose attributes are at index `part` of the reply's parts.
 * Returns a reference to its meta_dir, or NULL.
 */
static struct meta_dir *
end_on_dir(const struct meta_mutation *mutation, const nfs_fh3 *handle, unsigned part,
	   const struct name_edit *edits, size_t count)
{
	struct locked_inode locked = icache_lock(mutation->export, handle);
	const fattr3 *after = reply_optional_attributes(mutation->parts.after[part]);
	struct meta_inode *inode = locked.inode;

	locked.tracker->mutations--;
	/*
	 * After an overlapping change, the name may have had another object than `name_handles`
	 * says. So revalidate the whole subtree.
	 */
	if (may_have_removed_name(mutation) && !icache_unchanged_since(&locked, mutation->sent_at))
		dirtree_mark(&mutation->export->tree, locked.key, false, mutation->now);
	if (is_only_change(mutation, &locked, part)) {
		if (!edit_names(mutation, &locked, edits, count))
			inode_forget_names(inode, locked.account, mutation->now);
		icache_set_attributes(&locked, after, mutation->sent_at, mutation->now);
		if (mutation->status == NFS3_OK)
			inode->seen_at = mutation->now;
		locked.tracker->changed_at = mutation->now;
	} else {
		apply_post_op_attributes(mutation, &locked, after, NULL);
	}
	icache_unlock(&locked);
	return dirtree_find(&mutation->export->tree, locked.key);
}

static void
end_on_object(const struct meta_mutation *mutation)
{
	struct locked_inode locked = icache_lock(mutation->export, &mutation->call->args.handle);
	/* NFS-Ganesha's reply to SETACL has attributes that lack the fsid, so ignore them. */
	const fattr3 *after = mutation->call->proc->id != PROC_SETACL
				      ? reply_optional_attributes(mutation->parts.after[0])
				      : NULL;

	locked.tracker->mutations--;
	apply_post_op_attributes(mutation, &locked, after, NULL);
	icache_unlock(&locked);
}

/* Returns whether the cache knows the name. `object` keeps size 0 if the name is absent. */
static bool
find_cached_name(const struct meta_mutation *mutation, const diropargs3 *where,
		 struct handle *object)
{
	struct locked_inode locked = icache_lock(mutation->export, &where->dir);
	const struct names *names = icache_names(&locked, mutation->now);
	struct name_entry name;
	bool known = names != NULL && names->complete;

	if (names != NULL && names_find(names, where->name, strlen(where->name), &name)) {
		known = name.kind == NAME_ABSENT || name.handle.data.data_len > 0;
		handle_set(object, &name.handle);
	}
	icache_unlock(&locked);
	return known;
}

/*
 * A CREATE may have truncated a file without returning its handle, even if it failed. If `object`
 * is NULL the file is unknown, so all files in the directory are refreshed.
 */
static void
invalidate_truncated(const struct meta_mutation *mutation, const struct handle *object)
{
	if (object == NULL) {
		dirtree_mark_files(&mutation->export->tree,
				   handle_hash(&mutation->call->args.handle), mutation->now);
	} else if (object->size > 0) {
		nfs_fh3 handle = handle_view(object);
		struct locked_inode locked = icache_lock(mutation->export, &handle);

		icache_invalidate(&locked, mutation->now);
		icache_unlock(&locked);
	}
}

static void
end_create(const struct meta_mutation *mutation)
{
	const diropargs3 *where = &mutation->call->args.name;
	const fattr3 *attributes = reply_optional_attributes(mutation->parts.child_attributes);
	const fattr3 *dir_attributes = reply_optional_attributes(mutation->parts.after[0]);
	const nfs_fh3 *child = mutation->parts.child;
	bool truncates =
		child == NULL && mutation->changes.may_truncate && mutation->status != NFS3ERR_ROFS;
	bool refused = mutation->status != NFS3_OK && mutation->status != NFS3ERR_SERVERFAULT;
	struct handle object = { 0 };
	bool name_known = truncates && refused && find_cached_name(mutation, where, &object);
	struct name_edit edit = { .text = where->name };
	struct meta_dir *parent;

	/* An UNCHECKED CREATE that left the directory unchanged has found an existing file. */
	edit.existed = mutation->changes.may_find_file && dir_attributes != NULL &&
		       version_matches_pre_op(dir_attributes, mutation->parts.before[0]);
	if (child != NULL && attributes != NULL) {
		edit.handle = *child;
		edit.fileid = attributes->fileid;
	}
	parent = end_on_dir(mutation, &where->dir, 0, &edit, 1);
	if (child != NULL) {
		struct dir_location found = { parent, where->name, strlen(where->name) };
		struct locked_inode locked = icache_lock(mutation->export, child);

		apply_post_op_attributes(mutation, &locked, attributes,
					 parent != NULL ? &found : NULL);
		icache_unlock(&locked);
	} else if (truncates) {
		invalidate_truncated(mutation, name_known ? &object : NULL);
	}
	dirtree_release(&mutation->export->tree, parent);
}

/* Handles an object that may have lost a name. If that was its last, the inode is freed. */
static void
forget_object(const struct meta_mutation *mutation, const struct handle *object)
{
	nfs_fh3 handle = handle_view(object);
	struct locked_inode locked;

	if (object->size == 0)
		return;
	locked = icache_lock(mutation->export, &handle);
	if (mutation->status == NFS3_OK &&
	    (locked.inode == NULL || locked.inode->type == NF3DIR || locked.inode->nlink <= 1))
		icache_forget(&locked, mutation->now);
	else
		icache_invalidate(&locked, mutation->now);
	icache_unlock(&locked);
}

static void
end_remove(const struct meta_mutation *mutation, const struct handle *object)
{
	const diropargs3 *where = &mutation->call->args.name;
	struct name_edit edit = { .text = where->name, .existed = true, .removed = true };

	forget_object(mutation, object);
	dirtree_release(&mutation->export->tree, end_on_dir(mutation, &where->dir, 0, &edit, 1));
}

/* Returns the edit that gives `object` the name `text`; without a handle if it is not cached. */
static struct name_edit
make_name_edit(const struct meta_mutation *mutation, const char *text, const nfs_fh3 *object)
{
	struct locked_inode locked = icache_lock(mutation->export, object);
	struct name_edit edit = { .text = text };

	if (locked.inode != NULL) {
		edit.handle = *object;
		edit.fileid = locked.inode->fileid;
	}
	icache_unlock(&locked);
	return edit;
}

/* Records an object's new name after a LINK or RENAME. A NULL `parent` disconnects it. */
static void
move_object(const struct meta_mutation *mutation, const nfs_fh3 *object, struct meta_dir *parent,
	    const char *name, bool is_link)
{
	struct dirtree *tree = &mutation->export->tree;
	struct dir_location where = { parent != NULL ? parent : &tree->disconnected, name,
				      strlen(name) };
	struct locked_inode locked = icache_lock(mutation->export, object);
	struct meta_dir *own_dir = locked.inode == NULL ? dirtree_find(tree, locked.key) : NULL;

	if (locked.inode != NULL)
		icache_set_location(&locked, &where, is_link || locked.inode->nlink > 1,
				    mutation->now);
	else if (own_dir != NULL) /* a directory whose inode was evicted before its children */
		dirtree_release(tree, dirtree_attach(tree, locked.key, where.parent, where.name,
						     where.size, mutation->now));
	if (!is_link)
		icache_invalidate(&locked, mutation->now);
	icache_unlock(&locked);
	dirtree_release(tree, own_dir);
}

static void
end_link(const struct meta_mutation *mutation)
{
	const LINK3args *args = &mutation->call->args.link;
	struct name_edit edit = make_name_edit(mutation, args->link.name, &args->file);
	struct meta_dir *parent;

	end_on_object(mutation);
	if (mutation->changes.other_dir == NULL)
		return;
	parent = end_on_dir(mutation, &args->link.dir, 1, &edit, 1);
	if (mutation->status == NFS3_OK)
		move_object(mutation, &args->file, parent, args->link.name, true);
	dirtree_release(&mutation->export->tree, parent);
}

static void
end_rename(const struct meta_mutation *mutation, const struct handle name_handles[2])
{
	const RENAME3args *args = &mutation->call->args.rename;
	nfs_fh3 source = handle_view(&name_handles[0]);
	struct name_edit edits[] = { { .text = args->from.name, .existed = true, .removed = true },
				     { .text = args->to.name } };
	bool same_object = name_handles[0].size > 0 && handle_matches(&name_handles[1], &source);
	struct meta_dir *parent;

	/*
	 * A RENAME between two names of one object may do nothing, or change the case. No edit can
	 * express that, so leave the edits without a handle, which drops the names.
	 */
	if (same_object)
		edits[0].removed = false;
	else if (name_handles[0].size > 0)
		edits[1] = make_name_edit(mutation, args->to.name, &source);
	edits[1].existed = name_handles[1].size > 0;
	if (!same_object)
		forget_object(mutation, &name_handles[1]);
	if (mutation->changes.other_dir == NULL) {
		parent = end_on_dir(mutation, &args->to.dir, 0, edits, 2);
	} else {
		dirtree_release(&mutation->export->tree,
				end_on_dir(mutation, &args->from.dir, 0, &edits[0], 1));
		parent = end_on_dir(mutation, &args->to.dir, 1, &edits[1], 1);
	}
	if (name_handles[0].size > 0 && mutation->status == NFS3_OK)
		move_object(mutation, &source, parent, args->to.name, false);
	else if (name_handles[0].size > 0 && mutation->status == NFS3ERR_SERVERFAULT)
		move_object(mutation, &source, NULL, args->to.name, false);
	dirtree_release(&mutation->export->tree, parent);
}

void
metacache_end_mutation(struct meta_export *export, const struct call *call, struct reply *reply,
		       const struct handle name_handles[2], int64_t sent_at, int64_t now)
{
	struct meta_mutation mutation = { .export = export,
					  .call = call,
					  .changes = changes_of(call),
					  .status = NFS3ERR_SERVERFAULT,
					  .sent_at = sent_at,
					  .now = now };
	enum change_kind kind = mutation.changes.kind;

	if (reply != NULL) {
		mutation.parts = reply_parts(reply, call->proc);
		mutation.status = reply_status(reply);
	}
	icache_evict(export->cache, now);
	if (kind == CHANGE_CREATE)
		end_create(&mutation);
	else if (kind == CHANGE_REMOVE)
		end_remove(&mutation, &name_handles[0]);
	else if (kind == CHANGE_RENAME)
		end_rename(&mutation, name_handles);
	else if (kind == CHANGE_LINK)
		end_link(&mutation);
	else
		end_on_object(&mutation);
	if (mutation.status == NFS3ERR_STALE)
		metacache_purge_stale(export, &call->args.handle, now);
}
