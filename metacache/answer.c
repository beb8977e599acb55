/* Answers calls from the cache. When it cannot say yes, the call goes to the NAS. */

#include <string.h>
#include <sys/stat.h>

#include "metacache/evict.h"
#include "metacache/page.h"

/* A directory in use is checked this far into its time of trust, in quarters. */
#define CHECK_AT_QUARTER 3

struct question {
	struct spot spot; /* of the call's handle, which has a node */
	const struct call *call;
	struct reply *reply;
	struct advice *advice;
	const struct policy *policy;
	struct grant grant;
	int64_t now;

	/* For what is done after the spot has been left. */
	struct handle child;
	bool must_serve;
	bool needs_directory; /* a file's attributes hold only if its directory is unchanged */
	uint64_t directory;
};

static post_op_attr
attributes_of(const struct node *node)
{
	return (post_op_attr){ TRUE, { node_attributes(node) } };
}

/* The ACCESS bits that the mode denies this uid, whatever its groups. A uid mapping can undo it. */
static uint32_t
denied_by_mode(const struct node *node, const struct credential *caller)
{
	bool is_directory = node->type == NF3DIR;
	uint32_t mode =
		caller->uid == 0 || caller->uid == node->uid ? node->mode : node->mode & ~S_IRWXU;
	uint32_t denied = is_directory ? ACCESS3_EXECUTE : ACCESS3_LOOKUP | ACCESS3_DELETE;

	if (caller->uid != 0 && (mode & (S_IWUSR | S_IWGRP | S_IWOTH)) == 0)
		denied |= ACCESS3_MODIFY | ACCESS3_EXTEND | ACCESS3_DELETE;
	if ((mode & (S_IXUSR | S_IXGRP | S_IXOTH)) == 0)
		denied |= ACCESS3_EXECUTE;
	return denied;
}

static bool
answer_access(struct question *question)
{
	uint32_t asked = question->call->args.access.access;
	uint32_t refused = asked & ~(question->grant.allowed |
				     denied_by_mode(question->spot.node, &question->call->caller));
	ACCESS3resok *ok = &question->reply->results.access.ACCESS3res_u.resok;

	if (asked == 0 || (asked & ~(uint32_t)question->grant.asked) != 0 ||
	    (refused & (ACCESS3_READ | ACCESS3_LOOKUP)) != 0)
		return false;
	question->advice->only_in_outage = refused != 0;
	*ok = (ACCESS3resok){ attributes_of(question->spot.node), asked & question->grant.allowed };
	return true;
}

static bool
answer_readlink(struct question *question)
{
	const struct node *node = question->spot.node;
	const char *target = node->extras != NULL ? node->extras->target : NULL;
	struct reply *reply = question->reply;

	if (target == NULL || !grant_allows(question->grant, DEED_READ) ||
	    (reply->record = buffer_copy(target, strlen(target) + 1)) == NULL)
		return false;
	reply->results.readlink.READLINK3res_u.resok =
		(READLINK3resok){ attributes_of(node), reply->record->data };
	return true;
}

static bool
answer_acl(struct question *question)
{
	const struct node *node = question->spot.node;
	const struct acl *acl = spot_acl(&question->spot);
	uint32_t mask = question->call->args.getacl.mask;
	struct reply *reply = question->reply;
	struct acl_results *results = &reply->results.acl;

	if (acl == NULL || !acl_mask_is_whole(mask) || (mask & ~acl->mask) != 0 ||
	    !grant_allows(question->grant, DEED_GET_ACL) ||
	    (reply->record = buffer_new(acl->lists.size)) == NULL)
		return false;
	*results = (struct acl_results){ acl->status, attributes_of(node), mask,
					 acl_select(acl->lists, mask, reply->record->data) };
	acl_flip_owners(results->lists, node->uid, node->gid);
	return true;
}

/* That the NAS has no NFSACL holds for every object, whatever its version. */
static bool
answer_acl_refusal(struct question *question)
{
	const struct place *place = question->spot.node->place;
	struct rpc_status status;
	int64_t at = acl_refusal_get(&question->spot.volume->acl_refusal, &status);

	if (at == 0 || at < place->refreshed_at || at < place->dropped_at ||
	    question->now - at >= policy_answer_life(question->policy))
		return false;
	question->reply->rpc = status;
	return true;
}

static bool
answer_fact(struct question *question, enum fact_kind kind)
{
	const struct node *node = question->spot.node;
	const struct fact *fact = node->extras != NULL ? node->extras->facts[kind] : NULL;
	union proc_results *results = &question->reply->results;

	if (fact == NULL || question->now - fact->at >= policy_answer_life(question->policy))
		return false;
	if (kind == FACT_FSINFO)
		results->fsinfo.FSINFO3res_u.resok = fact->fsinfo;
	else
		results->pathconf.PATHCONF3res_u.resok = fact->pathconf;
	*reply_parts(question->reply, question->call->proc).after[0] = attributes_of(node);
	return true;
}

/* All but the child's attributes. */
static bool
answer_lookup(struct question *question)
{
	const struct names *names = spot_names(&question->spot, question->now);
	const char *text = question->call->args.name.name;
	struct reply *reply = question->reply;
	struct name name;

	if (names == NULL || !spot_trusted(&question->spot, question->now) ||
	    !grant_allows(question->grant, DEED_SEARCH) || strcmp(text, "..") == 0 ||
	    !names_find(names, text, strlen(text), &name))
		return false;
	if (name.kind == NAME_ABSENT)
		reply->results.status = NFS3ERR_NOENT;
	else if (name.handle.data.data_len > 0)
		handle_set(&question->child, &name.handle);
	else
		return false;
	*reply_parts(reply, question->call->proc).after[0] = attributes_of(question->spot.node);
	return true;
}

static bool
add_child(struct volume *volume, struct question *question)
{
	LOOKUP3resok *ok = &question->reply->results.lookup.LOOKUP3res_u.resok;
	nfs_fh3 handle = handle_view(&question->child);
	struct spot spot = store_enter(volume, &handle);
	bool trusted = spot_trusted(&spot, question->now);
	struct buffer *record;

	if (trusted) {
		evict_note_use(&spot, question->now);
		ok->obj_attributes = attributes_of(spot.node);
	}
	store_leave(&spot);
	if (!trusted || (record = buffer_copy(question->child.data, question->child.size)) == NULL)
		return false;
	question->reply->record = record;
	ok->object = (nfs_fh3){ { record->size, record->data } };
	return true;
}

static bool
answer_listing(struct question *question)
{
	struct spot *spot = &question->spot;
	const struct call *call = question->call;
	struct names *names = spot_names(spot, question->now);
	enum deed deed = call->proc->id == NFS3_READDIRPLUS ? DEED_LIST_PLUS : DEED_LIST;
	bool going_on = call->args.readdir.cookie != 0;
	bool retired =
		going_on && spot->node->extras != NULL && spot->node->extras->retired != NULL;

	if (retired)
		names = spot->node->extras->retired;
	question->advice->read_more =
		names != NULL ? !names->full && (!going_on || names->whole ||
						 call->args.readdir.cookie == names->last_cookie)
			      : !going_on && spot_may_keep_names(spot, question->now);
	if (names == NULL || (names->listed == 0 && !names->whole))
		return false;
	if (!spot_trusted(spot, question->now) || !grant_allows(question->grant, deed)) {
		question->advice->ask_access = true;
		return false;
	}
	/* The NAS would show this reader our added names a second time, or refuse its cookie. */
	question->must_serve = going_on && (names->added_count > 0 ||
					    (names->doubted_at != 0 && names_have_verifier(names)));
	names->listed_at = question->now;
	question->reply->results.listing.dir_attributes = attributes_of(spot->node);
	/* Its names may be listed late, but may have come to lead elsewhere. */
	return page_copy(names, call, question->reply, !retired);
}

/*
 * A program that opens a file has the kernel check the handle that the name last led to. If another
 * host has replaced the file, only its directory shows that.
 */
static bool
answer_getattr(struct question *question)
{
	const struct node *node = question->spot.node;

	if (!spot_trusted(&question->spot, question->now))
		return false;
	question->reply->results.getattr.GETATTR3res_u.resok.obj_attributes = node_attributes(node);
	question->directory = node->place->key;
	question->needs_directory =
		question->now - node->checked_at >= policy_directory_trust(question->policy);
	return !question->needs_directory ||
	       (question->directory != 0 && question->policy->dir_ttl > 0 &&
		node->checked_at >= node->place->changed_at);
}

static bool
answer_at_spot(struct question *question)
{
	unsigned proc = question->call->proc->id;

	if (proc == NFS3_LOOKUP)
		return answer_lookup(question);
	if (proc_lists(question->call->proc))
		return answer_listing(question);
	if (proc == NFS3_GETATTR)
		return answer_getattr(question);
	if (proc == PROC_GETACL && answer_acl_refusal(question))
		return true;
	if (!spot_trusted(&question->spot, question->now))
		return false;
	switch (proc) {
	case NFS3_ACCESS:
		return answer_access(question);
	case NFS3_READLINK:
		return answer_readlink(question);
	case PROC_GETACL:
		return answer_acl(question);
	case NFS3_FSINFO:
		return answer_fact(question, FACT_FSINFO);
	case NFS3_PATHCONF:
		return answer_fact(question, FACT_PATHCONF);
	default:
		return false;
	}
}

/* Asks for one check in each period of trust that sees a hit. */
static void
advise_check(struct spot *spot, struct advice *advice)
{
	struct node *node = spot->node;
	int64_t trust = policy_directory_trust(node->place->policy);
	nfs_fh3 handle = node_handle(node);
	struct extras *extras;

	if (node->type != NF3DIR || trust == 0 || trust == META_FOREVER)
		return;
	extras = node_extras(node, spot->room);
	if (extras != NULL && extras->watched_since != node->checked_at) {
		extras->watched_since = node->checked_at;
		advice->check_at = node->checked_at + trust / 4 * CHECK_AT_QUARTER;
		handle_set(&advice->directory, &handle);
	}
}

static bool
is_directory_trusted(struct volume *volume, struct question *question)
{
	struct spot spot = store_enter_directory(volume, question->directory);
	bool trusted = spot_trusted(&spot, question->now);

	evict_note_use(&spot, question->now);
	if (trusted) {
		advise_check(&spot, question->advice);
	} else if (spot.node != NULL) {
		nfs_fh3 handle = node_handle(spot.node);

		question->advice->ask_directory = true;
		handle_set(&question->advice->directory, &handle);
	}
	store_leave(&spot);
	return trusted;
}

static bool
lacks_grant(const struct question *question)
{
	switch (question->call->proc->id) {
	case NFS3_ACCESS:
		return true;
	case NFS3_LOOKUP:
		return !grant_allows(question->grant, DEED_SEARCH);
	case NFS3_READLINK:
		return !grant_allows(question->grant, DEED_READ);
	case PROC_GETACL:
		return question->spot.node->acl != NO_ACL &&
		       !grant_allows(question->grant, DEED_GET_ACL);
	case NFS3_READDIR:
		return !grant_allows(question->grant, DEED_LIST);
	case NFS3_READDIRPLUS:
		return !grant_allows(question->grant, DEED_LIST_PLUS);
	default:
		return false;
	}
}

static enum miss
explain_miss(const struct question *question, uint16_t user)
{
	const struct spot *spot = &question->spot;
	const struct proc *proc = question->call->proc;

	if (!question->policy->cache)
		return MISS_UNCACHED;
	if (spot->node == NULL)
		return MISS_UNKNOWN;
	if (question->policy->ttl == 0)
		return MISS_NO_TTL;
	if (spot->guard->changing > 0)
		return MISS_CHANGING;
	if (!spot_trusted(spot, question->now) || question->needs_directory)
		return MISS_EXPIRED;
	if (user == NO_USER || lacks_grant(question))
		return MISS_NO_ACCESS;
	return (proc_lists(proc) || proc->id == PROC_GETACL) &&
			       !spot_is_settled(spot, question->now)
		       ? MISS_TOO_YOUNG
		       : MISS_ABSENT;
}

bool
metacache_answer(struct volume *volume, const struct call *call, struct reply *reply,
		 struct advice *advice, int64_t now)
{
	struct user caller = user_of(&call->caller);
	struct question question = { .spot = store_enter(volume, &call->args.handle),
				     .call = call,
				     .reply = reply,
				     .advice = advice,
				     .now = now };
	uint16_t user = users_find(&volume->users, &caller); /* under the lock; see users.h */
	const struct node *node = question.spot.node;
	bool hit = false, has_ttl;

	question.policy = node != NULL ? node->place->policy : volume->tree.limbo.policy;
	has_ttl = question.policy->cache && question.policy->ttl > 0;
	*advice = (struct advice){ .share = has_ttl, .as_is = !question.policy->cache };
	advice->read_more =
		node == NULL && has_ttl && proc_lists(call->proc) && call->args.readdir.cookie == 0;
	reply_clear(reply);
	if (!advice->as_is)
		evict_note_use(&question.spot, now);
	if (node != NULL && has_ttl) {
		question.grant = node_grant(node, &volume->users, user,
					    policy_answer_life(question.policy), now);
		/* A credential that the NAS has never served gets nothing, not even attributes. */
		hit = answer_at_spot(&question) && user != NO_USER;
	}
	if (hit)
		advise_check(&question.spot, advice);
	else
		advice->miss = explain_miss(&question, user);
	store_leave(&question.spot);

	if (hit && question.child.size > 0)
		hit = add_child(volume, &question);
	else if (hit && question.needs_directory)
		hit = is_directory_trusted(volume, &question);
	else if (hit && call->proc->id == NFS3_READDIRPLUS)
		hit = page_add_attributes(volume, call, reply, question.must_serve, now);
	if (hit)
		return true;
	if (advice->miss == MISS_NONE) /* it is the attributes of a child or the directory */
		advice->miss = MISS_EXPIRED;
	reply_clear(reply);
	return false;
}
