#include "proxy/router/recheck.h"

#include <stdlib.h>

#include "metacache/policy.h"
#include "proxy/base/memory.h"
#include "proxy/router/comparison.h"
#include "proxy/router/recorder.h"

/* A witness can change while it is being asked, if this host is changing the object. */
#define MAX_RESENDS 4

#define WAIT_POLL (500 * MILLISECOND)
#define REFRESH_LISTING_SIZE 4096

struct recheck_stage {
	struct stage stage;
	struct coherence *coherence;
	struct chooser *chooser;
	struct comparer comparer;
	TAILQ_HEAD(check_queue, check) waiting;
};

/* A request's time in this stage. */
struct check {
	struct recheck_stage *stage;
	struct request *request;
	struct knowledge known;

	int64_t doubted_at; /* its first reply; 0 if none has been doubted */
	uint32_t doubted_node;
	bool doubted_name;
	fattr3 doubted_attributes;

	unsigned resends;
	bool refreshed;
	TAILQ_ENTRY(check) entry; /* while it waits */
	int64_t wake_at;
};

static void on_reply(struct request *request, void *context);

static const nfs_fh3 *
subject_of(struct call *call)
{
	return call_handle(call, witness_subject(call));
}

static uint64_t
subject_key(const struct check *check)
{
	return history_object_key(check->stage->coherence->export->id,
				  subject_of(&check->request->call));
}

/* Returns NODE_ANY unless the node can be asked now. */
static uint32_t
reachable_node(const struct recheck_stage *stage, uint64_t key)
{
	uint32_t node = key != 0 ? helm_find_node(stage->chooser->helm, key) : NODE_ANY;

	return node != NODE_ANY && node_is_well(stage->chooser->links, node) ? node : NODE_ANY;
}

static void
finish(struct check *check, enum request_outcome request_outcome)
{
	struct request *request = check->request;

	free(check);
	request_complete(request, request_outcome);
}

static void
send_to(struct check *check, uint32_t node)
{
	check->request->preferred_node = node;
	request_submit(check->request, check->stage->stage.next, on_reply, check);
}

static void
on_target_seen(struct request *lookup, void *context)
{
	struct check *check = context;
	const struct name_history *names = check->known.names;
	const nfs_fh3 *found = reply_parts(&lookup->reply, lookup->call.proc).child;
	bool is_source = found != NULL && handle_matches(&names[0].handle, found);
	enum request_outcome request_outcome = lookup->outcome;

	request_free(lookup);
	if (request_outcome == OUTCOME_REPLIED)
		send_to(check, reachable_node(check->stage, names[is_source].node));
	else
		finish(check, request_outcome);
}

static void
look_at_target(struct check *check, uint32_t node)
{
	struct request *lookup = request_new(NFS3_LOOKUP, &check->request->call.caller);

	lookup->call.args.name = check->request->call.args.rename.to;
	lookup->preferred_node = node;
	request_submit(lookup, check->stage->stage.next, on_target_seen, check);
}

/* With NODE_ANY, the history says which node to ask, if it matters. */
static void
send_call(struct check *check, uint32_t node)
{
	struct coherence *coherence = check->stage->coherence;
	struct knowledge *known = &check->known;
	struct request *request = check->request;

	known->object = history_find_object(coherence->history, subject_key(check));
	for (unsigned i = 0; i < 2; i++) {
		const diropargs3 *name = call_name(&request->call, i);

		if (name != NULL)
			known->names[i] = history_find_name(
				coherence->history, history_name_key(coherence->export->id, name));
	}
	known->incoherent = coherence_is_broken(coherence);
	known->time = clock_now();
	request->handle_is_dir = known->object.attributes.type == NF3DIR;
	if (node == NODE_ANY)
		node = reachable_node(check->stage, witness_to_prefer(known, &request->call));
	if (node != NODE_ANY && rename_needs_check(known, &request->call))
		look_at_target(check, node);
	else
		send_to(check, node);
}

static void
send_again(struct check *check, uint32_t node)
{
	reply_clear(&check->request->reply);
	check->request->xid = 0; /* or the NAS might answer from its duplicate request cache */
	send_call(check, node);
}

static void
note_doubt(struct check *check, bool about_name, int64_t now)
{
	struct request *request = check->request;
	const fattr3 *attributes = subject_attributes(&request->call, &request->reply);

	/* The front will not see this reply, and the export may have changed on that node. */
	if (reply_status(&request->reply) == NFS3ERR_STALE)
		check->stage->chooser->links->links[request->trace.link]->root_suspect = true;
	history_note_doubt(check->stage->coherence->history, subject_key(check), now);
	if (check->doubted_at != 0)
		return;
	check->stage->coherence->doubted_replies++;
	check->doubted_at = now;
	check->doubted_node = request->reply_node;
	check->doubted_name = about_name;
	if (attributes != NULL)
		check->doubted_attributes = *attributes;
}

/* Whether the node that was asked second has failed to bear out the first. */
static bool
doubt_remains(struct check *check)
{
	struct request *request = check->request;
	const fattr3 *attributes = subject_attributes(&request->call, &request->reply);

	if (check->doubted_at == 0 || check->doubted_node == request->reply_node)
		return false;
	if (check->doubted_name)
		return !reply_contradicts_name(&check->known, &request->call, &request->reply);
	return attributes != NULL && !version_equal(attributes, &check->doubted_attributes);
}

/* Returns false if there is nothing to compare. */
static bool
find_suspicion(struct check *check, const struct recording *recording, struct suspicion *suspicion)
{
	struct request *request = check->request;
	nfs_fh3 doubted = handle_view(&recording->doubted);
	bool of_subject = doubt_remains(check);

	if (!of_subject && recording->witness == 0)
		return false;
	*suspicion = (struct suspicion){
		.nodes = { request->reply_node,
			   of_subject ? check->doubted_node
				      : reachable_node(check->stage, recording->witness) },
		.ctime = of_subject ? check->known.object.attributes.ctime : recording->ctime,
		.same_clocks = recording->same_clocks,
	};
	handle_set(&suspicion->object, of_subject ? subject_of(&request->call) : &doubted);
	if (of_subject && check->doubted_name)
		suspicion->name = call_name(&request->call, 0)->name;
	return suspicion->nodes[1] != NODE_ANY;
}

static void
pass_on(struct check *check, uint64_t node, int64_t now)
{
	struct recheck_stage *stage = check->stage;
	struct request *request = check->request;
	struct recording recording = { .coherence = stage->coherence,
				       .request = request,
				       .known = &check->known,
				       .node = node,
				       .now = now };
	struct suspicion suspicion;

	if (proc_mutates(request->call.proc) && request_succeeded(request)) {
		record_mutation(&recording);
	} else {
		if (reply_contradicts_name(&check->known, &request->call, &request->reply))
			history_forget_name(stage->coherence->history,
					    history_name_key(stage->coherence->export->id,
							     call_name(&request->call, 0)),
					    check->known.time);
		record_reply(&recording);
	}
	stage->coherence->doubted_replies += recording.witness != 0 && check->doubted_at == 0;
	if (!find_suspicion(check, &recording, &suspicion)) {
		finish(check, OUTCOME_REPLIED);
		return;
	}
	free(check);
	comparer_start(&stage->comparer, &suspicion, request);
}

/* Takes the subject's attributes out of the reply. */
static void
strip(struct request *request)
{
	struct reply_parts parts = reply_parts(&request->reply, request->call.proc);
	unsigned subject = witness_subject(&request->call);

	if (parts.before[subject] != NULL)
		parts.before[subject]->attributes_follow = FALSE;
	if (parts.after[subject] != NULL)
		parts.after[subject]->attributes_follow = FALSE;
}

/* The node's reply has shown that the caller may ask. */
static void
answer_from_history(struct check *check)
{
	const struct name_history *name = &check->known.names[0];
	struct reply *reply = &check->request->reply;

	if (check->request->call.proc->id == NFS3_GETATTR) {
		reply->results.getattr.GETATTR3res_u.resok.obj_attributes =
			check->known.object.attributes;
	} else if (name->state == NAME_ABSENT) {
		reply_set_status(reply, NFS3ERR_NOENT);
	} else {
		reply_set_status(reply, NFS3_OK);
		reply_set_record(reply, must(buffer_copy(name->handle.data, name->handle.size)));
		reply->results.lookup.LOOKUP3res_u.resok.object =
			(nfs_fh3){ { name->handle.size, reply->record->data } };
	}
	finish(check, OUTCOME_REPLIED);
}

static void
on_refreshed(struct request *refresh, void *context)
{
	struct check *check = context;
	enum request_outcome request_outcome = refresh->outcome;
	uint32_t node = refresh->reply_node;

	request_free(refresh);
	if (request_outcome == OUTCOME_REPLIED)
		send_again(check, node);
	else
		finish(check, request_outcome);
}

/*
 * Gives the node a reason to look at the object again, by a call that changes nothing. NFS-Ganesha
 * drops a file's attributes at a COMMIT, and at a READDIR the names of a directory that it has
 * added to.
 */
static void
refresh_node(struct check *check)
{
	struct request *request = check->request;
	bool is_file = check->known.object.attributes.type == NF3REG;
	struct request *refresh =
		request_new(is_file ? NFS3_COMMIT : NFS3_READDIR, &request->call.caller);

	refresh->call.args.handle = *subject_of(&request->call);
	if (!is_file)
		refresh->call.args.readdir.count = REFRESH_LISTING_SIZE;
	refresh->preferred_node = request->reply_node;
	check->refreshed = true;
	request_submit(refresh, check->stage->stage.next, on_refreshed, check);
}

static void
do_without_witness(struct check *check, bool about_name, uint64_t node, int64_t now)
{
	struct request *request = check->request;
	enum remedy remedy =
		remedy_without_witness(&check->known, &request->call, &request->reply, now);

	if (!check->refreshed && remedy != REMEDY_STRIP &&
	    (about_name || check->known.object.attributes.type == NF3REG)) {
		refresh_node(check);
	} else if (remedy == REMEDY_ANSWER) {
		answer_from_history(check);
	} else if (remedy == REMEDY_WAIT && is_recent(check->doubted_at, now)) {
		check->wake_at = now + WAIT_POLL;
		TAILQ_INSERT_TAIL(&check->stage->waiting, check, entry);
	} else {
		if (remedy != REMEDY_BELIEVE)
			strip(request);
		pass_on(check, node, now);
	}
}

/* The replay stage needs the very answer to a retry, and the commit stage that of its own node. */
static bool
may_send_again(const struct request *request)
{
	return request->only_node == NODE_ANY &&
	       !(proc_mutates(request->call.proc) && request->in_doubt);
}

static void
judge_reply(struct check *check, uint64_t node, int64_t now)
{
	struct request *request = check->request;
	const struct knowledge *known = &check->known;
	uint64_t object_witness = history_witness(
		&known->object, subject_attributes(&request->call, &request->reply));
	bool about_name = node != known->names[0].node &&
			  reply_contradicts_name(known, &request->call, &request->reply);
	bool about_object = node != object_witness &&
			    reply_contradicts_object(known, &request->call, &request->reply);
	bool has_asked_name = check->doubted_name && node == known->names[0].node;
	uint32_t witness;

	if (!about_name && !about_object) {
		pass_on(check, node, now);
		return;
	}
	note_doubt(check, about_name, now);
	if (!may_send_again(request) ||
	    (!about_name && (has_asked_name ||
			     !result_depends_on_object(known, &request->call, &request->reply)))) {
		if (about_object)
			strip(request);
		pass_on(check, node, now);
		return;
	}
	check->doubted_name |= about_name;
	witness = reachable_node(check->stage, about_name ? known->names[0].node : object_witness);
	if (witness != NODE_ANY && check->resends++ < MAX_RESENDS)
		send_again(check, witness);
	else
		do_without_witness(check, about_name, node, now);
}

/* If the mutation has been carried out, the node that it was sent to knows best. */
static void
note_lost_reply(struct check *check, int64_t now)
{
	const struct chooser *chooser = check->stage->chooser;
	uint32_t node = chooser->links->links[check->request->trace.link]->node;

	record_mutation(&(struct recording){ .coherence = check->stage->coherence,
					     .request = check->request,
					     .known = &check->known,
					     .node = helm_node_key(chooser->helm, node),
					     .now = now });
}

static bool
needs_refresh(const struct check *check, int64_t now)
{
	struct request *request = check->request;

	return !check->refreshed && may_send_again(request) &&
	       history_has_lost_link(&check->known.object,
				     subject_attributes(&request->call, &request->reply), now);
}

static void
on_reply(struct request *request, void *context)
{
	struct check *check = context;
	uint64_t node = helm_node_key(check->stage->chooser->helm, request->reply_node);
	int64_t now = clock_now();

	request->preferred_node = NODE_ANY;
	if (request->outcome == OUTCOME_UNKNOWN)
		note_lost_reply(check, now);
	if (request->outcome != OUTCOME_REPLIED || node == 0)
		finish(check, request->outcome);
	else if (proc_mutates(request->call.proc) && request_succeeded(request))
		pass_on(check, node, now);
	else if (needs_refresh(check, now))
		refresh_node(check);
	else
		judge_reply(check, node, now);
}

static void
submit(struct stage *base, struct request *request)
{
	struct recheck_stage *stage = CONTAINER_OF(base, struct recheck_stage, stage);
	struct check *check;

	if (!helm_has_several_nodes(stage->chooser->helm) || request->call.proc->id == NFS3_NULL) {
		request_submit(request, base->next, NULL, NULL);
		return;
	}
	check = must(malloc(sizeof(*check)));
	*check = (struct check){ .stage = stage, .request = request };
	send_call(check, NODE_ANY);
}

static void
tick(struct stage *base, int64_t now)
{
	struct recheck_stage *stage = CONTAINER_OF(base, struct recheck_stage, stage);
	struct check *check;

	comparer_tick(&stage->comparer, now);
	while ((check = TAILQ_FIRST(&stage->waiting)) != NULL && now >= check->wake_at) {
		TAILQ_REMOVE(&stage->waiting, check, entry);
		check->resends = 0;
		send_again(check, NODE_ANY);
	}
}

static void
destroy(struct stage *base)
{
	struct recheck_stage *stage = CONTAINER_OF(base, struct recheck_stage, stage);
	struct check *check, *next;

	comparer_stop(&stage->comparer);
	for (check = TAILQ_FIRST(&stage->waiting); check != NULL; check = next) {
		next = TAILQ_NEXT(check, entry);
		finish(check, OUTCOME_STOPPED);
	}
	free(stage);
}

struct stage *
recheck_stage_new(struct coherence *coherence, struct chooser *chooser, struct stage *next)
{
	struct recheck_stage *stage = NEW(struct recheck_stage);

	stage->stage = (struct stage){ submit, tick, destroy, next };
	stage->coherence = coherence;
	stage->chooser = chooser;
	stage->comparer = (struct comparer){ .coherence = coherence, .next = next };
	TAILQ_INIT(&stage->waiting);
	return &stage->stage;
}
