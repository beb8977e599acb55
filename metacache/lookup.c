/*
 * Implements metacache_lookup(), which answers calls from the cache. Any thread may call it. Each
 * answer_*() function fills in the reply and returns true, or returns false for a miss. Permission
 * errors are never served from the cache.
 */

#include "metacache/lookup.h"

#include <string.h>
#include <sys/stat.h>

#include "metacache/icache_evict.h"

/* A directory in use is revalidated after this many quarters of its timeout, before it expires. */
#define REVALIDATE_AT_QUARTER 3

/*
 * A page is a miss if more than about one in this many entries lacks attributes, because the client
 * would fetch each of those with a call of its own.
 */
#define MISSING_ATTRS_DIVISOR 16

/* A meta_lookup is the state of one call of metacache_lookup(). */
struct meta_lookup {
	struct locked_inode locked; /* for the call's handle */
	const struct call *call;
	struct reply *reply;
	struct meta_hints *hints;
	const struct meta_policy *policy;
	struct access_entry access;
	int64_t now;
	bool revalidates; /* the caller acts on hints->revalidate_at */

	/* These are for the work on other inodes, which follows once `locked` is unlocked. */
	struct handle child;
	bool must_serve;
	bool needs_dir_check; /* the GETATTR is a hit only if the directory is valid too */
	uint64_t dir_key;
};

static post_op_attr
post_op_attributes(const struct meta_inode *inode)
{
	return (post_op_attr){ TRUE, { inode_attributes(inode) } };
}

uint32_t
lookup_denied_by_mode(const struct meta_inode *inode, const struct credential *caller)
{
	bool is_dir = inode->type == NF3DIR;
	uint32_t mode = caller->uid == 0 || caller->uid == inode->uid ? inode->mode
								      : inode->mode & ~S_IRWXU;
	uint32_t denied = is_dir ? ACCESS3_EXECUTE : ACCESS3_LOOKUP | ACCESS3_DELETE;

	if (caller->uid != 0 && (mode & (S_IWUSR | S_IWGRP | S_IWOTH)) == 0)
		denied |= ACCESS3_MODIFY | ACCESS3_EXTEND | ACCESS3_DELETE;
	if ((mode & (S_IXUSR | S_IXGRP | S_IXOTH)) == 0)
		denied |= ACCESS3_EXECUTE;
	return denied;
}

/*
 * A denial that the mode does not explain may have been lifted since. If it denies reading or
 * searching, the call is a miss. Otherwise the reply is only for use while the NAS is unreachable.
 */
static bool
answer_access(struct meta_lookup *ctx)
{
	uint32_t asked = ctx->call->args.access.access;
	uint32_t refused = asked & ~(ctx->access.allowed |
				     lookup_denied_by_mode(ctx->locked.inode, &ctx->call->caller));
	ACCESS3resok *ok = &ctx->reply->results.access.ACCESS3res_u.resok;

	if (asked == 0 || (asked & ~(uint32_t)ctx->access.asked) != 0 ||
	    (refused & (ACCESS3_READ | ACCESS3_LOOKUP)) != 0)
		return false;
	ctx->hints->only_if_offline = refused != 0;
	*ok = (ACCESS3resok){ post_op_attributes(ctx->locked.inode), asked & ctx->access.allowed };
	return true;
}

static bool
answer_readlink(struct meta_lookup *ctx)
{
	const struct meta_inode *inode = ctx->locked.inode;
	const char *target = inode->extras != NULL ? inode->extras->symlink_target : NULL;
	struct reply *reply = ctx->reply;

	if (target == NULL || !access_entry_allows(ctx->access, META_PERM_READ) ||
	    (reply->record = buffer_copy(target, strlen(target) + 1)) == NULL)
		return false;
	reply->results.readlink.READLINK3res_u.resok =
		(READLINK3resok){ post_op_attributes(inode), reply->record->data };
	return true;
}

static bool
answer_acl(struct meta_lookup *ctx)
{
	const struct meta_inode *inode = ctx->locked.inode;
	const struct acl_value *acl = icache_acl(&ctx->locked);
	uint32_t mask = ctx->call->args.getacl.mask;
	struct reply *reply = ctx->reply;
	struct acl_results *results = &reply->results.acl;

	if (acl == NULL || !acl_mask_is_whole(mask) || (mask & ~acl->mask) != 0 ||
	    !access_entry_allows(ctx->access, META_PERM_GET_ACL) ||
	    (reply->record = buffer_new(acl->lists.size)) == NULL)
		return false;
	*results = (struct acl_results){ acl->status, post_op_attributes(inode), mask,
					 acl_select(acl->lists, mask, reply->record->data) };
	acl_xor_owners(results->lists, inode->uid, inode->gid);
	return true;
}

/* If the NAS does not serve NFSACL, that error holds for every object and version. */
static bool
answer_acl_unsupported(struct meta_lookup *ctx)
{
	const struct meta_dir *dir = ctx->locked.inode->dir;
	struct rpc_status status;
	int64_t at = acl_unsupported_get(&ctx->locked.export->acl_unsupported, &status);

	if (at == 0 || at < dir->refreshed_at || at < dir->dropped_at ||
	    ctx->now - at >= policy_access_ttl(ctx->policy))
		return false;
	ctx->reply->rpc = status;
	return true;
}

static bool
answer_fs_info(struct meta_lookup *ctx, enum fs_info_kind kind)
{
	const struct meta_inode *inode = ctx->locked.inode;
	const struct fs_info *info = inode->extras != NULL ? inode->extras->fs_info[kind] : NULL;
	union proc_results *results = &ctx->reply->results;

	if (info == NULL || ctx->now - info->at >= policy_access_ttl(ctx->policy))
		return false;
	if (kind == FS_INFO_FSINFO)
		results->fsinfo.FSINFO3res_u.resok = info->fsinfo;
	else
		results->pathconf.PATHCONF3res_u.resok = info->pathconf;
	*reply_parts(ctx->reply, ctx->call->proc).after[0] = post_op_attributes(inode);
	return true;
}

/* Fills in all but the child's handle and attributes, which add_child_attributes() adds later. */
static bool
answer_lookup(struct meta_lookup *ctx)
{
	const struct names *names = icache_names(&ctx->locked, ctx->now);
	const char *text = ctx->call->args.name.name;
	struct reply *reply = ctx->reply;
	struct name_entry name;

	if (names == NULL || !icache_attrs_valid(&ctx->locked, ctx->now) ||
	    !access_entry_allows(ctx->access, META_PERM_SEARCH) || strcmp(text, "..") == 0 ||
	    !names_find(names, text, strlen(text), &name))
		return false;
	if (name.kind == NAME_ABSENT)
		reply->results.status = NFS3ERR_NOENT;
	else if (name.handle.data.data_len > 0)
		handle_set(&ctx->child, &name.handle);
	else
		return false;
	*reply_parts(reply, ctx->call->proc).after[0] = post_op_attributes(ctx->locked.inode);
	return true;
}

static bool
add_child_attributes(struct meta_export *export, struct meta_lookup *ctx)
{
	LOOKUP3resok *ok = &ctx->reply->results.lookup.LOOKUP3res_u.resok;
	nfs_fh3 handle = handle_view(&ctx->child);
	struct locked_inode locked = icache_lock(export, &handle);
	bool valid = icache_attrs_valid(&locked, ctx->now);
	struct buffer *record;

	if (valid) {
		icache_touch(&locked, ctx->now);
		ok->obj_attributes = post_op_attributes(locked.inode);
	}
	icache_unlock(&locked);
	if (!valid || (record = buffer_copy(ctx->child.data, ctx->child.size)) == NULL)
		return false;
	ctx->reply->record = record;
	ok->object = (nfs_fh3){ { record->size, record->data } };
	return true;
}

/*
 * Sets the verifier and entries of a reply that already has the directory's attributes. Returns
 * false for a miss. A thread may lock only one shard at a time, so the entries' attributes are
 * added later.
 */
static bool
copy_page(struct names *names, const struct call *call, struct reply *reply, bool with_handles)
{
	bool plus = call->proc->id == NFS3_READDIRPLUS, fits = true;
	struct names_cursor cursor;
	struct listing_cursor out;
	struct buffer *page;
	struct name_entry name;
	size_t count = 0,
	       capacity = listing_capacity(&reply->results.listing, call_payload_size(call));

	if (!names_seek(names, call->args.readdir.cookie, &cursor) || capacity < LISTING_END_SIZE ||
	    (page = buffer_new(capacity)) == NULL)
		return false;
	listing_create(&out, page, plus);
	while (fits && names_next(names, &cursor, &name)) {
		/* Blank attributes reserve the space for lookup_add_page_attributes(). */
		struct listing_entry entry = {
			.fileid = name.fileid,
			.name = (char *)name.text,
			.name_size = (uint32_t)name.size,
			.cookie = name.cookie,
			.attributes.attributes_follow = TRUE,
			.handle = { with_handles && name.handle.data.data_len > 0, { name.handle } }
		};

		fits = listing_add(&out, &entry);
		count += fits;
	}
	memcpy(reply->results.listing.verifier, names->verifier, sizeof(names->verifier));
	listing_finish(&out, fits && names->complete, &reply->results.listing);
	reply_set_record(reply, page);
	return count > 0 || (fits && names->complete);
}

struct readdir_fill {
	struct meta_export *export;
	int64_t now;
	size_t count, missing;
};

static void
add_entry_attributes(void *context, struct listing_entry *entry)
{
	struct readdir_fill *fill = context;
	struct locked_inode locked;

	fill->count++;
	entry->attributes.attributes_follow = FALSE;
	if (!entry->handle.handle_follows || listing_entry_is(entry, ".."))
		return;
	locked = icache_lock(fill->export, &entry->handle.post_op_fh3_u.handle);
	if (icache_attrs_valid(&locked, fill->now))
		entry->attributes = post_op_attributes(locked.inode);
	else
		fill->missing++;
	icache_unlock(&locked);
}

bool
lookup_add_page_attributes(struct meta_export *export, struct reply *reply, uint32_t size,
			   bool must_serve, int64_t now)
{
	struct readdir_fill fill = { .export = export, .now = now };
	struct buffer *page = listing_rewrite(&reply->results.listing, true, true, size,
					      add_entry_attributes, &fill);

	if (page == NULL)
		return false;
	reply_set_record(reply, page);
	return must_serve || fill.missing <= 1 + fill.count / MISSING_ATTRS_DIVISOR;
}

static bool
answer_readdir(struct meta_lookup *ctx)
{
	struct locked_inode *locked = &ctx->locked;
	const struct call *call = ctx->call;
	struct names *names = icache_names(locked, ctx->now);
	enum meta_perm perm =
		call->proc->id == NFS3_READDIRPLUS ? META_PERM_LIST_PLUS : META_PERM_LIST;
	bool continuing = call->args.readdir.cookie != 0;
	bool from_old_names = continuing && locked->inode->extras != NULL &&
			      locked->inode->extras->old_names != NULL;

	if (from_old_names)
		names = locked->inode->extras->old_names;
	ctx->hints->use_large_page =
		names != NULL ? !names->full && (!continuing || names->complete ||
						 call->args.readdir.cookie == names->last_cookie)
			      : !continuing && icache_may_cache_names(locked, ctx->now);
	if (names == NULL || (names->listed_count == 0 && !names->complete))
		return false;
	if (!icache_attrs_valid(locked, ctx->now) || !access_entry_allows(ctx->access, perm)) {
		ctx->hints->send_access = true;
		return false;
	}
	/* At the NAS, this client would see our added names twice or have its cookie rejected. */
	ctx->must_serve = continuing && (names->added_count > 0 || (names->unverified_since != 0 &&
								    names_have_verifier(names)));
	names->listed_at = ctx->now;
	ctx->reply->results.listing.dir_attributes = post_op_attributes(locked->inode);
	/* Outdated names may still be listed, but their handles may be wrong by now. */
	return copy_page(names, call, ctx->reply, !from_old_names);
}

/*
 * When a program opens a file, the kernel sends a GETATTR for the handle that the name last had. If
 * another host has replaced the file, only the directory shows that. So after `dir_ttl`, a hit also
 * needs a directory that is valid and has not changed since the file was checked.
 */
static bool
answer_getattr(struct meta_lookup *ctx)
{
	const struct meta_inode *inode = ctx->locked.inode;

	if (!icache_attrs_valid(&ctx->locked, ctx->now))
		return false;
	ctx->reply->results.getattr.GETATTR3res_u.resok.obj_attributes = inode_attributes(inode);
	ctx->dir_key = inode->dir->key;
	ctx->needs_dir_check = ctx->now - inode->checked_at >= policy_dir_timeout(ctx->policy);
	return !ctx->needs_dir_check || (ctx->dir_key != 0 && ctx->policy->dir_ttl > 0 &&
					 inode->checked_at >= inode->dir->changed_at);
}

static bool
answer_locked(struct meta_lookup *ctx)
{
	unsigned proc = ctx->call->proc->id;

	if (proc == NFS3_LOOKUP)
		return answer_lookup(ctx);
	if (proc_is_readdir(ctx->call->proc))
		return answer_readdir(ctx);
	if (proc == NFS3_GETATTR)
		return answer_getattr(ctx);
	if (proc == PROC_GETACL && answer_acl_unsupported(ctx))
		return true;
	if (!icache_attrs_valid(&ctx->locked, ctx->now))
		return false;
	switch (proc) {
	case NFS3_ACCESS:
		return answer_access(ctx);
	case NFS3_READLINK:
		return answer_readlink(ctx);
	case PROC_GETACL:
		return answer_acl(ctx);
	case NFS3_FSINFO:
		return answer_fs_info(ctx, FS_INFO_FSINFO);
	case NFS3_PATHCONF:
		return answer_fs_info(ctx, FS_INFO_PATHCONF);
	default:
		return false;
	}
}

/* Asks for one background GETATTR of a directory in each timeout period that has a hit. */
static void
suggest_revalidation(struct locked_inode *locked, struct meta_hints *hints)
{
	struct meta_inode *inode = locked->inode;
	int64_t timeout = policy_dir_timeout(inode->dir->policy);
	nfs_fh3 handle = inode_handle(inode);
	struct inode_extras *extras;

	if (inode->type != NF3DIR || timeout == 0 || timeout == META_FOREVER)
		return;
	extras = inode_get_extras(inode, locked->account);
	if (extras != NULL && extras->revalidation_queued_for != inode->checked_at) {
		extras->revalidation_queued_for = inode->checked_at;
		hints->revalidate_at = inode->checked_at + timeout / 4 * REVALIDATE_AT_QUARTER;
		handle_set(&hints->dir, &handle);
	}
}

static bool
dir_attrs_valid(struct meta_export *export, struct meta_lookup *ctx)
{
	struct locked_inode locked = icache_lock_dir(export, ctx->dir_key);
	bool valid = icache_attrs_valid(&locked, ctx->now);

	icache_touch(&locked, ctx->now);
	if (valid && ctx->revalidates) {
		suggest_revalidation(&locked, ctx->hints);
	} else if (!valid && locked.inode != NULL) {
		nfs_fh3 handle = inode_handle(locked.inode);

		ctx->hints->send_dir_getattr = true;
		handle_set(&ctx->hints->dir, &handle);
	}
	icache_unlock(&locked);
	return valid;
}

static bool
lacks_permission(const struct meta_lookup *ctx)
{
	switch (ctx->call->proc->id) {
	case NFS3_ACCESS:
		return true;
	case NFS3_LOOKUP:
		return !access_entry_allows(ctx->access, META_PERM_SEARCH);
	case NFS3_READLINK:
		return !access_entry_allows(ctx->access, META_PERM_READ);
	case PROC_GETACL:
		return ctx->locked.inode->acl != NO_ACL &&
		       !access_entry_allows(ctx->access, META_PERM_GET_ACL);
	case NFS3_READDIR:
		return !access_entry_allows(ctx->access, META_PERM_LIST);
	case NFS3_READDIRPLUS:
		return !access_entry_allows(ctx->access, META_PERM_LIST_PLUS);
	default:
		return false;
	}
}

static enum miss_reason
explain_miss(const struct meta_lookup *ctx, uint16_t user)
{
	const struct locked_inode *locked = &ctx->locked;
	const struct proc *proc = ctx->call->proc;

	if (!ctx->policy->cache)
		return MISS_CACHE_OFF;
	if (locked->inode == NULL)
		return MISS_UNKNOWN;
	if (ctx->policy->ttl == 0)
		return MISS_NO_TTL;
	if (locked->tracker->mutations > 0)
		return MISS_CHANGING;
	if (!icache_attrs_valid(locked, ctx->now) || ctx->needs_dir_check)
		return MISS_EXPIRED;
	if (user == NO_USER || lacks_permission(ctx))
		return MISS_NO_ACCESS;
	if ((proc_is_readdir(proc) || proc->id == PROC_GETACL) &&
	    !icache_is_settled(locked, ctx->now))
		return MISS_TOO_YOUNG;
	return MISS_NOT_IN_CACHE;
}

bool
lookup_answer(struct meta_export *export, const struct call *call, struct reply *reply,
	      struct meta_hints *hints, bool revalidates, int64_t now)
{
	struct meta_user caller = users_key(&call->caller);
	struct meta_lookup ctx = { .locked = icache_lock(export, &call->args.handle),
				   .call = call,
				   .reply = reply,
				   .hints = hints,
				   .now = now,
				   .revalidates = revalidates };
	uint16_t user = users_find(&export->users, &caller); /* under the lock; see users.h */
	const struct meta_inode *inode = ctx.locked.inode;
	bool hit = false, has_ttl;

	ctx.policy = inode != NULL ? inode->dir->policy : export->tree.disconnected.policy;
	has_ttl = ctx.policy->cache && ctx.policy->ttl > 0;
	*hints = (struct meta_hints){ .coalesce = has_ttl, .uncached = !ctx.policy->cache };
	hints->use_large_page = inode == NULL && has_ttl && proc_is_readdir(call->proc) &&
				call->args.readdir.cookie == 0;
	reply_clear(reply);
	if (!hints->uncached)
		icache_touch(&ctx.locked, now);
	if (inode != NULL && has_ttl) {
		ctx.access = inode_get_access(inode, &export->users, user,
					      policy_access_ttl(ctx.policy), now);
		/* A credential that the NAS has never served gets no hit of any kind. */
		hit = answer_locked(&ctx) && user != NO_USER;
	}
	if (hit && revalidates)
		suggest_revalidation(&ctx.locked, hints);
	else if (!hit)
		hints->miss = explain_miss(&ctx, user);
	icache_unlock(&ctx.locked);

	if (hit && ctx.child.size > 0)
		hit = add_child_attributes(export, &ctx);
	else if (hit && ctx.needs_dir_check)
		hit = dir_attrs_valid(export, &ctx);
	else if (hit && call->proc->id == NFS3_READDIRPLUS)
		hit = lookup_add_page_attributes(export, reply, call_payload_size(call),
						 ctx.must_serve, now);
	if (hit)
		return true;
	if (hints->miss == MISS_NONE) /* a child's or the directory's attributes were invalid */
		hints->miss = MISS_EXPIRED;
	reply_clear(reply);
	return false;
}

bool
metacache_lookup(struct meta_export *export, const struct call *call, struct reply *reply,
		 struct meta_hints *hints, int64_t now)
{
	return lookup_answer(export, call, reply, hints, true, now);
}
