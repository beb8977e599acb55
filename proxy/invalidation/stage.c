#include "proxy/invalidation/stage.h"

#include <ctype.h>
#include <stdlib.h>

#include "proxy/base/clock.h"
#include "proxy/base/memory.h"
#include "proxy/invalidation/effects.h"

/* The NAS may act on a mutation long before its reply comes, so a slow one is told this often. */
#define INTERIM (250 * MILLISECOND)

/* A mutation in flight. */
struct story {
	struct news_stage *stage;
	struct request *request;
	struct handle named[2];

	TAILQ_ENTRY(story) entry;
	int64_t due;

	/* Under the newsroom's lock. */
	LIST_ENTRY(story) naming;
	uint64_t names[2]; /* hashes; 0 for none */
	bool contested;
};

struct news_stage {
	struct stage stage;
	struct newsroom *newsroom;
	TAILQ_HEAD(, story) stories; /* by when they are due */
};

void
newsroom_init(struct newsroom *newsroom)
{
	*newsroom = (struct newsroom){ .backlog = backlog_new() };
	pthread_mutex_init(&newsroom->lock, NULL);
}

void
newsroom_clear(struct newsroom *newsroom)
{
	pthread_mutex_destroy(&newsroom->lock);
	backlog_free(newsroom->backlog);
}

/* Some exports ignore case. */
static uint64_t
hash_name(const diropargs3 *where)
{
	uint64_t hash;

	if (where == NULL)
		return 0;
	hash = handle_hash(&where->dir);
	for (const char *at = where->name; *at != '\0'; at++)
		hash = hash * 257 + (uint64_t)tolower((unsigned char)*at);
	return hash | UINT64_C(1) << 63;
}

static bool
has_name(const struct story *story, uint64_t name)
{
	return name != 0 && (story->names[0] == name || story->names[1] == name);
}

/* With two under way on one name, it may lead elsewhere than when either looked it up. */
static void
claim_names(struct newsroom *newsroom, struct story *story)
{
	struct story *other;

	for (unsigned i = 0; i < 2; i++)
		story->names[i] = hash_name(call_name(&story->request->call, i));
	if (story->names[0] == 0)
		return;
	pthread_mutex_lock(&newsroom->lock);
	LIST_FOREACH(other, &newsroom->naming, naming)
		if (has_name(other, story->names[0]) || has_name(other, story->names[1]))
			story->contested = other->contested = true;
	LIST_INSERT_HEAD(&newsroom->naming, story, naming);
	pthread_mutex_unlock(&newsroom->lock);
}

static void
release_names(struct newsroom *newsroom, struct story *story)
{
	if (story->names[0] == 0)
		return;
	pthread_mutex_lock(&newsroom->lock);
	LIST_REMOVE(story, naming);
	pthread_mutex_unlock(&newsroom->lock);
}

/* There is a `reply` only once the names are released. */
static void
tell(const struct story *story, struct reply *reply)
{
	struct request *request = story->request;
	struct effects effects = effects_of(
		&(struct mutation_facts){ &request->call, reply, request->name_handles,
					  request->in_doubt, reply != NULL && story->contested });

	for (size_t i = 0; i < effects.count; i++)
		backlog_add(story->stage->newsroom->backlog, &effects.news[i]);
}

static void
schedule(struct story *story, int64_t now)
{
	story->due = now + INTERIM;
	TAILQ_INSERT_TAIL(&story->stage->stories, story, entry);
}

static void
on_changed(struct request *request, void *context)
{
	struct story *story = context;

	TAILQ_REMOVE(&story->stage->stories, story, entry);
	release_names(story->stage->newsroom, story);
	tell(story, request->outcome == OUTCOME_REPLIED ? &request->reply : NULL);
	if (request->name_handles == story->named)
		request->name_handles = NULL;
	free(story);
	request_complete(request, request->outcome);
}

static void
send_change(struct news_stage *stage, struct request *request)
{
	struct story *story = NEW(struct story);

	story->stage = stage;
	story->request = request;
	if (request->name_handles == NULL)
		request->name_handles = story->named;
	claim_names(stage->newsroom, story);
	schedule(story, clock_now());
	request_submit(request, stage->stage.next, on_changed, story);
}

static void
submit(struct stage *base, struct request *request)
{
	struct news_stage *stage = CONTAINER_OF(base, struct news_stage, stage);

	/* A NAS may show a write, at its other nodes or in the times, only once it is committed. */
	if (proc_mutates(request->call.proc) || request->call.proc->id == NFS3_COMMIT) {
		send_change(stage, request);
		return;
	}
	if (request->bypass_cache && request->call.proc->id == NFS3_LOOKUP &&
	    stage->newsroom->refreshes > 0) {
		struct news news = news_of(NEWS_CHECK, &request->call.args.handle);

		backlog_add(stage->newsroom->backlog, &news);
	}
	request_submit(request, base->next, NULL, NULL);
}

static void
tick(struct stage *base, int64_t now)
{
	struct news_stage *stage = CONTAINER_OF(base, struct news_stage, stage);
	struct story *story;

	while ((story = TAILQ_FIRST(&stage->stories)) != NULL && story->due <= now) {
		TAILQ_REMOVE(&stage->stories, story, entry);
		tell(story, NULL);
		schedule(story, now);
	}
}

static void
destroy(struct stage *base)
{
	free(CONTAINER_OF(base, struct news_stage, stage));
}

struct stage *
news_stage_new(struct newsroom *newsroom, struct stage *next)
{
	struct news_stage *stage = NEW(struct news_stage);

	stage->stage = (struct stage){ submit, tick, destroy, next };
	stage->newsroom = newsroom;
	TAILQ_INIT(&stage->stories);
	return &stage->stage;
}
