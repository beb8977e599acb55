#include "proxy/router/evidence.h"

#define PERMISSION_BITS 07777

struct sighting
sighting_of(struct reply *lookup)
{
	struct reply_parts parts = reply_parts(lookup, &procs[NFS3_LOOKUP]);
	const fattr3 *attributes = reply_optional_attributes(parts.child_attributes);
	struct sighting sighting = { .status = reply_status(lookup) };

	if (parts.child != NULL)
		handle_set(&sighting.handle, parts.child);
	if (attributes != NULL) {
		sighting.has_attributes = true;
		sighting.fileid = attributes->fileid;
		sighting.atime = attributes->atime;
		sighting.mtime = attributes->mtime;
	}
	return sighting;
}

bool
evidence_comes_first(const struct proc *proc)
{
	return proc->id == NFS3_REMOVE || proc->id == NFS3_RMDIR || proc->id == NFS3_RENAME;
}

bool
evidence_needs_precedent(const struct proc *proc)
{
	return evidence_comes_first(proc) || proc->id == NFS3_LINK || proc->id == NFS3_SYMLINK;
}

static sattr3 *
attributes_of_node(mknoddata3 *what)
{
	if (what->type == NF3CHR || what->type == NF3BLK)
		return &what->mknoddata3_u.chr_device.dev_attributes;
	if (what->type == NF3SOCK || what->type == NF3FIFO)
		return &what->mknoddata3_u.pipe_attributes;
	return NULL;
}

sattr3 *
evidence_attributes(struct call *call)
{
	union proc_args *args = &call->args;
	sattr3 *attributes = NULL;

	/* The NAS itself recognises a second EXCLUSIVE, and a second UNCHECKED succeeds. */
	if (call->proc->id == NFS3_CREATE && args->create.how.mode == GUARDED)
		attributes = &args->create.how.createhow3_u.g_obj_attributes;
	else if (call->proc->id == NFS3_MKDIR)
		attributes = &args->mkdir.attributes;
	else if (call->proc->id == NFS3_SYMLINK)
		attributes = &args->symlink.symlink.symlink_attributes;
	else if (call->proc->id == NFS3_MKNOD)
		attributes = attributes_of_node(&args->mknod.what);
	return attributes;
}

sattr3 *
evidence_markable(struct call *call)
{
	sattr3 *attributes = evidence_attributes(call);

	return attributes != NULL && attributes->atime.set_it != SET_TO_CLIENT_TIME ? attributes
										    : NULL;
}

static bool
shows(const struct sighting *sighting, const nfs_fh3 *handle)
{
	return sighting->status == NFS3_OK && handle_matches(&sighting->handle, handle);
}

static bool
is_conclusive(const struct sighting *sighting)
{
	return sighting->status == NFS3_OK || sighting->status == NFS3ERR_NOENT;
}

/* With subtree_check, Linux gives a file that has moved to another directory another handle. */
static bool
shows_moved(const struct sighting *now, const struct sighting *before)
{
	return now->status == NFS3_OK && now->has_attributes && before->has_attributes &&
	       now->fileid == before->fileid && nfstime_compare(now->mtime, before->mtime) == 0;
}

static enum evidence
judge_removal(const struct sighting *before, const struct sighting *now)
{
	nfs_fh3 object = handle_view(&before->handle);

	if (!is_conclusive(now))
		return EVIDENCE_UNCLEAR;
	return shows(now, &object) ? EVIDENCE_NOT_DONE : EVIDENCE_DONE;
}

/* A source that is gone proves nothing by itself: two hosts may race to claim it by renaming. */
static enum evidence
judge_rename(const struct sighting *before, const struct sighting *from, const struct sighting *to)
{
	nfs_fh3 object = handle_view(&before->handle);

	if (!is_conclusive(from))
		return EVIDENCE_UNCLEAR;
	if (shows(from, &object))
		return EVIDENCE_NOT_DONE;
	return shows(to, &object) || shows_moved(to, before) ? EVIDENCE_DONE : EVIDENCE_NO_SOURCE;
}

static bool
bears_mark(const struct sighting *now, nfstime3 mark)
{
	return mark.seconds != 0 && now->status == NFS3_OK && now->has_attributes &&
	       nfstime_compare(now->atime, mark) == 0;
}

enum evidence
evidence_of_names(const struct call *call, const struct precedent *precedent,
		  const struct sighting now[2])
{
	const struct sighting *before = &precedent->before;

	if (proc_creates(call->proc))
		return bears_mark(&now[0], precedent->mark) ? EVIDENCE_DONE : EVIDENCE_UNCLEAR;
	if (call->proc->id == NFS3_LINK)
		return before->status == NFS3ERR_NOENT && shows(&now[0], &call->args.link.file)
			       ? EVIDENCE_DONE
			       : EVIDENCE_UNCLEAR;
	if (before->status != NFS3_OK)
		return before->status == NFS3ERR_NOENT ? EVIDENCE_NO_SOURCE : EVIDENCE_UNCLEAR;
	if (call->proc->id == NFS3_RENAME)
		return judge_rename(before, &now[0], &now[1]);
	return judge_removal(before, &now[0]);
}

bool
evidence_of_attributes(const sattr3 *wanted, const fattr3 *found)
{
	const struct {
		bool asked, holds;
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
		if (fields[i].asked && !fields[i].holds)
			return false;
		any |= fields[i].asked;
	}
	return any;
}
