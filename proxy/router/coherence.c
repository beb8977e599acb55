#include "proxy/router/coherence.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "nfs/version.h"
#include "proxy/lib/escape.h"
#include "proxy/lib/log.h"
#include "proxy/lib/memory.h"

/* The interval between comparisons doubles with each one that finds nothing. */
#define MIN_COMPARISON_INTERVAL (5 * MILLISECOND)
#define MAX_COMPARISON_INTERVAL (5 * SECOND)

/* These exceed one tick of the NAS's clock, for times with and without fractions of a second. */
#define FINE_CLOCK_TICK (20 * MILLISECOND)
#define COARSE_CLOCK_TICK (2100 * MILLISECOND)

/* The request that caused a comparison waits for it at most this long. */
#define MAX_HOLD_TIME (200 * MILLISECOND)

/*
 * The counts are odd, so the first node is queried first and last. If both nodes show the same
 * ctime, the NAS's times may not be moving while another host changes the object back and forth.
 * Ruling that out takes many more queries.
 */
#define QUERY_COUNT 5
#define QUERY_COUNT_EQUAL_CTIME 33

struct node_answer {
	nfsstat3 status;
	fattr3 attributes; /* zeros if the reply had none */
	uint64_t child;    /* hash of the handle that a LOOKUP found */
};

struct node_comparison {
	struct coherence_suspect suspect;
	struct credential caller;
	struct node_answer answers[2];
	unsigned answer_count;
	int64_t clock_tick, resume_at; /* `resume_at` is 0 while a query is in flight */
	struct request *held_request;  /* NULL once it has been completed */
	int64_t release_at;
	char name[];
};

static struct incoherence *
saved_incoherence(const struct coherence *coherence)
{
	return history_incoherence(coherence->history, coherence->export->slot);
}

static void
log_incoherence(const struct coherence *coherence, const struct incoherence *incoherence)
{
	char *text = coherence_format_warning(coherence, incoherence);

	log_warning("%s", text);
	free(text);
}

struct coherence *
coherence_new(const struct export *export, struct routing_view *view, struct history *history)
{
	struct coherence *coherence = NEW(struct coherence);
	struct incoherence *incoherence;

	coherence->export = export;
	coherence->view = view;
	coherence->history = history;
	pthread_mutex_init(&coherence->lock, NULL);
	incoherence = saved_incoherence(coherence);
	if (incoherence->export != export->id)
		incoherence->kind = DISAGREEMENT_NONE;
	view->incoherent = incoherence->kind != DISAGREEMENT_NONE;
	if (view->incoherent)
		log_incoherence(coherence, incoherence);
	return coherence;
}

void
coherence_free(struct coherence *coherence)
{
	pthread_mutex_destroy(&coherence->lock);
	free(coherence);
}

struct incoherence
coherence_get_incoherence(struct coherence *coherence)
{
	struct incoherence incoherence;

	pthread_mutex_lock(&coherence->lock);
	incoherence = *saved_incoherence(coherence);
	pthread_mutex_unlock(&coherence->lock);
	return incoherence;
}

void
coherence_reset(struct coherence *coherence)
{
	pthread_mutex_lock(&coherence->lock);
	saved_incoherence(coherence)->kind = DISAGREEMENT_NONE;
	coherence->view->incoherent = false;
	coherence->next_comparison_at = coherence->comparison_interval = 0;
	coherence->last_pair = 0;
	pthread_mutex_unlock(&coherence->lock);
}

char *
coherence_format_warning(const struct coherence *coherence, const struct incoherence *incoherence)
{
	char first[ADDRESS_TEXT_SIZE], second[ADDRESS_TEXT_SIZE], *text;
	int size = asprintf(
		&text,
		"%s: its nodes are not coherent, as %s and %s kept giving different %s, so each "
		"file is kept on one node; turn off the attribute and directory caches of the "
		"nodes, and then run nfsplus recheck-nodes",
		ESCAPED(coherence->export->config->name),
		address_format(&incoherence->servers[0], first),
		address_format(&incoherence->servers[1], second),
		incoherence->kind == DISAGREEMENT_NAME ? "answers for one name"
						       : "attributes for one file");

	return must(size >= 0 ? text : NULL);
}

/* Returns false if a comparison is running or not due yet, or the nodes are known to disagree. */
static bool
try_begin_comparison(struct coherence *coherence, int64_t now)
{
	bool may_begin;

	pthread_mutex_lock(&coherence->lock);
	may_begin = !coherence_is_broken(coherence) && !coherence->comparing &&
		    now >= coherence->next_comparison_at;
	coherence->comparing |= may_begin;
	pthread_mutex_unlock(&coherence->lock);
	return may_begin;
}

/* Ends the comparison. Any `kind` but DISAGREEMENT_NONE switches the export to affinity routing. */
static void
record_comparison_result(struct coherence *coherence, enum disagreement kind,
			 const uint32_t nodes[2], int64_t now)
{
	struct incoherence incoherence = { .export = coherence->export->id,
					   .kind = kind,
					   .found_at = now };

	for (size_t i = 0; i < 2 && kind != DISAGREEMENT_NONE; i++)
		incoherence.servers[i] =
			linkset_address_of_node(&coherence->export->links, nodes[i]);
	pthread_mutex_lock(&coherence->lock);
	coherence->comparing = false;
	coherence->next_comparison_at = now + coherence->comparison_interval;
	coherence->comparison_interval =
		MIN(MAX(2 * coherence->comparison_interval, MIN_COMPARISON_INTERVAL),
		    MAX_COMPARISON_INTERVAL);
	if (kind != DISAGREEMENT_NONE) {
		*saved_incoherence(coherence) = incoherence;
		coherence->view->incoherent = true;
	}
	pthread_mutex_unlock(&coherence->lock);
	if (kind != DISAGREEMENT_NONE)
		log_incoherence(coherence, &incoherence);
}

/*
 * Records how far the first node's ctime is ahead of the second's, and returns whether the last
 * comparison of this pair had another offset. A constant offset shows only that their clocks
 * differ.
 */
static bool
ctime_offset_has_changed(struct coherence *coherence, const uint32_t nodes[2], int64_t offset)
{
	uint64_t pair = (uint64_t)MIN(nodes[0], nodes[1]) << 32 | MAX(nodes[0], nodes[1]);
	bool changed;

	if (nodes[0] > nodes[1])
		offset = -offset;
	pthread_mutex_lock(&coherence->lock);
	changed = pair == coherence->last_pair && offset != coherence->last_offset;
	coherence->last_pair = pair;
	coherence->last_offset = offset;
	pthread_mutex_unlock(&coherence->lock);
	return changed;
}

static void send_query(struct coherence_checker *checker);

static void
complete_held_request(const struct coherence_checker *checker, struct node_comparison *comparison)
{
	struct request *held = comparison->held_request;

	comparison->held_request = NULL;
	if (held != NULL)
		request_complete(held, checker->stopping ? OUTCOME_STOPPED : OUTCOME_REPLIED);
}

static void
finish_comparison(struct coherence_checker *checker, enum disagreement kind)
{
	struct node_comparison *comparison = checker->comparison;

	record_comparison_result(checker->coherence, kind, comparison->suspect.nodes, clock_now());
	checker->comparison = NULL;
	complete_held_request(checker, comparison);
	free(comparison);
}

static bool
answers_equal(const struct node_answer *a, const struct node_answer *b)
{
	return a->status == b->status && a->child == b->child &&
	       version_equal(&a->attributes, &b->attributes);
}

/* Coherent nodes with clocks of their own differ only in their times, and by a constant offset. */
static bool
differs_beyond_clock_skew(const struct coherence_checker *checker)
{
	const struct node_comparison *comparison = checker->comparison;
	const fattr3 *first = &comparison->answers[0].attributes;
	const fattr3 *second = &comparison->answers[1].attributes;
	struct coherence *coherence = checker->coherence;
	nfs_fh3 object = handle_view(&comparison->suspect.object);
	uint32_t predecessor =
		history_find_object(coherence->history,
				    history_object_key(coherence->export->id, &object))
			.predecessor;
	fattr3 shifted = *second;

	shifted.mtime = first->mtime;
	shifted.ctime = first->ctime;
	return !version_equal(first, &shifted) || comparison->suspect.same_clocks ||
	       history_version_digest(first) == predecessor ||
	       history_version_digest(second) == predecessor ||
	       ctime_offset_has_changed(coherence, comparison->suspect.nodes,
					nfstime_nanoseconds(first->ctime) -
						nfstime_nanoseconds(second->ctime));
}

static enum disagreement
classify_disagreement(const struct coherence_checker *checker)
{
	const struct node_comparison *comparison = checker->comparison;
	const struct node_answer *answers = comparison->answers;

	if (answers[0].status != answers[1].status || answers[0].child != answers[1].child)
		return comparison->suspect.name != NULL ? DISAGREEMENT_NAME
							: DISAGREEMENT_ATTRIBUTES;
	if (answers[0].attributes.type == 0 || answers[1].attributes.type == 0)
		return DISAGREEMENT_NONE;
	return differs_beyond_clock_skew(checker) ? DISAGREEMENT_ATTRIBUTES : DISAGREEMENT_NONE;
}

/*
 * Returns false if the reply says nothing about the cache of the intended node. NFS3ERR_STALE is
 * such a reply, because the export may have changed on that node.
 */
static bool
parse_answer(struct request *query, struct node_answer *answer)
{
	const nfs_fh3 *child = reply_parts(&query->reply, query->call.proc).child;
	const fattr3 *attributes = reply_attributes(&query->reply, query->call.proc);

	*answer = (struct node_answer){ .status = reply_status(&query->reply),
					.child = child != NULL ? handle_hash(child) : 0 };
	if (attributes != NULL)
		answer->attributes = *attributes;
	return query->outcome == OUTCOME_REPLIED &&
	       query->reply_node == query->route.preferred_node &&
	       (answer->status == NFS3_OK || answer->status == NFS3ERR_NOENT);
}

static unsigned
queries_needed(const struct node_answer answers[2])
{
	return nfstime_compare(answers[0].attributes.ctime, answers[1].attributes.ctime) != 0
		       ? QUERY_COUNT
		       : QUERY_COUNT_EQUAL_CTIME;
}

static void
on_query_reply(struct request *query, void *context)
{
	struct coherence_checker *checker = context;
	struct node_comparison *comparison = checker->comparison;
	struct node_answer answer, *answers = comparison->answers;
	unsigned number = comparison->answer_count++;
	bool usable = parse_answer(query, &answer);

	checker->stopping |= query->outcome == OUTCOME_STOPPED;
	request_free(query);
	if (number < 2)
		answers[number] = answer;
	if (!usable || !answers_equal(&answer, &answers[number % 2]) ||
	    (number == 1 && answers_equal(&answers[0], &answers[1])))
		finish_comparison(checker, DISAGREEMENT_NONE);
	else if (number == 1)
		comparison->resume_at = clock_now() + comparison->clock_tick;
	else if (comparison->answer_count < queries_needed(answers))
		send_query(checker);
	else
		finish_comparison(checker, classify_disagreement(checker));
}

static void
send_query(struct coherence_checker *checker)
{
	struct node_comparison *comparison = checker->comparison;
	const struct coherence_suspect *suspect = &comparison->suspect;
	struct request *query = request_new(suspect->name != NULL ? NFS3_LOOKUP : NFS3_GETATTR,
					    &comparison->caller);

	query->call.args.name = (diropargs3){ handle_view(&suspect->object), comparison->name };
	query->route.preferred_node = suspect->nodes[comparison->answer_count % 2];
	comparison->resume_at = 0;
	request_submit(query, checker->next, on_query_reply, checker);
}

void
coherence_checker_start(struct coherence_checker *checker, const struct coherence_suspect *suspect,
			struct request *request)
{
	size_t name_size = suspect->name != NULL ? strlen(suspect->name) : 0;
	bool hold_request = suspect->ctime.nseconds != 0;
	struct node_comparison *comparison;
	int64_t now = clock_now();

	if (!try_begin_comparison(checker->coherence, now)) {
		request_complete(request, OUTCOME_REPLIED);
		return;
	}
	comparison = checker->comparison = must(calloc(1, sizeof(*comparison) + name_size + 1));
	comparison->suspect = *suspect;
	if (suspect->name != NULL)
		comparison->suspect.name = memcpy(comparison->name, suspect->name, name_size);
	comparison->caller = request->call.caller;
	comparison->clock_tick = hold_request ? FINE_CLOCK_TICK : COARSE_CLOCK_TICK;
	comparison->held_request = hold_request ? request : NULL;
	comparison->release_at = now + MAX_HOLD_TIME;
	send_query(checker);
	if (!hold_request)
		request_complete(request, OUTCOME_REPLIED);
}

void
coherence_checker_tick(struct coherence_checker *checker, int64_t now)
{
	struct node_comparison *comparison = checker->comparison;

	if (comparison == NULL)
		return;
	if (comparison->resume_at != 0 && now >= comparison->resume_at)
		send_query(checker);
	else if (now >= comparison->release_at)
		complete_held_request(checker, comparison);
}

void
coherence_checker_stop(struct coherence_checker *checker)
{
	checker->stopping = true;
	if (checker->comparison != NULL)
		finish_comparison(checker, DISAGREEMENT_NONE);
}
