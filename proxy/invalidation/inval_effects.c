#include "proxy/invalidation/inval_effects.h"

#include "nfs/changes.h"
#include "nfs/version.h"

static struct inval_event *
add_event(struct inval_effects *effects, enum inval_kind kind, const nfs_fh3 *object)
{
	effects->events[effects->count] = inval_event_make(kind, object);
	return &effects->events[effects->count++];
}

/*
 * Adds an event that may be withheld under a lease. `dated` has the time of the change, and is NULL
 * or empty if the reply lacks it. Without a reply, the change is happening about now.
 */
static struct inval_event *
add_dated_event(struct inval_effects *effects, const struct inval_mutation_result *result,
		enum inval_kind kind, const nfs_fh3 *object, post_op_attr *dated)
{
	struct inval_event *event = add_event(effects, kind, object);
	const fattr3 *attributes = reply_optional_attributes(dated);

	event->may_withhold = result->reply == NULL || attributes != NULL;
	if (attributes != NULL)
		event->changed = ctime_range_of(nfstime_nanoseconds(attributes->ctime));
	return event;
}

/*
 * Adds an event for an object, given its own attributes. Its ctime before the change counts too, as
 * another node of the NAS may have set that from a clock that is behind.
 */
static struct inval_event *
add_change(struct inval_effects *effects, const struct inval_mutation_result *result,
	   enum inval_kind kind, const nfs_fh3 *object, const pre_op_attr *before,
	   post_op_attr *after)
{
	struct inval_event *event = add_dated_event(effects, result, kind, object, after);
	const fattr3 *attributes = reply_optional_attributes(after);

	event->ctime = event->changed.first;
	event->is_file = attributes != NULL && attributes->type != NF3DIR;
	if (before != NULL && before->attributes_follow)
		event->changed = ctime_range_join(event->changed,
						  ctime_range_of(nfstime_nanoseconds(
							  before->pre_op_attr_u.attributes.ctime)));
	return event;
}

static struct reply_parts
parts_of(const struct inval_mutation_result *result)
{
	return result->reply != NULL ? reply_parts(result->reply, result->call->proc)
				     : (struct reply_parts){ 0 };
}

/* Returns whether `status` normally means that the NAS changed nothing. */
static bool
is_refusal(nfsstat3 status)
{
	switch (status) {
	case NFS3ERR_PERM:
	case NFS3ERR_NOENT:
	case NFS3ERR_ACCES:
	case NFS3ERR_EXIST:
	case NFS3ERR_XDEV:
	case NFS3ERR_NOTDIR:
	case NFS3ERR_ISDIR:
	case NFS3ERR_INVAL:
	case NFS3ERR_ROFS:
	case NFS3ERR_MLINK:
	case NFS3ERR_NAMETOOLONG:
	case NFS3ERR_NOTEMPTY:
	case NFS3ERR_STALE:
	case NFS3ERR_BADHANDLE:
	case NFS3ERR_NOT_SYNC:
	case NFS3ERR_NOTSUPP:
	case NFS3ERR_JUKEBOX:
		return true;
	default:
		return false;
	}
}

static bool
was_refused(const struct inval_mutation_result *result)
{
	return result->reply != NULL && !result->in_doubt &&
	       is_refusal(reply_reported_status(result->reply, result->call->proc));
}

/*
 * Adds the events for a refused mutation. Usually there are none: when every rank of a job creates
 * the same directory, the failures must not invalidate anything. But a NAS may execute part of a
 * call before it refuses the rest.
 */
static void
add_partial_effects(struct inval_effects *effects, const struct inval_mutation_result *result,
		    const struct changes *changes)
{
	struct call *call = result->call;
	struct reply_parts parts = reply_parts(result->reply, call->proc);
	const fattr3 *after = reply_optional_attributes(parts.after[0]);
	const pre_op_attr *before = parts.before[0];
	nfsstat3 status = reply_reported_status(result->reply, call->proc);

	if (status == NFS3ERR_ROFS || status == NFS3ERR_JUKEBOX || status == NFS3ERR_NOTSUPP)
		return;
	if (changes->may_truncate)
		add_event(effects, INVAL_FILES, &call->args.handle);
	else if (call->proc->id == NFS3_SETATTR || call->proc->id == PROC_SETACL ||
		 (after != NULL && before != NULL && before->attributes_follow &&
		  !version_matches_pre_op(after, before)))
		add_event(effects, INVAL_CHECK, &call->args.handle);
}

/* Only an UNCHECKED CREATE can modify an existing file, which other hosts may have cached. */
static void
add_create_effects(struct inval_effects *effects, const struct inval_mutation_result *result,
		   const struct changes *changes)
{
	struct call *call = result->call;
	struct reply_parts parts = parts_of(result);

	add_change(effects, result, INVAL_CHANGED, &call->args.handle, parts.before[0],
		   parts.after[0]);
	if (!changes->may_find_file || result->only_guarded) {
		if (parts.child != NULL && !result->in_doubt)
			add_change(effects, result, INVAL_CHANGED, parts.child, NULL,
				   parts.child_attributes)
				->created_at = result->sent_at;
		return;
	}
	if (parts.child != NULL)
		add_change(effects, result, changes->may_truncate ? INVAL_DATA : INVAL_CHANGED,
			   parts.child, NULL, parts.child_attributes);
	else if (changes->may_truncate || result->reply != NULL)
		add_event(effects, INVAL_FILES, &call->args.handle);
}

/*
 * Returns whether a REMOVE, RMDIR or RENAME may have hit an object whose handle is unknown. Such a
 * call is sent only after its name was looked up. So if name_handles[0] is empty, the call has not
 * been sent yet, unless there is a reply, which means that an earlier run of the daemon sent it.
 */
static bool
hit_unknown_object(const struct inval_mutation_result *result)
{
	return result->reply != NULL && (result->name_raced || result->name_handles[0].size == 0);
}

static void
add_remove_effects(struct inval_effects *effects, const struct inval_mutation_result *result)
{
	nfs_fh3 removed = handle_view(&result->name_handles[0]);
	struct reply_parts parts = parts_of(result);

	add_change(effects, result, INVAL_CHANGED, &result->call->args.handle, parts.before[0],
		   parts.after[0]);
	if (removed.data.data_len > 0)
		add_dated_event(effects, result, INVAL_DATA, &removed, parts.after[0]);
	if (hit_unknown_object(result))
		add_event(effects, INVAL_TREE, &result->call->args.handle);
}

static void
add_rename_effects(struct inval_effects *effects, const struct inval_mutation_result *result)
{
	const RENAME3args *args = &result->call->args.rename;
	nfs_fh3 moved = handle_view(&result->name_handles[0]),
		replaced = handle_view(&result->name_handles[1]);
	struct reply_parts parts = parts_of(result);

	add_change(effects, result, INVAL_CHANGED, &args->from.dir, parts.before[0],
		   parts.after[0]);
	add_change(effects, result, INVAL_CHANGED, &args->to.dir, parts.before[1], parts.after[1]);
	if (moved.data.data_len > 0)
		add_dated_event(effects, result, INVAL_MOVED, &moved, parts.after[1])
			->new_dir_hash = handle_hash(&args->to.dir);
	if (replaced.data.data_len > 0)
		add_dated_event(effects, result, INVAL_DATA, &replaced, parts.after[1]);
	if (hit_unknown_object(result))
		add_event(effects, INVAL_TREE, &args->from.dir);
	/* If an earlier run sent the RENAME, there is no record of the file that it replaced. */
	if (hit_unknown_object(result) ||
	    (result->reply != NULL && result->in_doubt && replaced.data.data_len == 0))
		add_event(effects, INVAL_FILES, &args->to.dir);
}

struct inval_effects
inval_effects_of(const struct inval_mutation_result *result)
{
	struct inval_effects effects = { .count = 0 };
	struct changes changes = changes_of(result->call);
	const nfs_fh3 *handle = &result->call->args.handle;
	struct reply_parts parts = parts_of(result);

	if (was_refused(result)) {
		add_partial_effects(&effects, result, &changes);
		return effects;
	}
	switch (changes.kind) {
	case CHANGE_NONE: /* a COMMIT */
	case CHANGE_OBJECT:
		/* NFS-Ganesha's reply to SETACL has incomplete attributes. */
		add_change(&effects, result, INVAL_DATA, handle, parts.before[0],
			   result->call->proc->id != PROC_SETACL ? parts.after[0] : NULL);
		break;
	case CHANGE_CREATE:
		add_create_effects(&effects, result, &changes);
		break;
	case CHANGE_LINK:
		add_change(&effects, result, INVAL_CHANGED, handle, parts.before[0],
			   parts.after[0]);
		add_change(&effects, result, INVAL_CHANGED, &changes.added_name->dir,
			   parts.before[1], parts.after[1]);
		break;
	case CHANGE_REMOVE:
		add_remove_effects(&effects, result);
		break;
	case CHANGE_RENAME:
		add_rename_effects(&effects, result);
		break;
	}
	return effects;
}
