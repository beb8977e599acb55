#include "proxy/router/history_update.h"

#include "nfs/version.h"
#include "proxy/fence/abandoned.h"

static struct history_sample
make_sample(const struct history_update *update, const nfs_fh3 *handle, const fattr3 *attributes)
{
	return (struct history_sample){
		.key = history_object_key(update->coherence->export->id, handle),
		.attributes = attributes,
		.node = update->node,
		.sent_at = update->known->time,
		.now = update->now,
	};
}

static void
flag_stale_object(struct history_update *update, const nfs_fh3 *handle,
		  const struct object_history *seen)
{
	if (update->witness != 0)
		return;
	update->witness = seen->attributes_node;
	update->ctime = seen->attributes.ctime;
	handle_set(&update->stale_handle, handle);
}

/*
 * Returns whether the attributes in `sample` may be passed on. This is for an object other than the
 * call's subject, such as one that a LOOKUP found.
 */
static bool
is_current(struct history_update *update, const nfs_fh3 *handle,
	   const struct history_sample *sample)
{
	struct coherence *coherence = update->coherence;
	struct object_history seen = history_find_object(coherence->history, sample->key);

	if (seen.node == 0)
		return !update->known->incoherent ||
		       !history_may_have_evicted(coherence->history, sample->key, sample->now);
	if (history_counts_removed_link(&seen, sample->attributes, sample->now))
		return false;
	if (history_witness(&seen, sample->attributes) == sample->node)
		return true;
	if (history_looks_older(&seen, sample->attributes)) {
		/* A call sent before the newer version was seen makes no node suspect. */
		if (seen.updated_at < sample->sent_at)
			flag_stale_object(update, handle, &seen);
		return false;
	}
	if (!seen.outdated || !history_is_recent(seen.changed_at, sample->now))
		return true;
	return seen.attributes.type == 0 ? !update->known->incoherent
					 : !version_equal(&seen.attributes, sample->attributes);
}

/* Records the attributes. Returns false instead if they must not be passed on. */
static bool
record_other_object(struct history_update *update, const nfs_fh3 *handle, post_op_attr *optional)
{
	struct history_sample sample =
		make_sample(update, handle, reply_optional_attributes(optional));

	if (sample.attributes == NULL)
		return true;
	if (!is_current(update, handle, &sample))
		return false;
	history_record_attributes(update->coherence->history, &sample);
	return true;
}

static void
filter_other_object(struct history_update *update, const nfs_fh3 *handle, post_op_attr *optional)
{
	if (handle != NULL && !record_other_object(update, handle, optional))
		optional->attributes_follow = FALSE;
}

static void
filter_entry(void *update, struct listing_entry *entry)
{
	if (entry->handle.handle_follows)
		filter_other_object(update, &entry->handle.post_op_fh3_u.handle,
				    &entry->attributes);
}

/* Removes stale attributes from a READDIRPLUS reply, copying its entries only if there are any. */
static void
filter_listing(struct history_update *update)
{
	struct request *request = update->request;
	struct listing *listing = &request->reply.results.listing;
	struct listing_cursor cursor;
	struct listing_entry entry;
	struct buffer *entries;
	bool current = true;

	listing_open(&cursor, listing, true);
	while (current && listing_next(&cursor, &entry))
		current = !entry.handle.handle_follows ||
			  record_other_object(update, &entry.handle.post_op_fh3_u.handle,
					      &entry.attributes);
	if (current)
		return;
	entries = listing_rewrite(listing, true, true, request->call.args.readdirplus.maxcount,
				  filter_entry, update);
	if (entries != NULL)
		reply_set_record(&request->reply, entries);
	else
		reply_set_status(&request->reply, NFS3ERR_JUKEBOX);
}

void
history_update_from_reply(struct history_update *update)
{
	struct request *request = update->request;
	struct call *call = &request->call;
	struct reply_parts parts = reply_parts(&request->reply, call->proc);
	unsigned subject = witness_subject(call);
	struct history_sample sample =
		make_sample(update, call_handle(call, subject),
			    witness_subject_attributes(call, &request->reply));

	sample.is_read = call->proc->id == NFS3_READ;
	if (sample.attributes != NULL)
		history_record_attributes(update->coherence->history, &sample);
	filter_other_object(update, call_handle(call, 1 - subject), parts.after[1 - subject]);
	filter_other_object(update, parts.child, parts.child_attributes);
	if (call->proc->id == NFS3_READDIRPLUS && request_succeeded(request))
		filter_listing(update);
}

static struct history_change
describe_change(struct call *call, unsigned index, const struct object_history *seen)
{
	const sattr3 *wanted = &call->args.setattr.new_attributes;
	const fattr3 *old = &seen->attributes;

	if (call->proc->id != NFS3_SETATTR)
		return (struct history_change){
			.names = call_name(call, 0) != NULL && index >= witness_subject(call),
			.access = call->proc->id == PROC_SETACL,
			.data = call->proc->id == NFS3_WRITE,
		};
	return (struct history_change){
		.access = (wanted->mode.set_it && wanted->mode.set_mode3_u.mode != old->mode) ||
			  (wanted->uid.set_it && wanted->uid.set_uid3_u.uid != old->uid) ||
			  (wanted->gid.set_it && wanted->gid.set_gid3_u.gid != old->gid),
		.size = wanted->size.set_it,
	};
}

static bool
pre_op_is_older(const struct object_history *seen, const pre_op_attr *before)
{
	return before != NULL && before->attributes_follow && seen->attributes.type != 0 &&
	       nfstime_compare(before->pre_op_attr_u.attributes.ctime, seen->attributes.ctime) < 0;
}

/*
 * A valid change can also give a smaller size, or an earlier ctime by another node's clock. So the
 * caller trusts this only if the pre-op attributes do not match the history.
 */
static bool
post_op_is_older(const struct object_history *seen, const fattr3 *after,
		 const struct history_change *change)
{
	return after != NULL && (nfstime_compare(after->ctime, seen->attributes.ctime) < 0 ||
				 (change->data && after->size < seen->attributes.size));
}

static void
record_changed_object(struct history_update *update, unsigned index, struct reply_parts parts)
{
	struct history *history = update->coherence->history;
	struct call *call = &update->request->call;
	const nfs_fh3 *handle = call_handle(call, index);
	struct history_sample sample =
		make_sample(update, handle, reply_optional_attributes(parts.after[index]));
	struct object_history seen = index == witness_subject(call)
					     ? update->known->object
					     : history_find_object(history, sample.key);
	struct history_change change = describe_change(call, index, &seen);
	pre_op_attr *before = parts.before[index];

	if (seen.attributes_node != 0 && seen.attributes_node != sample.node &&
	    seen.updated_at < sample.sent_at && !version_matches_pre_op(&seen.attributes, before)) {
		if (pre_op_is_older(&seen, before)) {
			flag_stale_object(update, handle, &seen);
			update->same_clocks |=
				history_wcc_digest(&before->pre_op_attr_u.attributes) ==
				seen.predecessor;
			before->attributes_follow = FALSE;
		}
		if (parts.after[index] != NULL &&
		    post_op_is_older(&seen, sample.attributes, &change)) {
			flag_stale_object(update, handle, &seen);
			parts.after[index]->attributes_follow = FALSE;
			sample.attributes = NULL;
		}
	}
	if (before != NULL && before->attributes_follow)
		change.before = &before->pre_op_attr_u.attributes;
	history_record_change(history, &sample, &change);
}

/* An object that is unlinked or renamed gets a new ctime, which the reply does not show. */
static void
record_implied_change(const struct history_update *update, const struct handle *object,
		      bool unlinks)
{
	struct history_change change = { .unlinks = unlinks &&
						    update->request->outcome == OUTCOME_REPLIED };
	nfs_fh3 handle = handle_view(object);
	struct history_sample sample = make_sample(update, &handle, NULL);

	if (object->size > 0)
		history_record_change(update->coherence->history, &sample, &change);
}

/* Returns what name `index` led to before the call, as the stages above or the history know it. */
static const struct handle *
old_object(const struct history_update *update, unsigned index)
{
	const struct request_mutation *mutation = &update->request->mutation;

	if (index == 0 && mutation->copies->source_handle->size > 0)
		return mutation->copies->source_handle;
	if (mutation->name_handles != NULL && mutation->name_handles[index].size > 0)
		return &mutation->name_handles[index];
	return &update->known->names[index].handle;
}

static void
record_name(const struct history_update *update, unsigned index, const nfs_fh3 *object)
{
	struct request *request = update->request;
	const struct handle *old = old_object(update, index);
	nfs_fh3 old_view = handle_view(old);
	uint64_t old_hash = old->size > 0 ? handle_hash(&old_view)
					  : update->known->names[index].old_handle_hash;
	struct name_history name = { .node = update->node,
				     .changed_at = update->now,
				     .old_handle_hash = old_hash,
				     .state = object != NULL ? NAME_PRESENT : NAME_ABSENT };

	if (request->outcome != OUTCOME_REPLIED)
		name.state = NAME_UNKNOWN;
	else if (object != NULL && object->data.data_len > 0)
		handle_set(&name.handle, object);
	history_record_name(
		update->coherence->history,
		history_name_key(update->coherence->export->id, call_name(&request->call, index)),
		&name);
}

/* An UNCHECKED CREATE may have found an existing file, so its attributes may be stale. */
static void
record_creation(struct history_update *update, struct reply_parts parts)
{
	const struct call *call = &update->request->call;
	struct history_sample sample;

	record_name(update, 0, parts.child != NULL ? parts.child : &(nfs_fh3){ 0 });
	if (call->proc->id == NFS3_CREATE && call->args.create.how.mode == UNCHECKED) {
		filter_other_object(update, parts.child, parts.child_attributes);
	} else if (parts.child != NULL) {
		sample = make_sample(update, parts.child,
				     reply_optional_attributes(parts.child_attributes));
		history_record_change(update->coherence->history, &sample,
				      &(struct history_change){ 0 });
	}
}

void
history_update_from_mutation(struct history_update *update)
{
	struct request *request = update->request;
	struct call *call = &request->call;
	const nfs_fh3 *second = call_second_handle(call);
	struct reply_parts parts = { 0 };
	nfs_fh3 moved;

	if (request->outcome == OUTCOME_REPLIED)
		parts = reply_parts(&request->reply, call->proc);
	record_changed_object(update, 0, parts);
	if (second != NULL && !handle_equal(second, &call->args.handle)) {
		record_changed_object(update, 1, parts);
	} else if (parts.before[1] != NULL && update->witness != 0) {
		*parts.before[1] = *parts.before[0];
		*parts.after[1] = *parts.after[0];
	}
	if (proc_creates(call->proc)) {
		record_creation(update, parts);
	} else if (call->proc->id == NFS3_LINK) {
		record_name(update, 0, &call->args.handle);
	} else if (call_name(call, 0) != NULL) {
		record_implied_change(update, old_object(update, 0), call->proc->id == NFS3_REMOVE);
		record_name(update, 0, NULL);
	}
	if (call->proc->id == NFS3_RENAME) {
		moved = handle_view(old_object(update, 0));
		record_implied_change(update, old_object(update, 1), true);
		record_name(update, 1, &moved);
	}
}
