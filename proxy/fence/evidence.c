#include "proxy/fence/evidence.h"

#define PERMISSION_BITS 07777

struct name_lookup
evidence_parse_lookup(struct reply *lookup)
{
	struct reply_parts parts = reply_parts(lookup, &procs[NFS3_LOOKUP]);
	const fattr3 *attributes = reply_optional_attributes(parts.child_attributes);
	struct name_lookup result = { .status = reply_status(lookup) };

	if (parts.child != NULL)
		handle_set(&result.handle, parts.child);
	if (attributes != NULL) {
		result.has_attributes = true;
		result.fileid = attributes->fileid;
		result.atime = attributes->atime;
		result.mtime = attributes->mtime;
	}
	return result;
}

bool
evidence_needed_before_retry(const struct proc *proc)
{
	return proc->change == CHANGE_REMOVE || proc->change == CHANGE_RENAME;
}

bool
evidence_needs_pre_state(const struct proc *proc)
{
	return evidence_needed_before_retry(proc) || proc->id == NFS3_LINK ||
	       proc->id == NFS3_SYMLINK;
}

static sattr3 *
mknod_attributes(mknoddata3 *what)
{
	if (what->type == NF3CHR || what->type == NF3BLK)
		return &what->mknoddata3_u.chr_device.dev_attributes;
	if (what->type == NF3SOCK || what->type == NF3FIFO)
		return &what->mknoddata3_u.pipe_attributes;
	return NULL;
}

sattr3 *
evidence_create_attributes(struct call *call)
{
	union proc_args *args = &call->args;

	/* The NAS recognizes a repeated EXCLUSIVE CREATE, and a repeated UNCHECKED one succeeds. */
	if (call->proc->id == NFS3_CREATE && args->create.how.mode == GUARDED)
		return &args->create.how.createhow3_u.g_obj_attributes;
	if (call->proc->id == NFS3_MKDIR)
		return &args->mkdir.attributes;
	if (call->proc->id == NFS3_SYMLINK)
		return &args->symlink.symlink.symlink_attributes;
	return call->proc->id == NFS3_MKNOD ? mknod_attributes(&args->mknod.what) : NULL;
}

sattr3 *
evidence_markable_attributes(struct call *call)
{
	sattr3 *attributes = evidence_create_attributes(call);

	return attributes != NULL && attributes->atime.set_it != SET_TO_CLIENT_TIME ? attributes
										    : NULL;
}

/*
 * Getting a name sets an object's ctime, so the object was there before the directory's last
 * change. That the directory has not changed since guards against a NAS whose RENAME sets none.
 */
void
evidence_correct_pre_state(const struct proc *proc, struct mutation_pre_state *pre_state,
			   struct reply *lookup)
{
	struct reply_parts parts = reply_parts(lookup, &procs[NFS3_LOOKUP]);
	const fattr3 *dir = reply_optional_attributes(parts.after[0]);
	const fattr3 *object = reply_optional_attributes(parts.child_attributes);

	if (!proc_creates(proc) && dir != NULL && object != NULL &&
	    nfstime_compare(dir->ctime, pre_state->dir_ctime) == 0 &&
	    nfstime_compare(object->ctime, dir->ctime) < 0)
		pre_state->before = evidence_parse_lookup(lookup);
}

static bool
found_handle(const struct name_lookup *result, const nfs_fh3 *handle)
{
	return result->status == NFS3_OK && handle_matches(&result->handle, handle);
}

static bool
is_conclusive(const struct name_lookup *result)
{
	return result->status == NFS3_OK || result->status == NFS3ERR_NOENT;
}

/*
 * With subtree_check, Linux's nfsd changes a file's handle when the file moves to another
 * directory, so this compares the fileid and mtime instead.
 */
static bool
found_moved_file(const struct name_lookup *after, const struct name_lookup *before)
{
	return after->status == NFS3_OK && after->has_attributes && before->has_attributes &&
	       after->fileid == before->fileid && nfstime_compare(after->mtime, before->mtime) == 0;
}

static enum evidence
removal_evidence(const struct name_lookup *before, const struct name_lookup *after)
{
	nfs_fh3 object = handle_view(&before->handle);

	if (!is_conclusive(after))
		return EVIDENCE_UNCLEAR;
	return found_handle(after, &object) ? EVIDENCE_NOT_DONE : EVIDENCE_DONE;
}

/* A missing source is no proof, as two hosts may race to claim a file by renaming it. */
static enum evidence
rename_evidence(const struct name_lookup *before, const struct name_lookup *from,
		const struct name_lookup *to)
{
	nfs_fh3 object = handle_view(&before->handle);

	if (!is_conclusive(from))
		return EVIDENCE_UNCLEAR;
	if (found_handle(from, &object))
		return EVIDENCE_NOT_DONE;
	return found_handle(to, &object) || found_moved_file(to, before) ? EVIDENCE_DONE
									 : EVIDENCE_NO_SOURCE;
}

static bool
has_atime_mark(const struct name_lookup *after, nfstime3 mark)
{
	return mark.seconds != 0 && after->status == NFS3_OK && after->has_attributes &&
	       nfstime_compare(after->atime, mark) == 0;
}

enum evidence
evidence_from_names(const struct call *call, const struct mutation_pre_state *pre_state,
		    const struct name_lookup after[2])
{
	const struct name_lookup *before = &pre_state->before;

	if (proc_creates(call->proc))
		return has_atime_mark(&after[0], pre_state->atime_mark) ? EVIDENCE_DONE
									: EVIDENCE_UNCLEAR;
	if (call->proc->id == NFS3_LINK)
		return before->status == NFS3ERR_NOENT &&
				       found_handle(&after[0], &call->args.link.file)
			       ? EVIDENCE_DONE
			       : EVIDENCE_UNCLEAR;
	if (before->status != NFS3_OK)
		return before->status == NFS3ERR_NOENT ? EVIDENCE_NO_SOURCE : EVIDENCE_UNCLEAR;
	if (call->proc->id == NFS3_RENAME)
		return rename_evidence(before, &after[0], &after[1]);
	return removal_evidence(before, &after[0]);
}

bool
evidence_attributes_match(const sattr3 *wanted, const fattr3 *found)
{
	const struct {
		bool requested, matches;
	} fields[] = {
		{ wanted->mode.set_it,
		  ((wanted->mode.set_mode3_u.mode ^ found->mode) & PERMISSION_BITS) == 0 },
		{ wanted->uid.set_it, wanted->uid.set_uid3_u.uid == found->uid },
		{ wanted->gid.set_it, wanted->gid.set_gid3_u.gid == found->gid },
		{ wanted->size.set_it, wanted->size.set_size3_u.size == found->size },
		{ wanted->atime.set_it == SET_TO_CLIENT_TIME,
		  nfstime_compare(wanted->atime.set_atime_u.atime, found->atime) == 0 },
		{ wanted->mtime.set_it == SET_TO_CLIENT_TIME,
		  nfstime_compare(wanted->mtime.set_mtime_u.mtime, found->mtime) == 0 },
	};
	bool any = false;

	for (size_t i = 0; i < sizeof(fields) / sizeof(fields[0]); i++) {
		if (fields[i].requested && !fields[i].matches)
			return false;
		any |= fields[i].requested;
	}
	return any;
}
