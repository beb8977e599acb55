#include "proxy/shared_meta/shared_call.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <xxhash.h>

#include "proxy/cluster/aead.h"
#include "proxy/core/meta_clock.h"
#include "proxy/lib/memory.h"
#include "proxy/meta/meta_stage.h"
#include "proxy/shared_meta/meta_record.h"

/* A host that the NAS begins to refuse can use other hosts' replies for at most this long. */
#define OWN_ANSWER_MAX_AGE (10 * MINUTE)

/* A wait for another host's record lasts as long as a claim. The delay doubles with each poll. */
#define CLAIM_TIME SECOND
#define FIRST_POLL_DELAY MILLISECOND
#define MAX_POLL_DELAY (64 * MILLISECOND)

/* An expired record still shows the ages of files, and that a listing is in use. */
#define RECORD_TTL_FACTOR 2
#define MIN_RECORD_TTL MINUTE

#define READ_ACCESS_BITS (ACCESS3_READ | ACCESS3_LOOKUP)

struct shared_call {
	struct shared_stage *stage;
	struct request *request;
	struct import_target target;
	struct generation_chain chain;
	struct meta_record_head head; /* of the record that this host would store */
	int64_t sent_at;
	bool may_store;

	/* The client's own arguments, while the call has those that all hosts use. */
	uint32_t asked, dircount, maxcount;

	struct access_class class;
	struct own_answer own;
	bool asks_for_class; /* other calls wait for this one's answer */

	struct aead_key aead;
	char key[STORE_KEY_SIZE], claim_key[STORE_KEY_SIZE];
	uint64_t found; /* a hash of the record that was of no use; 0 if there was none */
	bool claimed;

	/* These are for a call that waits for another host. */
	LIST_ENTRY(shared_call) entry;
	struct event *timer;
	int64_t poll_delay, deadline;
};

static bool
is_proc(const struct shared_call *call, unsigned proc)
{
	return call->request->call.proc->id == proc;
}

static void
free_call(struct shared_call *call)
{
	if (call->timer != NULL)
		event_free(call->timer);
	free(call);
}

/* An ACCESS asks for all that Linux does, and a page of a listing must fit in one value. */
static void
standardize_args(struct shared_call *call)
{
	union proc_args *args = &call->request->call.args;

	if (is_proc(call, NFS3_ACCESS)) {
		call->asked = args->access.access;
		args->access.access |=
			call->target.attributes.type == NF3DIR ? DIR_ACCESS : FILE_ACCESS;
	} else if (is_proc(call, NFS3_READDIRPLUS)) {
		call->dircount = args->readdirplus.dircount;
		call->maxcount = args->readdirplus.maxcount;
		args->readdirplus.dircount = MIN(call->dircount, LISTING_PAGE_SIZE);
		args->readdirplus.maxcount = MIN(call->maxcount, LISTING_PAGE_SIZE);
	}
}

static void
restore_args(const struct shared_call *call, struct call *to)
{
	if (is_proc(call, NFS3_ACCESS)) {
		to->args.access.access = call->asked;
	} else if (is_proc(call, NFS3_READDIRPLUS)) {
		to->args.readdirplus.dircount = call->dircount;
		to->args.readdirplus.maxcount = call->maxcount;
	}
}

static void
complete(struct shared_call *call, enum request_outcome outcome)
{
	struct request *request = call->request;

	restore_args(call, &request->call);
	if (outcome == OUTCOME_REPLIED && is_proc(call, NFS3_ACCESS) &&
	    reply_status(&request->reply) == NFS3_OK)
		request->reply.results.access.ACCESS3res_u.resok.access &= call->asked;
	if (call->asks_for_class)
		inflight_end(call->stage->params.shared->inflight, access_class_hash(&call->class));
	free_call(call);
	request_complete(request, outcome);
}

/* The hash tag in braces puts a record and its claims on one node. */
static bool
derive_key(struct shared_call *call, uint32_t allowed)
{
	const struct shared_stage_params *params = &call->stage->params;
	char subject[META_SUBJECT_MAX_SIZE];
	size_t size =
		meta_record_subject(&call->request->call, call->chain.path_hash, allowed, subject);

	if (size == 0)
		return false;
	aead_derive_key(&call->aead, &params->shared->cluster->secret,
			params->export->config->cluster_name, "meta", subject, size);
	snprintf(call->key, sizeof(call->key), "nfsplus:meta:{%s}", call->aead.name);
	return true;
}

/* Sends a command that has no value. If no node can take it, `done` is called at once. */
static void
send_command(struct shared_call *call, enum store_op op, const char *key, store_callback *done)
{
	if (!store_send(call->stage->params.store, &(struct store_command){ .op = op, .key = key },
			done, call))
		done(call, &(struct store_reply){ .status = STORE_FAILED });
}

static struct access_class
class_of(const struct shared_call *call, const fattr3 *attributes)
{
	const struct call *nfs = &call->request->call;

	return access_class_of(call->stage->params.export->id, call->target.mount_key, attributes,
			       &nfs->caller, nfs->args.access.access);
}

static uint32_t
allowed_by(const struct shared_call *call, const struct reply *reply)
{
	if (!is_proc(call, NFS3_ACCESS) || reply_status(reply) != NFS3_OK)
		return 0;
	return reply->results.access.ACCESS3res_u.resok.access &
	       call->request->call.args.access.access;
}

/* An error counts as an answer that allows nothing. */
static void
note_own_answer(const struct shared_call *call)
{
	struct reply *reply = &call->request->reply;
	const fattr3 *attributes = reply_attributes(reply, call->request->call.proc);
	struct access_class class =
		class_of(call, attributes != NULL ? attributes : &call->target.attributes);

	if (reply_status(reply) != NFS3ERR_JUKEBOX)
		own_answers_note(&call->stage->params.shared->own_answers, &class,
				 (struct own_answer){ allowed_by(call, reply), call->sent_at });
}

static struct access_class
caller_class(const struct shared_call *call)
{
	return access_class_of_caller(call->stage->params.export->id, call->target.mount_key,
				      &call->request->call.caller);
}

static bool
was_served(const struct shared_call *call)
{
	nfsstat3 status = reply_status(&call->request->reply);

	return status == NFS3_OK || (status == NFS3ERR_NOENT && is_proc(call, NFS3_LOOKUP));
}

static void
note_whether_served(const struct shared_call *call)
{
	struct access_class class = caller_class(call);

	if (reply_status(&call->request->reply) != NFS3ERR_JUKEBOX)
		own_answers_note(&call->stage->params.shared->own_answers, &class,
				 (struct own_answer){ was_served(call), call->sent_at });
}

/*
 * Returns whether the NAS has lately served this caller on this host. A host that the NAS now
 * refuses must not go on filling its cache from the tier.
 */
static bool
nas_serves_caller(const struct shared_call *call)
{
	struct access_class class = caller_class(call);
	struct own_answer last = own_answers_find(&call->stage->params.shared->own_answers, &class);

	return last.allowed != 0 && last.at > call->target.refreshed_at &&
	       meta_now() - last.at < OWN_ANSWER_MAX_AGE;
}

static int64_t
age_of(void *context, const nfs_fh3 *object, const fattr3 *attributes)
{
	const struct shared_call *call = context;

	return metacache_age_at(call->stage->params.meta_export, object, attributes, call->sent_at,
				meta_now());
}

/* Returns false for a refusal, and for a reply that this host's own cache would not keep. */
static bool
is_worth_storing(struct shared_call *call)
{
	struct request *request = call->request;
	const fattr3 *attributes = reply_attributes(&request->reply, request->call.proc);
	struct import_target now;

	if (attributes == NULL || !was_served(call))
		return false;
	/* One of this host's own changes may have overtaken the call. */
	metacache_describe(call->stage->params.meta_export, &request->call, call->sent_at, &now);
	if (now.changed_at >= call->sent_at)
		return false;
	/* Linux's nfsd leaves out the handles for a caller who may not search the directory. */
	if (is_proc(call, NFS3_READDIRPLUS) && !now.permitted)
		return false;
	if (is_proc(call, NFS3_ACCESS))
		return (allowed_by(call, &request->reply) & READ_ACCESS_BITS) != 0;
	if (attributes->type != NF3DIR || is_proc(call, NFS3_GETATTR) ||
	    policy_dir_timeout(&call->target.policy) == META_FOREVER)
		return true;
	return age_of(call, &request->call.args.handle, attributes) >=
	       nas_clock_margin(call->stage->params.export->clock, attributes->ctime,
				call->sent_at);
}

/* A record that is on its way to the tier. */
struct record_store {
	struct shared_meta *shared;
	struct store_client *store;
	char claim_key[STORE_KEY_SIZE]; /* or empty */
};

static void
on_stored(void *context, const struct store_reply *reply)
{
	struct record_store *storing = context;

	if (reply->status == STORE_OK)
		storing->shared->stored++;
	else if (storing->claim_key[0] != '\0')
		store_send(storing->store,
			   &(struct store_command){ .op = STORE_DELETE, .key = storing->claim_key },
			   NULL, NULL);
	free(storing);
}

static double
node_fullness(const struct shared_call *call)
{
	return store_room(call->stage->params.store, call->key).fullness;
}

static int64_t
record_ttl(const struct shared_call *call)
{
	if (node_fullness(call) >= METADATA_FULLNESS_LONG_TTL)
		return MIN_RECORD_TTL;
	return MAX(MIN(call->target.policy.ttl, STORE_MAX_TTL / RECORD_TTL_FACTOR) *
			   RECORD_TTL_FACTOR,
		   MIN_RECORD_TTL);
}

static bool
send_record(struct shared_call *call, struct record_store *storing)
{
	struct buffer *record = meta_record_encode(&call->head, &call->request->call,
						   &call->request->reply, age_of, call);
	char *encrypted = must(malloc(record->size + AEAD_OVERHEAD));
	struct store_command command = { .op = STORE_SET,
					 .key = call->key,
					 .value = encrypted,
					 .size = record->size + AEAD_OVERHEAD,
					 .ttl = record_ttl(call) };
	bool sent;

	aead_encrypt(&call->aead, call->key, record->data, record->size, encrypted);
	sent = command.size <= STORE_MAX_VALUE_SIZE &&
	       store_send(storing->store, &command, on_stored, storing);
	free(encrypted);
	buffer_release(record);
	return sent;
}

/*
 * Stores the NAS's reply, or else deletes the claim. After a store the claim may stay, because its
 * key names the record that was replaced, and so no later miss uses it.
 */
static void
store_or_release(struct shared_call *call)
{
	struct record_store *storing = NEW(struct record_store);
	struct request *request = call->request;
	uint32_t allowed = allowed_by(call, &request->reply);

	storing->shared = call->stage->params.shared;
	storing->store = call->stage->params.store;
	if (call->claimed)
		memcpy(storing->claim_key, call->claim_key, sizeof(call->claim_key));
	if (request->outcome == OUTCOME_REPLIED && call->may_store && is_worth_storing(call) &&
	    derive_key(call, allowed) && node_fullness(call) < METADATA_FULLNESS_MAX &&
	    send_record(call, storing))
		generations_renew(call->stage->generations, &call->chain);
	else
		on_stored(storing, &(struct store_reply){ .status = STORE_FAILED });
}

static void
on_nas_reply(struct request *request, void *context)
{
	struct shared_call *call = context;

	if (request->outcome == OUTCOME_REPLIED && is_proc(call, NFS3_ACCESS))
		note_own_answer(call);
	if (request->outcome == OUTCOME_REPLIED)
		note_whether_served(call);
	if (call->may_store || call->claimed)
		store_or_release(call);
	complete(call, request->outcome);
}

static void
ask_nas(struct shared_call *call)
{
	const struct shared_stage_params *params = &call->stage->params;
	struct clock_pair now = host_clocks_read();

	if (call->request->import == IMPORT_ONLY && call->found == 0) {
		complete(call, OUTCOME_NOT_SENT);
		return;
	}
	call->sent_at = now.meta;
	call->head.sent_at = now.wall;
	call->head.run_id = params->shared->cluster->run_id;
	call->head.has_mark = params->history != NULL;
	call->may_store =
		call->head.generation != 0 &&
		(params->history == NULL || change_history_mark(params->history, &call->head.mark));
	params->shared->misses += call->chain.count > 0;
	request_submit(call->request, call->stage->stage.next, on_nas_reply, call);
}

/* What check_object() needs to know of the record that is being imported. */
struct record_check {
	struct change_history *history;
	const struct meta_record *record;
};

static bool
check_object(void *context, size_t index, const nfs_fh3 *object, const fattr3 *attributes,
	     int64_t *age)
{
	const struct record_check *check = context;

	return meta_record_age(check->record, index, age) &&
	       (check->history == NULL ||
		change_history_unchanged(check->history, &check->record->head.mark, object,
					 attributes->ctime));
}

/* Returns false if a change, a refresh or the tier's own limit has ended the record. */
static bool
is_current(const struct shared_call *call, const struct meta_record_head *head, int64_t sent_at,
	   int64_t now)
{
	const struct shared_stage_params *params = &call->stage->params;

	for (unsigned i = 0; i < call->chain.count; i++)
		if (sent_at <=
		    params->shared->refreshed_at[call->chain.ids[i] % SHARED_REFRESH_SLOTS])
			return false;
	return head->generation == call->head.generation && now - sent_at < STORE_MAX_TTL &&
	       (head->has_mark || params->history == NULL);
}

/* The object may have had another owner or mode for the other host than it has in the cache. */
static bool
matches_own_answer(const struct shared_call *call, struct reply *reply)
{
	const fattr3 *attributes = reply_attributes(reply, call->request->call.proc);
	struct access_class class;

	if (attributes == NULL)
		return false;
	class = class_of(call, attributes);
	return memcmp(&class, &call->class, sizeof(class)) == 0 &&
	       allowed_by(call, reply) == call->own.allowed;
}

/*
 * The metadata stage revalidates a directory shortly before it expires. This returns false if the
 * record is too old for that, as it would expire just as soon.
 */
static bool
renews_directory(const struct shared_call *call, int64_t sent_at, int64_t now)
{
	return !call->request->bypass_cache || !is_proc(call, NFS3_GETATTR) ||
	       call->target.attributes.type != NF3DIR || !call->target.attrs_valid ||
	       now - sent_at < policy_dir_timeout(&call->target.policy) / 3 * 2;
}

/* Returns true if the request now has its reply. */
static bool
import_record(struct shared_call *call, struct meta_record *record)
{
	const struct shared_stage_params *params = &call->stage->params;
	struct shared_meta *shared = params->shared;
	struct request *request = call->request;
	struct clock_pair now = host_clocks_read();
	struct record_check check = { params->history, record };
	struct meta_import import = { .access_at = call->own.at,
				      .whole_page = request->bypass_cache,
				      .check = check_object,
				      .context = &check };

	if (!host_clocks_convert(&shared->clocks, record->head.run_id,
				 record->head.run_id == shared->cluster->run_id,
				 record->head.sent_at, now, &import.times)) {
		shared->clock_ahead++;
		return false;
	}
	if (!is_current(call, &record->head, import.times.sent_at, now.meta) ||
	    (is_proc(call, NFS3_ACCESS) && !matches_own_answer(call, &record->reply)) ||
	    !renews_directory(call, import.times.sent_at, now.meta) ||
	    !metacache_import(params->meta_export, &request->call, &record->reply, &import,
			      now.meta)) {
		shared->outdated++;
		return false;
	}
	shared->hits++;
	reply_move(&request->reply, &record->reply);
	request->imported = request->page_cached = true;
	request->trace.source = SOURCE_CLUSTER;
	return true;
}

static bool
import_value(struct shared_call *call, const struct store_reply *reply)
{
	size_t size = reply->size > AEAD_OVERHEAD ? reply->size - AEAD_OVERHEAD : 0;
	char *bytes = must(malloc(size + 1));
	struct meta_record record;
	bool imported = false;

	if (size > 0 && reply->size <= STORE_MAX_VALUE_SIZE &&
	    aead_decrypt(&call->aead, call->key, reply->value, reply->size, bytes) &&
	    meta_record_decode(&record, &call->request->call, bytes, size)) {
		imported = import_record(call, &record);
		reply_clear(&record.reply);
	} else {
		call->stage->params.shared->rejected++;
	}
	free(bytes);
	return imported;
}

static void on_record(void *context, const struct store_reply *reply);

static void
on_poll_due(evutil_socket_t fd, short what, void *argument)
{
	struct shared_call *call = argument;

	(void)fd, (void)what;
	LIST_REMOVE(call, entry);
	send_command(call, STORE_GET, call->key, on_record);
}

static void
poll_later(struct shared_call *call)
{
	struct timeval delay = clock_timeval(call->poll_delay);

	call->poll_delay = MIN(2 * call->poll_delay, MAX_POLL_DELAY);
	LIST_INSERT_HEAD(&call->stage->waiting, call, entry);
	evtimer_add(call->timer, &delay);
}

static void
on_claim_checked(void *context, const struct store_reply *reply)
{
	struct shared_call *call = context;

	if (reply->status == STORE_OK && clock_now() < call->deadline)
		poll_later(call);
	else
		ask_nas(call);
}

static void
on_claim_reply(void *context, const struct store_reply *reply)
{
	struct shared_call *call = context;

	call->claimed = reply->status == STORE_OK;
	if (reply->status != STORE_EXISTS) {
		ask_nas(call);
		return;
	}
	call->stage->params.shared->waits++;
	call->timer = must(evtimer_new(call->stage->params.base, on_poll_due, call));
	call->poll_delay = FIRST_POLL_DELAY;
	call->deadline = clock_now() + CLAIM_TIME;
	poll_later(call);
}

static void
claim(struct shared_call *call)
{
	struct store_command command = {
		.op = STORE_ADD, .key = call->claim_key, .value = "-", .size = 1, .ttl = CLAIM_TIME
	};

	snprintf(call->claim_key, sizeof(call->claim_key), "nfsplus:meta:{%s}:%016" PRIx64,
		 call->aead.name, call->found);
	if (node_fullness(call) >= METADATA_FULLNESS_MAX ||
	    !store_send(call->stage->params.store, &command, on_claim_reply, call))
		ask_nas(call);
}

static void
on_record(void *context, const struct store_reply *reply)
{
	struct shared_call *call = context;
	bool is_waiting = call->timer != NULL;
	uint64_t found = 0;

	if (reply->status == STORE_OK)
		found = XXH3_64bits(reply->value, MIN(reply->size, AEAD_OVERHEAD)) | 1;
	if (reply->status != STORE_OK && reply->status != STORE_MISSING) {
		call->head.generation = 0;
		ask_nas(call);
	} else if (is_waiting && (found == call->found || found == 0)) {
		send_command(call, STORE_SIZE, call->claim_key, on_claim_checked);
	} else if (found != 0 && import_value(call, reply)) {
		complete(call, OUTCOME_REPLIED);
	} else if (is_waiting || (found == 0 && call->request->import == IMPORT_ONLY)) {
		ask_nas(call);
	} else {
		call->found = found;
		claim(call);
	}
}

/*
 * Returns whether this host's own answer grants the access, so that a record may be used. A refusal
 * that the mode does not explain is not served from any cache.
 */
static bool
own_answer_grants(const struct shared_call *call)
{
	uint32_t refused = call->request->call.args.access.access &
			   ~(call->own.allowed | call->target.denied_by_mode);

	return call->own.at != 0 && (refused & READ_ACCESS_BITS) == 0 &&
	       (call->own.allowed & READ_ACCESS_BITS) != 0 &&
	       (call->request->bypass_cache || (refused & call->asked) == 0);
}

static void
on_generations(void *context, uint64_t digest)
{
	struct shared_call *call = context;
	const struct import_target *target = &call->target;

	call->head.generation = digest;
	if (digest != 0 && target->permitted && !target->changing && nas_serves_caller(call) &&
	    (!is_proc(call, NFS3_ACCESS) || own_answer_grants(call)) &&
	    derive_key(call, call->own.allowed))
		send_command(call, STORE_GET, call->key, on_record);
	else
		ask_nas(call);
}

static void
get_generations(struct shared_call *call)
{
	struct shared_stage *stage = call->stage;
	char path[CONFIG_MAX_PATH + PATH_MAX];
	char *below = stpcpy(path, shared_stage_root(stage));
	bool has_path = metacache_dir_path(stage->params.meta_export, call->target.dir_key, below,
					   PATH_MAX);

	generation_chain_init(&call->chain, has_path ? path : NULL, call->target.dir_key);
	generations_get(stage->generations, &call->chain, on_generations, call);
}

/* Leaves call->own zeroed unless this host has a recent answer for the object's class. */
static bool
find_own_answer(struct shared_call *call, int64_t now)
{
	const struct import_target *target = &call->target;

	call->class = class_of(call, &target->attributes);
	call->own = own_answers_find(&call->stage->params.shared->own_answers, &call->class);
	if (target->mount_key == 0 || call->own.at <= target->refreshed_at ||
	    now - call->own.at >= MIN(policy_access_ttl(&target->policy), OWN_ANSWER_MAX_AGE))
		call->own = (struct own_answer){ 0 };
	return call->own.at != 0;
}

static void
on_class_answered(struct request *request, void *context)
{
	struct shared_call *call = context;
	int64_t now = meta_now();

	if (request->outcome == OUTCOME_STOPPED) {
		complete(call, OUTCOME_STOPPED);
		return;
	}
	metacache_describe(call->stage->params.meta_export, &request->call, now, &call->target);
	find_own_answer(call, now);
	if (call->target.shareable)
		get_generations(call);
	else
		ask_nas(call);
}

/* Returns true if the call now waits for another ACCESS, which will answer for its class. */
static bool
wait_for_own_answer(struct shared_call *call, int64_t now)
{
	if (find_own_answer(call, now) || call->target.mount_key == 0)
		return false;
	if (waitq_wait_or_begin(call->stage->waitq, access_class_hash(&call->class), call->request,
				on_class_answered, call))
		return true;
	call->asks_for_class = true;
	return false;
}

void
shared_call_start(struct shared_stage *stage, struct request *request)
{
	struct import_target target;
	struct shared_call *call;
	int64_t now = meta_now();

	metacache_describe(stage->params.meta_export, &request->call, now, &target);
	if (!target.shareable) {
		if (request->import == IMPORT_ONLY)
			request_complete(request, OUTCOME_NOT_SENT);
		else
			request_submit(request, stage->stage.next, NULL, NULL);
		return;
	}
	call = NEW(struct shared_call);
	call->stage = stage;
	call->request = request;
	call->target = target;
	standardize_args(call);
	/* What keeps changing is of no use to other hosts, and must not wait for the tier. */
	if (target.being_written || (request->bypass_cache && request->import == IMPORT_NEVER))
		ask_nas(call);
	else if (!is_proc(call, NFS3_ACCESS) || !wait_for_own_answer(call, now))
		get_generations(call);
}

void
shared_call_stop_all(struct shared_stage *stage)
{
	struct shared_call *call, *next;

	for (call = LIST_FIRST(&stage->waiting); call != NULL; call = next) {
		next = LIST_NEXT(call, entry);
		complete(call, OUTCOME_STOPPED);
	}
}
