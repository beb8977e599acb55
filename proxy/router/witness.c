#include "proxy/router/witness.h"

#include "nfs/version.h"

unsigned
witness_subject(const struct call *call)
{
	return call->proc->id == NFS3_LINK;
}

const fattr3 *
witness_subject_attributes(const struct call *call, struct reply *reply)
{
	return witness_subject(call) == 0
		       ? reply_attributes(reply, call->proc)
		       : reply_optional_attributes(reply_parts(reply, call->proc).after[1]);
}

/*
 * A mutation cannot be undone, so it must go to a node that has the current names and permissions.
 * A node with stale names can even report success for a RENAME that it believes is done already.
 */
static bool
mutation_needs_witness(const struct history_snapshot *known, const struct call *call)
{
	const struct object_history *object = &known->object;

	if (history_is_recent(object->access_changed_at, known->time) &&
	    (object->attributes.type == NF3DIR || call->caller.uid != object->attributes.uid))
		return true;
	/* After a SETATTR, NFS-Ganesha has the directory's new times but still its old entries. */
	return (call->proc->id == NFS3_SETATTR || call->proc->id == PROC_SETACL) &&
	       history_is_recent(object->names_changed_at, known->time);
}

static bool
reads_permissions(const struct call *call)
{
	return call->proc->id == NFS3_ACCESS || call->proc->id == PROC_GETACL;
}

/* A read goes to the witness after a change that comparing attributes would not reveal. */
static bool
read_needs_witness(const struct history_snapshot *known, const struct call *call)
{
	const struct object_history *object = &known->object;

	/* Otherwise a NAS that sends no attributes with data would get all READs on one node. */
	if (call->proc->id == NFS3_READ && object->attributes.type == 0 && !known->incoherent)
		return false;
	return history_is_recent(object->changed_at, known->time) &&
	       (object->outdated || (object->hidden_change &&
				     (proc_is_readdir(call->proc) || call->proc->id == NFS3_READ ||
				      reads_permissions(call))));
}

/*
 * Returns whether a call should go to the witness rather than to its affinity node. A mutation of a
 * file does go to the affinity node, because it brings that node up to date.
 */
static bool
stays_with_witness(const struct history_snapshot *known, const struct call *call)
{
	const struct object_history *object = &known->object;

	return history_is_recent(object->names_changed_at, known->time) ||
	       (history_is_recent(object->stale_seen_at, known->time) &&
		(!proc_mutates(call->proc) || object->attributes.type == NF3DIR));
}

uint64_t
witness_preferred_node(const struct history_snapshot *known, const struct call *call)
{
	bool mutates = proc_mutates(call->proc);

	/*
	 * A mutation of a recently changed name goes to the name's witness. After a lost reply it
	 * is the reverse: the LOOKUPs for evidence go there, and the retry may go anywhere.
	 */
	for (size_t i = 0; i < 2; i++) {
		const struct name_history *name = &known->names[i];

		if (history_is_recent(name->changed_at, known->time) &&
		    (known->incoherent || mutates != (name->state == NAME_UNKNOWN)))
			return name->node;
	}
	if ((mutates ? mutation_needs_witness(known, call) : read_needs_witness(known, call)) ||
	    (known->incoherent && stays_with_witness(known, call)))
		return known->object.node;
	return 0;
}

bool
witness_rename_needs_lookup(const struct history_snapshot *known, const struct call *call)
{
	const struct name_history *source = &known->names[0], *target = &known->names[1];
	nfs_fh3 moved = handle_view(&source->handle);

	return call->proc->id == NFS3_RENAME && source->handle.size > 0 &&
	       history_is_recent(target->changed_at, known->time) && target->node != source->node &&
	       !handle_matches(&target->handle, &moved) &&
	       (known->incoherent || target->old_handle_hash == handle_hash(&moved));
}

/* A node decides these errors from its cached attributes. */
static bool
is_attribute_error(nfsstat3 status)
{
	return status == NFS3ERR_ACCES || status == NFS3ERR_PERM || status == NFS3ERR_NOT_SYNC;
}

/* A node may report end of file from a stale size that the attributes in its reply do not show. */
static bool
has_early_eof(const struct object_history *object, const struct call *call, struct reply *reply)
{
	const READ3resok *read = &reply->results.read.READ3res_u.resok;
	const fattr3 *attributes = witness_subject_attributes(call, reply);
	uint64_t end = call->args.read.offset + read->count;

	return read->eof && end < object->attributes.size &&
	       (attributes == NULL || end < attributes->size);
}

bool
witness_contradicts_object(const struct history_snapshot *known, const struct call *call,
			   struct reply *reply)
{
	const struct object_history *object = &known->object;
	const fattr3 *attributes = witness_subject_attributes(call, reply);
	nfsstat3 status = reply_status(reply);

	if (call->proc->id == NFS3_READ && status == NFS3_OK && has_early_eof(object, call, reply))
		return true;
	if (attributes == NULL)
		return (status == NFS3ERR_STALE && !object->outdated &&
			history_is_recent(object->changed_at, known->time)) ||
		       ((is_attribute_error(status) || reads_permissions(call)) &&
			history_is_recent(object->access_changed_at, known->time));
	if (known->incoherent && object->outdated &&
	    history_is_recent(object->changed_at, known->time) &&
	    version_equal(&object->attributes, attributes))
		return true;
	return history_looks_older(object, attributes);
}

bool
witness_contradicts_name(const struct history_snapshot *known, const struct call *call,
			 struct reply *reply)
{
	const struct name_history *name = &known->names[0];
	const nfs_fh3 *found = reply_parts(reply, call->proc).child;
	nfsstat3 status = reply_status(reply);

	if (name->node == 0 || name->state == NAME_UNKNOWN)
		return false;
	if (name->state == NAME_ABSENT)
		return found != NULL || status == NFS3ERR_EXIST;
	return status == NFS3ERR_NOENT ||
	       (found != NULL && name->handle.size > 0 && !handle_matches(&name->handle, found));
}

bool
witness_result_depends_on_object(const struct history_snapshot *known, const struct call *call,
				 const struct reply *reply)
{
	switch (call->proc->id) {
	case NFS3_READLINK:
	case NFS3_FSSTAT:
	case NFS3_FSINFO:
	case NFS3_PATHCONF:
	case NFS3_COMMIT:
		return reply_status(reply) != NFS3_OK;
	default:
		/* Our recent change of the name outweighs its directory's attributes. */
		return is_attribute_error(reply_status(reply)) ||
		       !history_is_recent(known->names[0].changed_at, known->time) ||
		       history_is_recent(known->object.access_changed_at, known->time);
	}
}

/*
 * A reply that only looks older may come from a clock that stepped back. So unless the nodes are
 * known to disagree, only a version that we replaced counts as stale.
 */
static bool
is_certainly_stale(const struct history_snapshot *known, const struct call *call,
		   struct reply *reply, int64_t now)
{
	const fattr3 *attributes = witness_subject_attributes(call, reply);

	return attributes != NULL && history_is_recent(known->object.updated_at, now) &&
	       (history_is_superseded(&known->object, attributes) ||
		(known->incoherent && history_looks_older(&known->object, attributes)));
}

static enum stale_action
action_for_name(const struct history_snapshot *known, const struct call *call, struct reply *reply,
		int64_t now)
{
	const struct name_history *name = &known->names[0];
	const nfs_fh3 *found = reply_parts(reply, call->proc).child;
	bool found_old_object =
		known->incoherent && found != NULL && handle_hash(found) == name->old_handle_hash;

	if (!history_is_recent(name->changed_at, now) ||
	    (!found_old_object && !is_certainly_stale(known, call, reply, now)))
		return STALE_ACCEPT;
	return call->proc->id == NFS3_LOOKUP &&
			       (name->state == NAME_ABSENT || name->handle.size > 0)
		       ? STALE_USE_HISTORY
		       : STALE_WAIT;
}

static bool
has_same_permissions(const struct object_history *object, const fattr3 *attributes, int64_t now)
{
	return !history_is_recent(object->access_changed_at, now) &&
	       object->attributes.mode == attributes->mode &&
	       object->attributes.uid == attributes->uid &&
	       object->attributes.gid == attributes->gid;
}

enum stale_action
witness_fallback_action(const struct history_snapshot *known, const struct call *call,
			struct reply *reply, int64_t now)
{
	unsigned proc = call->proc->id;

	if (witness_contradicts_name(known, call, reply))
		return action_for_name(known, call, reply, now);
	if (!is_certainly_stale(known, call, reply, now))
		return STALE_ACCEPT;
	if (proc == NFS3_GETATTR)
		return known->object.outdated ? STALE_WAIT : STALE_USE_HISTORY;
	if (proc == NFS3_READ || proc_is_readdir(call->proc) ||
	    reply_status(reply) == NFS3ERR_NOT_SYNC)
		return STALE_WAIT;
	return has_same_permissions(&known->object, witness_subject_attributes(call, reply), now)
		       ? STALE_STRIP
		       : STALE_WAIT;
}
