/*
 * Implements metacache_insert(), which fills the cache from the replies to calls that change
 * nothing, and metacache_peek(), which precedes such a call. Any thread may call them.
 */

#include "metacache/insert.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "metacache/icache_evict.h"

#define ACCESS_BITS 0x3fU

/*
 * A directory is listed in the background once MIN_LOOKUP_MISSES LOOKUPs in it have gone to the
 * NAS. A large one costs more to list, so it needs a miss for every NAMES_PER_MISS names already
 * listed.
 */
#define MIN_LOOKUP_MISSES 4
#define NAMES_PER_MISS 32

/* A meta_insert is the state of one call of metacache_insert(). */
struct meta_insert {
	struct locked_inode locked; /* for the call's handle */
	const struct call *call;
	struct reply *reply;
	uint16_t user;
	bool has_children, imported;
	int64_t sent_at, now;
	enum meta_insert_result result;
};

static struct access_entry
caller_access(const struct meta_insert *ctx)
{
	const struct meta_inode *inode = ctx->locked.inode;

	return inode_get_access(inode, &ctx->locked.export->users, ctx->user,
				policy_access_ttl(inode->dir->policy), ctx->sent_at);
}

static void
add_perms(struct meta_insert *ctx, unsigned perms)
{
	struct access_entry access = caller_access(ctx);

	access.perms |= perms;
	inode_set_access(ctx->locked.inode, ctx->locked.account, access);
}

static void
insert_access(struct meta_insert *ctx)
{
	uint32_t asked = ctx->call->args.access.access & ACCESS_BITS;
	uint32_t allowed = ctx->reply->results.access.ACCESS3res_u.resok.access & asked;
	uint32_t perm_bits =
		ACCESS3_READ | (ctx->locked.inode->type == NF3DIR ? ACCESS3_LOOKUP : 0);
	uint32_t refused = asked & ~allowed;
	struct access_entry access = caller_access(ctx);

	/* Servers let a user READ a file that they may only execute, so that programs load. */
	if (ctx->locked.inode->type == NF3REG && (allowed & ACCESS3_EXECUTE) != 0)
		perm_bits = 0;
	/* A denial overrides every earlier success, including replies that are still in flight. */
	if ((refused & perm_bits) != 0)
		access.perms = 0;
	if ((refused & (access.allowed | (perm_bits & ~(uint32_t)access.asked))) != 0)
		ctx->locked.tracker->changed_at = ctx->now;
	access.asked |= asked;
	access.allowed = (access.allowed & ~asked) | allowed;
	inode_set_access(ctx->locked.inode, ctx->locked.account, access);
}

/* Handles a permission error, which cancels all that the caller was allowed on this object. */
static void
revoke_access(struct meta_insert *ctx)
{
	struct access_entry access;

	if (ctx->locked.inode == NULL)
		return;
	access = caller_access(ctx);
	if (access.perms != 0 || access.allowed != 0) {
		inode_set_access(ctx->locked.inode, ctx->locked.account,
				 (struct access_entry){ .user = ctx->user });
		ctx->locked.tracker->changed_at = ctx->now;
	}
}

static void
insert_fs_info(struct meta_insert *ctx, enum fs_info_kind kind)
{
	const union proc_results *results = &ctx->reply->results;
	struct fs_info info = { .at = ctx->sent_at };

	if (kind == FS_INFO_FSINFO)
		info.fsinfo = results->fsinfo.FSINFO3res_u.resok;
	else
		info.pathconf = results->pathconf.PATHCONF3res_u.resok;
	inode_set_fs_info(ctx->locked.inode, ctx->locked.account, kind, &info);
}

static void
set_acl(struct meta_insert *ctx, const struct acl_value *acl)
{
	struct locked_inode *locked = &ctx->locked;
	const struct acl_value *known = icache_acl(locked);

	if (known != NULL && !acl_values_consistent(known, acl)) {
		/* The ACL has changed without a new ctime, so the cached access is wrong too. */
		icache_forget_access(locked);
		locked->tracker->changed_at = ctx->now;
		return;
	}
	if (!icache_may_cache_acl(locked, ctx->sent_at))
		return;
	if (known == NULL || (acl->mask & ~known->mask) != 0)
		icache_set_acl(locked, acl_cache_add(&locked->export->cache->acls, acl));
	if (locked->inode->acl != NO_ACL)
		add_perms(ctx, META_PERM_GET_ACL);
}

static void
insert_acl(struct meta_insert *ctx)
{
	const struct acl_results *results = &ctx->reply->results.acl;
	struct acl_value acl = { .status = NFS3_OK, .mask = ctx->call->args.getacl.mask };
	char *buffer;

	if ((acl.mask & ~results->mask) != 0 || (buffer = malloc(results->lists.size)) == NULL)
		return;
	acl.lists = acl_select(results->lists, acl.mask, buffer);
	acl_xor_owners(acl.lists, ctx->locked.inode->uid, ctx->locked.inode->gid);
	set_acl(ctx, &acl);
	free(buffer);
}

/* Caches NFS3ERR_NOTSUPP, which may lack attributes but holds for any version of the object. */
static void
insert_acl_notsupp(struct meta_insert *ctx)
{
	const struct meta_inode *inode = ctx->locked.inode;
	char empty[2 * ACL_LIST_SIZE(0)] = { 0 };

	if (inode != NULL && inode->dir->policy->cache &&
	    icache_unchanged_since(&ctx->locked, ctx->sent_at))
		set_acl(ctx, &(struct acl_value){ NFS3ERR_NOTSUPP,
						  ctx->call->args.getacl.mask,
						  { empty, sizeof(empty) } });
}

/* Finds or creates the directory's names. Returns NULL if this reply may not be cached. */
static struct names *
names_for_insert(struct meta_insert *ctx)
{
	struct locked_inode *locked = &ctx->locked;
	struct names *names = icache_names(locked, ctx->now);
	struct inode_extras *extras = locked->inode->type == NF3DIR
					      ? inode_get_extras(locked->inode, locked->account)
					      : NULL;

	if (extras == NULL)
		return NULL;
	if (!icache_may_cache_names(locked, ctx->sent_at)) {
		extras->listed_too_early = true;
		return NULL;
	}
	if (names == NULL) {
		names = extras->names = names_new(inode_owner(locked->inode, locked->account));
		if (names != NULL)
			names->read_at = ctx->sent_at;
	}
	if (names != NULL && ctx->imported)
		names->read_at = MIN(names->read_at, ctx->sent_at);
	if (names != NULL && names->unverified_since == 0 &&
	    !icache_is_settled(locked, ctx->sent_at))
		names->unverified_since = ctx->imported ? ctx->sent_at : ctx->now;
	return names;
}

static bool
add_name(struct meta_insert *ctx, struct names *names, const struct name_entry *name)
{
	if (names_add(names, inode_owner(ctx->locked.inode, ctx->locked.account), name))
		return true;
	if (name->size <= NAMES_MAX_SIZE)
		ctx->locked.export->cache->full_at = ctx->now;
	return false;
}

/* Adds `name` if it is new. Returns false if it contradicts the cached entry. */
static bool
add_or_verify_name(struct meta_insert *ctx, struct names *names, const struct name_entry *name)
{
	struct name_entry known;

	if (!names_find(names, name->text, name->size, &known)) {
		add_name(ctx, names, name);
		return true;
	}
	if (known.kind == NAME_ABSENT || name->kind == NAME_ABSENT)
		return known.kind == name->kind;
	return known.handle.data.data_len == 0 || handle_equal(&known.handle, &name->handle);
}

/* Handles a directory whose names have changed although its times have not. */
static void
drop_inconsistent_names(struct meta_insert *ctx)
{
	inode_forget_names(ctx->locked.inode, ctx->locked.account, ctx->now);
	ctx->locked.tracker->changed_at = ctx->now;
}

static void
count_lookup_miss(struct meta_insert *ctx, const struct names *names)
{
	struct inode_extras *extras = ctx->locked.inode->extras;

	if (!names->full && ++extras->lookup_misses >=
				    MAX(MIN_LOOKUP_MISSES, names->listed_count / NAMES_PER_MISS)) {
		extras->lookup_misses = 0;
		ctx->result = META_INSERT_WANTS_LISTING;
	}
}

static void
insert_lookup(struct meta_insert *ctx)
{
	const nfs_fh3 *child = reply_parts(ctx->reply, ctx->call->proc).child;
	const char *text = ctx->call->args.name.name;
	struct name_entry name = { .kind = child != NULL ? NAME_FOUND : NAME_ABSENT,
				   .text = text,
				   .size = strlen(text) };
	struct names *names;

	if (name_is_dot(name.text, name.size))
		return; /* some servers answer these without a permission check */
	add_perms(ctx, META_PERM_SEARCH);
	if ((names = names_for_insert(ctx)) == NULL)
		return;
	if (child != NULL)
		name.handle = *child;
	if (!add_or_verify_name(ctx, names, &name))
		drop_inconsistent_names(ctx);
	else if (child != NULL && !ctx->imported)
		count_lookup_miss(ctx, names);
}

/*
 * Returns false if the page has names but no handles. Linux's nfsd gives handles only to users who
 * may search the directory, and a listing without them is useless to other users.
 */
static bool
page_has_handles(const struct listing *listing, bool *has_names)
{
	struct listing_cursor cursor;
	struct listing_entry entry;

	listing_open(&cursor, listing, true);
	while (listing_next(&cursor, &entry)) {
		if (name_is_dot(entry.name, entry.name_size))
			continue;
		*has_names = true;
		if (entry.handle.handle_follows)
			return true;
	}
	return !*has_names;
}

/*
 * Appends the entries that continue the cached listing, and checks all others against the cached
 * names. Returns false if the page contradicts them.
 */
static bool
add_page(struct meta_insert *ctx, struct names *names)
{
	const struct listing *listing = &ctx->reply->results.listing;
	uint64_t cookie = ctx->call->args.readdirplus.cookie;
	struct listing_cursor cursor;
	struct listing_entry entry;
	struct name_entry known;

	listing_open(&cursor, listing, true);
	for (; listing_next(&cursor, &entry); cookie = entry.cookie) {
		struct name_entry name = { NAME_FOUND,      entry.name,
					   entry.name_size, entry.handle.post_op_fh3_u.handle,
					   entry.fileid,    entry.cookie };
		bool is_known = names_find(names, name.text, name.size, &known);

		if (names->complete || names->full || cookie != names->last_cookie) {
			if (names->complete && !(is_known && name_entry_in_listing(&known)))
				return false;
			if (!names->full && entry.handle.handle_follows &&
			    !add_or_verify_name(ctx, names, &name))
				return false;
			continue;
		}
		/* The listing stops growing at a repeated name or an unresumable cookie. */
		name.kind = NAME_LISTED;
		names->full = (is_known && name_entry_in_listing(&known)) ||
			      names_nas_cookie(name.cookie) == 0 || !add_name(ctx, names, &name);
	}
	memcpy(names->verifier, listing->verifier, sizeof(names->verifier));
	names->complete |= cursor.eof && !names->full && cookie == names->last_cookie;
	return true;
}

static void
insert_readdir(struct meta_insert *ctx)
{
	bool has_names = false;
	bool plus = ctx->call->proc->id == NFS3_READDIRPLUS &&
		    page_has_handles(&ctx->reply->results.listing, &has_names);
	struct names *names;

	add_perms(ctx, META_PERM_LIST | (plus && has_names ? META_PERM_LIST_PLUS : 0));
	if (!plus || (names = names_for_insert(ctx)) == NULL)
		return;
	if (!add_page(ctx, names))
		drop_inconsistent_names(ctx);
	else if (!names->full)
		ctx->result = META_INSERT_DONE;
}

/*
 * Runs when a client starts a listing at the NAS. That client gets our NAME_ADDED entries in their
 * true positions, so its cookies would not fit a listing that has them. A listing that ran out of
 * memory is also dropped for another try, if it is small and memory is free again.
 */
static void
prepare_new_listing(struct meta_insert *ctx)
{
	struct locked_inode *locked = &ctx->locked;
	const struct names *names = icache_names(locked, ctx->now);

	if (ctx->call->args.readdir.cookie != 0 || locked->inode == NULL ||
	    locked->inode->extras == NULL)
		return;
	locked->inode->extras->listed_too_early = false;
	if (names != NULL &&
	    (names->added_count > 0 || (names->full && mem_account_can_protect(locked->account) &&
					names->bytes < locked->account->limit / 16)))
		inode_forget_names(locked->inode, locked->account, ctx->now);
	inode_forget_old_names(locked->inode, locked->account);
}

/* Caches what the reply has besides attributes. The inode has the reply's version. */
static void
insert_results(struct meta_insert *ctx)
{
	struct locked_inode *locked = &ctx->locked;
	unsigned proc = ctx->call->proc->id;

	/* With `ttl = 0` only file data is served, and only ACCESS and READ show who may read. */
	if (locked->inode->dir->policy->ttl == 0 && proc != NFS3_ACCESS && proc != NFS3_READ)
		return;
	switch (proc) {
	case NFS3_ACCESS:
		insert_access(ctx);
		break;
	case NFS3_READLINK:
		inode_set_symlink_target(locked->inode, locked->account,
					 ctx->reply->results.readlink.READLINK3res_u.resok.data);
		add_perms(ctx, META_PERM_READ);
		break;
	case NFS3_READ:
		add_perms(ctx, META_PERM_READ);
		break;
	case NFS3_LOOKUP:
		insert_lookup(ctx);
		break;
	case NFS3_READDIR:
	case NFS3_READDIRPLUS:
		insert_readdir(ctx);
		break;
	case PROC_GETACL:
		insert_acl(ctx);
		break;
	case NFS3_FSINFO:
		insert_fs_info(ctx, FS_INFO_FSINFO);
		break;
	case NFS3_PATHCONF:
		insert_fs_info(ctx, FS_INFO_PATHCONF);
		break;
	default:
		break;
	}
}

void
insert_imported_results(struct locked_inode *locked, const struct call *call, struct reply *reply,
			int64_t sent_at, int64_t now)
{
	struct meta_insert ctx = { .locked = *locked,
				   .call = call,
				   .reply = reply,
				   .user = NO_USER,
				   .imported = true,
				   .sent_at = sent_at,
				   .now = now };

	if (proc_is_readdir(call->proc))
		prepare_new_listing(&ctx);
	insert_results(&ctx);
}

static void
insert_child(const struct meta_insert *ctx, const nfs_fh3 *handle, post_op_attr *optional,
	     const struct dir_location *where)
{
	struct meta_export *export = ctx->locked.export;
	const fattr3 *attributes = reply_optional_attributes(optional);
	struct locked_inode locked;

	if (attributes == NULL || handle->data.data_len == 0 ||
	    name_is_dot(where->name, where->size))
		return;
	icache_evict(export->cache, ctx->now);
	locked = icache_lock(export, handle);
	icache_update(&locked, attributes, where->parent != NULL ? where : NULL, ctx->sent_at,
		      ctx->now);
	if (ctx->call->proc->id == NFS3_LOOKUP)
		icache_touch(&locked, ctx->now);
	icache_unlock(&locked);
}

/*
 * Caches the attributes of the objects that a LOOKUP or READDIRPLUS returned. `parent` is NULL if
 * the directory is not in the tree.
 */
static void
insert_children(const struct meta_insert *ctx, struct meta_dir *parent)
{
	struct reply_parts parts = reply_parts(ctx->reply, ctx->call->proc);
	struct listing_cursor cursor;
	struct listing_entry entry;

	if (ctx->call->proc->id == NFS3_LOOKUP) {
		const char *name = ctx->call->args.name.name;

		insert_child(ctx, parts.child, parts.child_attributes,
			     &(struct dir_location){ parent, name, strlen(name) });
		return;
	}
	listing_open(&cursor, &ctx->reply->results.listing, true);
	while (listing_next(&cursor, &entry))
		insert_child(ctx, &entry.handle.post_op_fh3_u.handle, &entry.attributes,
			     &(struct dir_location){ parent, entry.name, entry.name_size });
}

/* Records whether the NAS serves NFSACL. Returns true if the rest of the reply may be cached. */
static bool
update_acl_support(struct meta_export *export, const struct call *call, const struct reply *reply,
		   int64_t sent_at)
{
	if (reply_lacks_acls(reply, call->proc)) {
		acl_unsupported_set(&export->acl_unsupported, reply->rpc, sent_at);
		return false;
	}
	if (reply->rpc.result == RPC_RESULT_SUCCESS && export->acl_unsupported.at != 0)
		acl_unsupported_set(&export->acl_unsupported, reply->rpc, 0);
	/* NFS-Ganesha returns incomplete attributes for a mask that it does not know. */
	return acl_mask_is_whole(call->args.getacl.mask);
}

enum meta_insert_result
metacache_insert(struct meta_export *export, const struct call *call, struct reply *reply,
		 int64_t sent_at, int64_t now)
{
	const fattr3 *attributes = reply_attributes(reply, call->proc);
	nfsstat3 status = reply_status(reply);
	unsigned proc = call->proc->id;
	bool served = status == NFS3_OK || (status == NFS3ERR_NOENT && proc == NFS3_LOOKUP);
	struct meta_user caller = users_key(&call->caller);
	struct meta_insert ctx = { .call = call, .reply = reply, .sent_at = sent_at, .now = now };
	struct meta_dir *parent = NULL;

	ctx.result = proc_is_readdir(call->proc) ? META_INSERT_NOT_CACHED : META_INSERT_DONE;
	if (proc == PROC_GETACL && !update_acl_support(export, call, reply, sent_at))
		return ctx.result;
	if (status == NFS3ERR_STALE) {
		metacache_purge_stale(export, &call->args.handle, now);
		return ctx.result;
	}
	if (status == NFS3_OK && proc == NFS3_FSINFO)
		nas_clock_note_time_delta(export->clock,
					  reply->results.fsinfo.FSINFO3res_u.resok.time_delta);
	ctx.has_children = status == NFS3_OK && (proc == NFS3_LOOKUP || proc == NFS3_READDIRPLUS);
	icache_evict(export->cache, now);
	ctx.locked = icache_lock(export, &call->args.handle);
	/* The user's number must be looked up under the shard's lock; see users.h. */
	ctx.user = served ? users_add(&export->users, &caller, now)
			  : users_find(&export->users, &caller);
	if (proc_is_readdir(call->proc) && served)
		prepare_new_listing(&ctx);
	if (status == NFS3ERR_BAD_COOKIE && ctx.locked.inode != NULL) {
		/* The client will restart the listing, and must not get the same cookies. */
		drop_inconsistent_names(&ctx);
		inode_forget_old_names(ctx.locked.inode, ctx.locked.account);
	}
	if (attributes != NULL && icache_update(&ctx.locked, attributes, NULL, sent_at, now) &&
	    served && ctx.locked.inode->dir->policy->cache)
		insert_results(&ctx);
	else if (status == NFS3ERR_ACCES || status == NFS3ERR_PERM ||
		 reply->rpc.result == RPC_RESULT_AUTH_ERROR)
		revoke_access(&ctx);
	else if (status == NFS3ERR_NOTSUPP && proc == PROC_GETACL)
		insert_acl_notsupp(&ctx);
	if (ctx.has_children && ctx.locked.inode != NULL && ctx.locked.inode->type == NF3DIR)
		parent = dirtree_hold(ctx.locked.inode->dir);
	icache_unlock(&ctx.locked);

	if (ctx.has_children) {
		/* A meta_dir may exist without the directory's inode, as the root's does. */
		if (parent == NULL)
			parent = dirtree_find(&export->tree, ctx.locked.key);
		insert_children(&ctx, parent);
	}
	dirtree_release(&export->tree, parent);
	return ctx.result;
}

/* FSINFO and PATHCONF do not count, as they are asked for only once for each mount. */
static bool
could_keep_result(const struct locked_inode *locked, unsigned proc, int64_t now)
{
	const struct meta_inode *inode = locked->inode;
	const struct meta_policy *policy =
		inode != NULL ? inode->dir->policy : locked->export->tree.disconnected.policy;

	if (!policy->cache || locked->tracker->mutations > 0)
		return false;
	switch (proc) {
	case NFS3_READ:
		return inode == NULL || icache_is_settled(locked, now);
	case NFS3_ACCESS:
		return policy->ttl > 0 || inode == NULL || inode->type == NF3REG;
	case NFS3_LOOKUP:
	case NFS3_READLINK:
	case NFS3_READDIR:
	case NFS3_READDIRPLUS:
	case PROC_GETACL:
		return policy->ttl > 0;
	default:
		return false;
	}
}

bool
metacache_peek(struct meta_export *export, const struct call *call, fattr3 *attributes,
	       bool *cacheable, int64_t now)
{
	struct locked_inode locked = icache_lock(export, &call->args.handle);
	bool known = locked.inode != NULL;

	*cacheable = could_keep_result(&locked, call->proc->id, now);
	if (known)
		*attributes = inode_attributes(locked.inode);
	icache_unlock(&locked);
	return known;
}
