#include "proxy/invalidation/effects.h"

#include "metacache/policy.h"

static struct news *
add(struct effects *effects, enum news_kind kind, const nfs_fh3 *object)
{
	effects->news[effects->count] = news_of(kind, object);
	return &effects->news[effects->count++];
}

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
was_refused(const struct mutation_facts *facts)
{
	return facts->reply != NULL && !facts->in_doubt &&
	       is_refusal(reply_reported_status(facts->reply, facts->call->proc));
}

/*
 * Every rank of a job makes the same folder, and all but one are refused: that must cost the fleet
 * nothing. But a NAS may refuse a call after it has carried out a part.
 */
static void
list_leftovers(struct effects *effects, const struct mutation_facts *facts)
{
	struct call *call = facts->call;
	struct reply_parts parts = reply_parts(facts->reply, call->proc);
	const fattr3 *after = reply_optional_attributes(parts.after[0]);
	const pre_op_attr *before = parts.before[0];
	nfsstat3 status = reply_reported_status(facts->reply, call->proc);

	if (status == NFS3ERR_ROFS || status == NFS3ERR_JUKEBOX || status == NFS3ERR_NOTSUPP)
		return;
	if (call_may_truncate_by_name(call))
		add(effects, NEWS_FILES, &call->args.handle);
	else if (call->proc->id == NFS3_SETATTR || call->proc->id == PROC_SETACL ||
		 (after != NULL && before != NULL && before->attributes_follow &&
		  !version_matches_pre_op(after, before)))
		add(effects, NEWS_CHECK, &call->args.handle);
}

/* Only an UNCHECKED CREATE can hit a file that another node knows. */
static void
list_creation(struct effects *effects, const struct mutation_facts *facts)
{
	struct call *call = facts->call;
	const nfs_fh3 *child =
		facts->reply != NULL ? reply_parts(facts->reply, call->proc).child : NULL;
	bool truncates = call_may_truncate_by_name(call);

	add(effects, NEWS_CHANGED, &call->args.handle);
	if (call->proc->id != NFS3_CREATE || call->args.create.how.mode != UNCHECKED)
		return;
	if (child != NULL)
		add(effects, truncates ? NEWS_DATA : NEWS_CHANGED, child);
	else if (truncates || facts->reply != NULL)
		add(effects, NEWS_FILES, &call->args.handle);
}

/* A call that has not seen what its name leads to has not been sent, unless by an earlier run. */
static bool
hit_unknown_object(const struct mutation_facts *facts)
{
	return facts->reply != NULL && (facts->contested || facts->named[0].size == 0);
}

static void
list_removal(struct effects *effects, const struct mutation_facts *facts)
{
	nfs_fh3 removed = handle_view(&facts->named[0]);

	add(effects, NEWS_CHANGED, &facts->call->args.handle);
	if (removed.data.data_len > 0)
		add(effects, NEWS_DATA, &removed);
	if (hit_unknown_object(facts))
		add(effects, NEWS_TREE, &facts->call->args.handle);
}

static void
list_rename(struct effects *effects, const struct mutation_facts *facts)
{
	const RENAME3args *args = &facts->call->args.rename;
	nfs_fh3 moved = handle_view(&facts->named[0]), replaced = handle_view(&facts->named[1]);

	add(effects, NEWS_CHANGED, &args->from.dir);
	add(effects, NEWS_CHANGED, &args->to.dir);
	if (moved.data.data_len > 0)
		add(effects, NEWS_MOVED, &moved)->directory = handle_hash(&args->to.dir);
	if (replaced.data.data_len > 0)
		add(effects, NEWS_DATA, &replaced);
	if (hit_unknown_object(facts))
		add(effects, NEWS_TREE, &args->from.dir);
	/* An earlier run has left no word of what it replaced. */
	if (hit_unknown_object(facts) ||
	    (facts->reply != NULL && facts->in_doubt && replaced.data.data_len == 0))
		add(effects, NEWS_FILES, &args->to.dir);
}

struct effects
effects_of(const struct mutation_facts *facts)
{
	struct effects effects = { .count = 0 };
	struct call *call = facts->call;
	unsigned proc = call->proc->id;

	if (was_refused(facts)) {
		list_leftovers(&effects, facts);
	} else if (proc_creates(call->proc)) {
		list_creation(&effects, facts);
	} else if (proc == NFS3_REMOVE || proc == NFS3_RMDIR) {
		list_removal(&effects, facts);
	} else if (proc == NFS3_RENAME) {
		list_rename(&effects, facts);
	} else if (proc == NFS3_LINK) {
		add(&effects, NEWS_CHANGED, &call->args.link.file);
		add(&effects, NEWS_CHANGED, &call->args.link.link.dir);
	} else {
		add(&effects, NEWS_DATA, &call->args.handle);
	}
	return effects;
}
