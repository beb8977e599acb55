#include "proxy/router/recorder.h"

#include "metacache/policy.h"
#include "proxy/router/abandoned.h"

static struct observation
observe(const struct recording *recording, const nfs_fh3 *handle, const fattr3 *attributes)
{
	return (struct observation){
		.key = history_object_key(recording->coherence->export->id, handle),
		.attributes = attributes,
		.node = recording->node,
		.sent_at = recording->known->time,
		.now = recording->now,
	};
}

static void
note_doubt(struct recording *recording, const nfs_fh3 *handle, const struct object_history *seen)
{
	if (recording->witness != 0)
		return;
	recording->witness = seen->source;
	recording->ctime = seen->attributes.ctime;
	handle_set(&recording->doubted, handle);
}

/* For an object that the call did not name, such as one that a LOOKUP has found. */
static bool
is_current(struct recording *recording, const nfs_fh3 *handle, const struct observation *shown)
{
	struct coherence *coherence = recording->coherence;
	struct object_history seen = history_find_object(coherence->history, shown->key);

	if (seen.node == 0)
		return !recording->known->incoherent ||
		       !history_may_have_dropped(coherence->history, shown->key, shown->now);
	if (history_has_lost_link(&seen, shown->attributes, shown->now))
		return false;
	if (history_witness(&seen, shown->attributes) == shown->node)
		return true;
	if (history_looks_older(&seen, shown->attributes)) {
		/* If the call was sent before that was seen, the node has done nothing wrong. */
		if (seen.noted_at < shown->sent_at)
			note_doubt(recording, handle, &seen);
		return false;
	}
	if (!seen.outdated || !is_recent(seen.changed_at, shown->now))
		return true;
	return seen.attributes.type == 0 ? !recording->known->incoherent
					 : !version_equal(&seen.attributes, shown->attributes);
}

/* Returns false, and notes nothing, if the attributes must not be passed on. */
static bool
note_other_object(struct recording *recording, const nfs_fh3 *handle, post_op_attr *optional)
{
	struct observation shown = observe(recording, handle, reply_optional_attributes(optional));

	if (shown.attributes == NULL)
		return true;
	if (!is_current(recording, handle, &shown))
		return false;
	history_note_attributes(recording->coherence->history, &shown);
	return true;
}

static void
filter_other_object(struct recording *recording, const nfs_fh3 *handle, post_op_attr *optional)
{
	if (handle != NULL && !note_other_object(recording, handle, optional))
		optional->attributes_follow = FALSE;
}

static void
filter_entry(void *recording, struct listing_entry *entry)
{
	if (entry->handle.handle_follows)
		filter_other_object(recording, &entry->handle.post_op_fh3_u.handle,
				    &entry->attributes);
}

/* The entries are copied only if one of them has to change. */
static void
filter_listing(struct recording *recording)
{
	struct request *request = recording->request;
	struct listing *listing = &request->reply.results.listing;
	struct listing_cursor cursor;
	struct listing_entry entry;
	struct buffer *entries;
	bool current = true;

	listing_open(&cursor, listing, true);
	while (current && listing_next(&cursor, &entry))
		current = !entry.handle.handle_follows ||
			  note_other_object(recording, &entry.handle.post_op_fh3_u.handle,
					    &entry.attributes);
	if (current)
		return;
	entries = listing_rewrite(listing, true, true, request->call.args.readdirplus.maxcount,
				  filter_entry, recording);
	if (entries != NULL)
		reply_set_record(&request->reply, entries);
	else
		reply_set_status(&request->reply, NFS3ERR_JUKEBOX);
}

void
record_reply(struct recording *recording)
{
	struct request *request = recording->request;
	struct call *call = &request->call;
	struct reply_parts parts = reply_parts(&request->reply, call->proc);
	unsigned subject = witness_subject(call);
	struct observation shown = observe(recording, call_handle(call, subject),
					   subject_attributes(call, &request->reply));

	shown.has_data = call->proc->id == NFS3_READ;
	if (shown.attributes != NULL)
		history_note_attributes(recording->coherence->history, &shown);
	filter_other_object(recording, call_handle(call, 1 - subject), parts.after[1 - subject]);
	filter_other_object(recording, parts.child, parts.child_attributes);
	if (call->proc->id == NFS3_READDIRPLUS && request_succeeded(request))
		filter_listing(recording);
}

static struct change
change_of(struct call *call, unsigned index, const struct object_history *seen)
{
	const sattr3 *wanted = &call->args.setattr.new_attributes;
	const fattr3 *old = &seen->attributes;

	if (call->proc->id != NFS3_SETATTR)
		return (struct change){
			.names = call_name(call, 0) != NULL && index >= witness_subject(call),
			.access = call->proc->id == PROC_SETACL,
			.data = call->proc->id == NFS3_WRITE,
		};
	return (struct change){
		.access = (wanted->mode.set_it && wanted->mode.set_mode3_u.mode != old->mode) ||
			  (wanted->uid.set_it && wanted->uid.set_uid3_u.uid != old->uid) ||
			  (wanted->gid.set_it && wanted->gid.set_gid3_u.gid != old->gid),
		.size = wanted->size.set_it,
	};
}

static bool
began_with_older(const struct object_history *seen, const pre_op_attr *before)
{
	return before != NULL && before->attributes_follow && seen->attributes.type != 0 &&
	       nfstime_compare(before->pre_op_attr_u.attributes.ctime, seen->attributes.ctime) < 0;
}

/* A change may well leave a smaller size or, by another node's clock, an earlier ctime. */
static bool
ended_with_older(const struct object_history *seen, const fattr3 *after,
		 const struct change *change)
{
	return after != NULL && (nfstime_compare(after->ctime, seen->attributes.ctime) < 0 ||
				 (change->data && after->size < seen->attributes.size));
}

static void
record_changed_object(struct recording *recording, unsigned index, struct reply_parts parts)
{
	struct history *history = recording->coherence->history;
	struct call *call = &recording->request->call;
	const nfs_fh3 *handle = call_handle(call, index);
	struct observation shown =
		observe(recording, handle, reply_optional_attributes(parts.after[index]));
	struct object_history seen = index == witness_subject(call)
					     ? recording->known->object
					     : history_find_object(history, shown.key);
	struct change change = change_of(call, index, &seen);
	pre_op_attr *before = parts.before[index];

	if (seen.source != 0 && seen.source != shown.node && seen.noted_at < shown.sent_at &&
	    !version_matches_pre_op(&seen.attributes, before)) {
		if (began_with_older(&seen, before)) {
			note_doubt(recording, handle, &seen);
			recording->same_clocks |=
				wcc_digest(&before->pre_op_attr_u.attributes) == seen.predecessor;
			before->attributes_follow = FALSE;
		}
		if (parts.after[index] != NULL &&
		    ended_with_older(&seen, shown.attributes, &change)) {
			note_doubt(recording, handle, &seen);
			parts.after[index]->attributes_follow = FALSE;
			shown.attributes = NULL;
		}
	}
	if (before != NULL && before->attributes_follow)
		change.before = &before->pre_op_attr_u.attributes;
	history_note_change(history, &shown, &change);
}

/* An object that loses or changes its name gets a new ctime, which the reply does not show. */
static void
record_unseen_change(const struct recording *recording, const struct handle *object, bool unlinks)
{
	struct change change = { .unlinks = unlinks &&
					    recording->request->outcome == OUTCOME_REPLIED };
	nfs_fh3 handle = handle_view(object);
	struct observation shown = observe(recording, &handle, NULL);

	if (object->size > 0)
		history_note_change(recording->coherence->history, &shown, &change);
}

/* What a name led to before the call, as far as the stages above or the history know. */
static const struct handle *
former_object(const struct recording *recording, unsigned index)
{
	const struct request *request = recording->request;

	if (index == 0 && request->copies->named->size > 0)
		return request->copies->named;
	if (request->name_handles != NULL && request->name_handles[index].size > 0)
		return &request->name_handles[index];
	return &recording->known->names[index].handle;
}

static void
record_name(const struct recording *recording, unsigned index, const nfs_fh3 *object)
{
	struct request *request = recording->request;
	const struct handle *former = former_object(recording, index);
	nfs_fh3 former_view = handle_view(former);
	struct name_history name = { .node = recording->node,
				     .changed_at = recording->now,
				     .former = former->size > 0
						       ? handle_hash(&former_view)
						       : recording->known->names[index].former,
				     .state = object != NULL ? NAME_PRESENT : NAME_ABSENT };

	if (request->outcome != OUTCOME_REPLIED)
		name.state = NAME_UNKNOWN;
	else if (object != NULL && object->data.data_len > 0)
		handle_set(&name.handle, object);
	history_note_name(recording->coherence->history,
			  history_name_key(recording->coherence->export->id,
					   call_name(&request->call, index)),
			  &name);
}

/* An UNCHECKED CREATE may only have found the file, and so may show old attributes of it. */
static void
record_creation(struct recording *recording, struct reply_parts parts)
{
	const struct call *call = &recording->request->call;
	struct observation shown;

	record_name(recording, 0, parts.child != NULL ? parts.child : &(nfs_fh3){ 0 });
	if (call->proc->id == NFS3_CREATE && call->args.create.how.mode == UNCHECKED) {
		filter_other_object(recording, parts.child, parts.child_attributes);
	} else if (parts.child != NULL) {
		shown = observe(recording, parts.child,
				reply_optional_attributes(parts.child_attributes));
		history_note_change(recording->coherence->history, &shown, &(struct change){ 0 });
	}
}

void
record_mutation(struct recording *recording)
{
	struct request *request = recording->request;
	struct call *call = &request->call;
	const nfs_fh3 *second = call_second_handle(call);
	struct reply_parts parts = { 0 };
	nfs_fh3 moved;

	if (request->outcome == OUTCOME_REPLIED)
		parts = reply_parts(&request->reply, call->proc);
	record_changed_object(recording, 0, parts);
	if (second != NULL && !handle_equal(second, &call->args.handle)) {
		record_changed_object(recording, 1, parts);
	} else if (parts.before[1] != NULL && recording->witness != 0) {
		*parts.before[1] = *parts.before[0];
		*parts.after[1] = *parts.after[0];
	}
	if (proc_creates(call->proc)) {
		record_creation(recording, parts);
	} else if (call->proc->id == NFS3_LINK) {
		record_name(recording, 0, &call->args.handle);
	} else if (call_name(call, 0) != NULL) {
		record_unseen_change(recording, former_object(recording, 0),
				     call->proc->id == NFS3_REMOVE);
		record_name(recording, 0, NULL);
	}
	if (call->proc->id == NFS3_RENAME) {
		moved = handle_view(former_object(recording, 0));
		record_unseen_change(recording, former_object(recording, 1), true);
		record_name(recording, 1, &moved);
	}
}
