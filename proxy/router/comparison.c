#include "proxy/router/comparison.h"

#include <stdlib.h>
#include <string.h>

#include "metacache/policy.h"
#include "proxy/base/memory.h"

/* Longer than a tick of the NAS's clock, for times with and without fractions of a second. */
#define FINE_TICK (20 * MILLISECOND)
#define COARSE_TICK (2100 * MILLISECOND)

#define MAX_HOLD (200 * MILLISECOND)

/*
 * The first node is asked first and last. If the two show the same ctime, it may be that the NAS's
 * times do not move and another host changes the object back and forth, so that takes many more.
 */
#define QUESTIONS 5
#define QUESTIONS_AT_EQUAL_TIMES 33

struct answer {
	nfsstat3 status;
	fattr3 attributes; /* zeros if it has none */
	uint64_t child;    /* the hash of the handle that a LOOKUP found */
};

struct comparison {
	struct suspicion suspicion;
	struct credential caller;
	struct answer answers[2];
	unsigned answered;
	int64_t tick, resume_at; /* the latter is 0 while a question is out */
	struct request *held;    /* or NULL */
	int64_t release_at;
	char name[];
};

static void ask(struct comparer *comparer);

static void
release(const struct comparer *comparer, struct comparison *comparison)
{
	struct request *held = comparison->held;

	comparison->held = NULL;
	if (held != NULL)
		request_complete(held, comparer->stopping ? OUTCOME_STOPPED : OUTCOME_REPLIED);
}

static void
conclude(struct comparer *comparer, enum disagreement kind)
{
	struct comparison *comparison = comparer->comparison;

	coherence_end_comparison(comparer->coherence, kind, comparison->suspicion.nodes,
				 clock_now());
	comparer->comparison = NULL;
	release(comparer, comparison);
	free(comparison);
}

static bool
answers_equal(const struct answer *a, const struct answer *b)
{
	return a->status == b->status && a->child == b->child &&
	       version_equal(&a->attributes, &b->attributes);
}

/* Nodes that each report times by their own clock differ in nothing else, and always by as much. */
static bool
is_more_than_clocks(const struct comparer *comparer)
{
	const struct comparison *comparison = comparer->comparison;
	const fattr3 *first = &comparison->answers[0].attributes;
	const fattr3 *second = &comparison->answers[1].attributes;
	struct coherence *coherence = comparer->coherence;
	nfs_fh3 object = handle_view(&comparison->suspicion.object);
	uint32_t predecessor =
		history_find_object(coherence->history,
				    history_object_key(coherence->export->id, &object))
			.predecessor;
	fattr3 shifted = *second;

	shifted.mtime = first->mtime;
	shifted.ctime = first->ctime;
	return !version_equal(first, &shifted) || comparison->suspicion.same_clocks ||
	       version_digest(first) == predecessor || version_digest(second) == predecessor ||
	       coherence_offset_has_changed(coherence, comparison->suspicion.nodes,
					    nfstime_nanoseconds(first->ctime) -
						    nfstime_nanoseconds(second->ctime));
}

static enum disagreement
classify(const struct comparer *comparer)
{
	const struct comparison *comparison = comparer->comparison;
	const struct answer *answers = comparison->answers;

	if (answers[0].status != answers[1].status || answers[0].child != answers[1].child)
		return comparison->suspicion.name != NULL ? DISAGREEMENT_NAME
							  : DISAGREEMENT_ATTRIBUTES;
	if (answers[0].attributes.type == 0 || answers[1].attributes.type == 0)
		return DISAGREEMENT_NONE;
	return is_more_than_clocks(comparer) ? DISAGREEMENT_ATTRIBUTES : DISAGREEMENT_NONE;
}

/*
 * Returns false if the reply says nothing of what the node that was asked has cached. A stale
 * handle may come of an export that has changed on that node.
 */
static bool
read_answer(struct request *question, struct answer *answer)
{
	const nfs_fh3 *child = reply_parts(&question->reply, question->call.proc).child;
	const fattr3 *attributes = reply_attributes(&question->reply, question->call.proc);

	*answer = (struct answer){ .status = reply_status(&question->reply),
				   .child = child != NULL ? handle_hash(child) : 0 };
	if (attributes != NULL)
		answer->attributes = *attributes;
	return question->outcome == OUTCOME_REPLIED &&
	       question->reply_node == question->preferred_node &&
	       (answer->status == NFS3_OK || answer->status == NFS3ERR_NOENT);
}

static unsigned
questions_needed(const struct answer answers[2])
{
	return nfstime_compare(answers[0].attributes.ctime, answers[1].attributes.ctime) != 0
		       ? QUESTIONS
		       : QUESTIONS_AT_EQUAL_TIMES;
}

static void
on_answer(struct request *question, void *context)
{
	struct comparer *comparer = context;
	struct comparison *comparison = comparer->comparison;
	struct answer answer, *answers = comparison->answers;
	unsigned number = comparison->answered++;
	bool usable = read_answer(question, &answer);

	comparer->stopping |= question->outcome == OUTCOME_STOPPED;
	request_free(question);
	if (number < 2)
		answers[number] = answer;
	if (!usable || !answers_equal(&answer, &answers[number % 2]) ||
	    (number == 1 && answers_equal(&answers[0], &answers[1])))
		conclude(comparer, DISAGREEMENT_NONE);
	else if (number == 1)
		comparison->resume_at = clock_now() + comparison->tick;
	else if (comparison->answered < questions_needed(answers))
		ask(comparer);
	else
		conclude(comparer, classify(comparer));
}

static void
ask(struct comparer *comparer)
{
	struct comparison *comparison = comparer->comparison;
	const struct suspicion *suspicion = &comparison->suspicion;
	struct request *question = request_new(suspicion->name != NULL ? NFS3_LOOKUP : NFS3_GETATTR,
					       &comparison->caller);

	question->call.args.name =
		(diropargs3){ handle_view(&suspicion->object), comparison->name };
	question->preferred_node = suspicion->nodes[comparison->answered % 2];
	comparison->resume_at = 0;
	request_submit(question, comparer->next, on_answer, comparer);
}

void
comparer_start(struct comparer *comparer, const struct suspicion *suspicion, struct request *cause)
{
	size_t name_size = suspicion->name != NULL ? strlen(suspicion->name) : 0;
	bool holds = suspicion->ctime.nseconds != 0;
	struct comparison *comparison;
	int64_t now = clock_now();

	if (!coherence_begin_comparison(comparer->coherence, now)) {
		request_complete(cause, OUTCOME_REPLIED);
		return;
	}
	comparison = comparer->comparison = must(calloc(1, sizeof(*comparison) + name_size + 1));
	comparison->suspicion = *suspicion;
	if (suspicion->name != NULL)
		comparison->suspicion.name = memcpy(comparison->name, suspicion->name, name_size);
	comparison->caller = cause->call.caller;
	comparison->tick = holds ? FINE_TICK : COARSE_TICK;
	comparison->held = holds ? cause : NULL;
	comparison->release_at = now + MAX_HOLD;
	ask(comparer);
	if (!holds)
		request_complete(cause, OUTCOME_REPLIED);
}

void
comparer_tick(struct comparer *comparer, int64_t now)
{
	struct comparison *comparison = comparer->comparison;

	if (comparison == NULL)
		return;
	if (comparison->resume_at != 0 && now >= comparison->resume_at)
		ask(comparer);
	else if (now >= comparison->release_at)
		release(comparer, comparison);
}

void
comparer_stop(struct comparer *comparer)
{
	comparer->stopping = true;
	if (comparer->comparison != NULL)
		conclude(comparer, DISAGREEMENT_NONE);
}
