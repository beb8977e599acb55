/* Brings the cache up to date with our own mutations, from the NAS's replies. */

#include <string.h>

#include "metacache/evict.h"

/* What a mutation did to one name. */
struct edit {
	const char *text;
	bool existed;   /* as far as is known */
	nfs_fh3 handle; /* to which it now leads; of size 0 if that is not known */
	uint64_t fileid;
	bool removed;
};

struct change {
	struct volume *volume;
	struct call *call;
	struct reply_parts parts;
	nfsstat3 status;
	int64_t sent_at, now;
};

/* The second handle, unless it is the first again. */
static const nfs_fh3 *
other_handle(const struct call *call)
{
	const nfs_fh3 *second = call_second_handle((struct call *)call);

	return second != NULL && !handle_equal(second, &call->args.handle) ? second : NULL;
}

static void
begin_on(struct volume *volume, const nfs_fh3 *handle)
{
	struct spot spot = store_enter(volume, handle);

	spot.guard->changing++;
	store_leave(&spot);
}

void
metacache_begin_change(struct volume *volume, const struct call *call)
{
	begin_on(volume, &call->args.handle);
	if (other_handle(call) != NULL)
		begin_on(volume, other_handle(call));
}

/* Takes the attributes from after the change, if nothing else can have come between. */
static void
take_attributes(const struct change *change, struct spot *spot, const fattr3 *after,
		const struct whereabouts *where)
{
	if (after != NULL && spot_is_calm(spot, change->sent_at)) {
		if (spot->node != NULL) {
			spot_forget_contents(spot, change->now);
			spot->node->unchecked = true;
		}
		if (spot_observe(spot, after, where, change->sent_at, change->now))
			spot->node->seen_at = change->now;
		spot->guard->changed_at = change->now;
	} else {
		spot_invalidate(spot, change->now);
	}
}

static bool
is_listed(const struct names *names, const char *text, struct name *name)
{
	return names_find(names, text, strlen(text), name) && name_is_in_listing(name);
}

/* Returns false if the listing cannot be kept. */
static bool
apply_edit(struct names *names, struct tenant tenant, const struct edit *edit)
{
	struct name old, name = { names->whole ? NAME_ADDED : NAME_FOUND,
				  edit->text,
				  strlen(edit->text),
				  edit->handle,
				  edit->fileid,
				  0 };
	bool listed = is_listed(names, edit->text, &old);

	/* On an export that ignores case, the listing has it in another spelling. */
	if (edit->existed && !listed && names->listed > 0)
		return false;
	if (edit->removed) {
		names_remove(names, name.text, name.size);
		return true;
	}
	if (edit->handle.data.data_len == 0 || (!names->whole && names->last_cookie != 0))
		return false;
	/* Moved to the front, a name would be missed by a reader who is past that. */
	return listed ? names_redirect(names, &name) : names_add(names, tenant, &name);
}

/* Whether the NAS's refusal agrees with the listing. */
static bool
explains_failure(const struct names *names, const struct edit *edit, nfsstat3 status)
{
	struct name name;
	bool listed = is_listed(names, edit->text, &name);

	if (status == NFS3ERR_EXIST)
		return listed || !names->whole;
	return status != NFS3ERR_NOENT || !listed;
}

static bool
edit_names(const struct change *change, struct spot *spot, const struct edit *edits, size_t count)
{
	struct names *names = spot_names(spot, change->now);

	if (names == NULL)
		return true;
	/* The rest of the listing would be asked for with a verifier from before the change. */
	if (change->status == NFS3_OK && !names->whole && names_have_verifier(names))
		return false;
	/* Any of those may be this name in another case. */
	if (change->status != NFS3ERR_ACCES && change->status != NFS3ERR_ROFS)
		names_forget_unlisted(names);
	for (size_t i = 0; i < count; i++)
		if (change->status == NFS3_OK
			    ? !apply_edit(names, node_tenant(spot->node, spot->room), &edits[i])
			    : !explains_failure(names, &edits[i], change->status))
			return false;
	/* Another host's change within the same tick of the NAS's clock would never show. */
	if (change->status == NFS3_OK && names->doubted_at == 0)
		names->doubted_at = change->now;
	return !names_wasteful(names);
}

static bool
may_have_taken_a_name(const struct change *change)
{
	unsigned proc = change->call->proc->id;

	return (proc == NFS3_REMOVE || proc == NFS3_RMDIR || proc == NFS3_RENAME) &&
	       (change->status == NFS3_OK || change->status == NFS3ERR_SERVERFAULT);
}

/* Returns a hold of the directory's place, or NULL. */
static struct place *
end_on_directory(const struct change *change, const nfs_fh3 *handle, unsigned part,
		 const struct edit *edits, size_t count)
{
	struct spot spot = store_enter(change->volume, handle);
	const fattr3 *after = attributes_if_any(change->parts.after[part]);
	struct node *node = spot.node;
	fattr3 known = node != NULL ? node_attributes(node) : (fattr3){ 0 };

	spot.guard->changing--;
	/* After another change, the name may not lead where it did when it was looked up. */
	if (may_have_taken_a_name(change) && !spot_is_calm(&spot, change->sent_at))
		tree_mark(&change->volume->tree, spot.key, false, change->now);
	if (node != NULL && after != NULL && spot_is_calm(&spot, change->sent_at) &&
	    node->checked_at >= node->place->refreshed_at && known.type == after->type &&
	    known.mode == after->mode && known.uid == after->uid && known.gid == after->gid &&
	    (change->status == NFS3_OK ? version_was(&known, change->parts.before[part])
				       : version_equal(&known, after))) {
		/* The change is all that has happened, so the rest of what is known holds. */
		if (!edit_names(change, &spot, edits, count))
			node_forget_names(node, spot.room, change->now);
		spot_set_attributes(&spot, after, change->sent_at, change->now);
		if (change->status == NFS3_OK)
			node->seen_at = change->now;
		spot.guard->changed_at = change->now;
	} else {
		take_attributes(change, &spot, after, NULL);
	}
	store_leave(&spot);
	return tree_find(&change->volume->tree, spot.key);
}

static void
release(const struct change *change, struct place *place)
{
	if (place != NULL)
		place_release(&change->volume->tree, place);
}

static void
end_on_object(const struct change *change)
{
	struct spot spot = store_enter(change->volume, &change->call->args.handle);
	/* NFS-Ganesha's reply to SETACL has attributes without their fsid. */
	const fattr3 *after = change->call->proc->id != PROC_SETACL
				      ? attributes_if_any(change->parts.after[0])
				      : NULL;

	spot.guard->changing--;
	take_attributes(change, &spot, after, NULL);
	store_leave(&spot);
}

/* Returns false if it is not known what a name leads to. Nothing is a handle of size 0. */
static bool
recall_name(const struct change *change, const diropargs3 *where, struct handle *object)
{
	struct spot spot = store_enter(change->volume, &where->dir);
	const struct names *names = spot_names(&spot, change->now);
	struct name name;
	bool known = names != NULL && names->whole;

	if (names != NULL && names_find(names, where->name, strlen(where->name), &name)) {
		known = name.kind == NAME_ABSENT || name.handle.data.data_len > 0;
		handle_set(object, &name.handle);
	}
	store_leave(&spot);
	return known;
}

/*
 * A CREATE may have truncated a file without saying which. So may one that failed: Ganesha
 * truncates first, and then refuses to set the mode.
 */
static void
doubt_truncated(const struct change *change, const struct handle *object)
{
	if (object == NULL) {
		tree_mark_files(&change->volume->tree, store_key(&change->call->args.handle),
				change->now);
	} else if (object->size > 0) {
		nfs_fh3 handle = handle_view(object);
		struct spot spot = store_enter(change->volume, &handle);

		spot_invalidate(&spot, change->now);
		store_leave(&spot);
	}
}

static void
end_creation(const struct change *change)
{
	const diropargs3 *where = &change->call->args.name;
	const fattr3 *attributes = attributes_if_any(change->parts.child_attributes);
	const fattr3 *directory = attributes_if_any(change->parts.after[0]);
	const nfs_fh3 *child = change->parts.child;
	bool truncates = child == NULL && call_may_truncate_by_name(change->call) &&
			 change->status != NFS3ERR_ROFS;
	bool refused = change->status != NFS3_OK && change->status != NFS3ERR_SERVERFAULT;
	struct handle object = { 0 };
	bool recalled = truncates && refused && recall_name(change, where, &object);
	struct edit edit = { .text = where->name };
	struct place *parent;

	/* An UNCHECKED CREATE that leaves the directory as it was has found the file there. */
	edit.existed = change->call->proc->id == NFS3_CREATE &&
		       change->call->args.create.how.mode == UNCHECKED && directory != NULL &&
		       version_was(directory, change->parts.before[0]);
	if (child != NULL && attributes != NULL) {
		edit.handle = *child;
		edit.fileid = attributes->fileid;
	}
	parent = end_on_directory(change, &where->dir, 0, &edit, 1);
	if (child != NULL) {
		struct whereabouts found = { parent, where->name, strlen(where->name) };
		struct spot spot = store_enter(change->volume, child);

		take_attributes(change, &spot, attributes, parent != NULL ? &found : NULL);
		store_leave(&spot);
	} else if (truncates) {
		doubt_truncated(change, recalled ? &object : NULL);
	}
	release(change, parent);
}

/* An object has lost a name, and with it a link or its life. */
static void
forget_object(const struct change *change, const struct handle *named)
{
	nfs_fh3 handle = handle_view(named);
	struct spot spot;

	if (named->size == 0)
		return;
	spot = store_enter(change->volume, &handle);
	if (change->status == NFS3_OK &&
	    (spot.node == NULL || spot.node->type == NF3DIR || spot.node->nlink <= 1))
		spot_forget(&spot, change->now);
	else
		spot_invalidate(&spot, change->now);
	store_leave(&spot);
}

static void
end_removal(const struct change *change, const struct handle *named)
{
	const diropargs3 *where = &change->call->args.name;
	struct edit edit = { .text = where->name, .existed = true, .removed = true };

	forget_object(change, named);
	release(change, end_on_directory(change, &where->dir, 0, &edit, 1));
}

/* The edit that gives a known object a name. */
static struct edit
edit_for(const struct change *change, const char *text, const nfs_fh3 *object)
{
	struct spot spot = store_enter(change->volume, object);
	struct edit edit = { .text = text };

	if (spot.node != NULL) {
		edit.handle = *object;
		edit.fileid = spot.node->fileid;
	}
	store_leave(&spot);
	return edit;
}

/* With no known parent, the object goes to limbo. */
static void
relocate(const struct change *change, const nfs_fh3 *object, struct place *parent, const char *name,
	 bool linked)
{
	struct tree *tree = &change->volume->tree;
	struct whereabouts where = { parent != NULL ? parent : &tree->limbo, name, strlen(name) };
	struct spot spot = store_enter(change->volume, object);
	struct place *own = spot.node == NULL ? tree_find(tree, spot.key) : NULL;

	if (spot.node != NULL)
		spot_relocate(&spot, &where, linked || spot.node->nlink > 1, change->now);
	else if (own != NULL) /* a directory whose node has gone before the nodes in it */
		release(change, tree_settle(tree, spot.key, where.parent, where.name, where.size,
					    change->now));
	if (!linked)
		spot_invalidate(&spot, change->now);
	store_leave(&spot);
	release(change, own);
}

static void
end_link(const struct change *change)
{
	const LINK3args *args = &change->call->args.link;
	struct edit edit = edit_for(change, args->link.name, &args->file);
	struct place *parent;

	end_on_object(change);
	if (other_handle(change->call) == NULL)
		return;
	parent = end_on_directory(change, &args->link.dir, 1, &edit, 1);
	if (change->status == NFS3_OK)
		relocate(change, &args->file, parent, args->link.name, true);
	release(change, parent);
}

static void
end_rename(const struct change *change, const struct handle named[2])
{
	const RENAME3args *args = &change->call->args.rename;
	nfs_fh3 source = handle_view(&named[0]);
	struct edit edits[] = { { .text = args->from.name, .existed = true, .removed = true },
				{ .text = args->to.name } };
	bool same_object = named[0].size > 0 && handle_is(&named[1], &source);
	struct place *parent;

	/*
	 * Between two names of one object, a RENAME may do nothing or change the case. No edit can
	 * say that, so these make the listing go.
	 */
	if (same_object)
		edits[0].removed = false;
	else if (named[0].size > 0)
		edits[1] = edit_for(change, args->to.name, &source);
	edits[1].existed = named[1].size > 0;
	if (!same_object)
		forget_object(change, &named[1]);
	if (other_handle(change->call) == NULL) {
		parent = end_on_directory(change, &args->to.dir, 0, edits, 2);
	} else {
		release(change, end_on_directory(change, &args->from.dir, 0, &edits[0], 1));
		parent = end_on_directory(change, &args->to.dir, 1, &edits[1], 1);
	}
	if (named[0].size > 0 && change->status == NFS3_OK)
		relocate(change, &source, parent, args->to.name, false);
	else if (named[0].size > 0 && change->status == NFS3ERR_SERVERFAULT)
		relocate(change, &source, NULL, args->to.name, false);
	release(change, parent);
}

void
metacache_end_change(struct volume *volume, const struct call *call, struct reply *reply,
		     const struct handle named[2], int64_t sent_at, int64_t now)
{
	struct change change = {
		volume, (struct call *)call, { .child = NULL }, NFS3ERR_SERVERFAULT, sent_at, now
	};
	unsigned proc = call->proc->id;

	if (reply != NULL) {
		change.parts = reply_parts(reply, call->proc);
		change.status = reply_status(reply);
	}
	evict_if_tight(volume->cache, now);
	if (proc_creates(call->proc))
		end_creation(&change);
	else if (proc == NFS3_REMOVE || proc == NFS3_RMDIR)
		end_removal(&change, &named[0]);
	else if (proc == NFS3_RENAME)
		end_rename(&change, named);
	else if (proc == NFS3_LINK)
		end_link(&change);
	else
		end_on_object(&change);
	if (change.status == NFS3ERR_STALE)
		metacache_purge(volume, &call->args.handle, now);
}
