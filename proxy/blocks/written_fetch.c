#include "proxy/blocks/written_fetch.h"

#include <stdlib.h>
#include <sys/param.h>

#include "proxy/blocks/admit.h"
#include "proxy/blocks/recent_writes.h"
#include "proxy/lib/memory.h"

static const struct timeval poll_interval = { 0, 100000 };

#define MAX_LOADS 16

/* A file whose version has not settled, as after a RENAME, is tried again this often. */
#define RETRY_DELAY (500 * MILLISECOND)
#define MAX_RETRIES 8

struct watched_file {
	TAILQ_ENTRY(watched_file) entry;
	uint64_t key;
	struct handle handle;
	struct credential writer;
};

/* This is one pass over a file, from its start. */
struct fetch {
	struct watched_file *file; /* or NULL */
	uint64_t next, size;
	unsigned loads, retries;
	int64_t retry_at; /* when the next pass may begin, or 0 if there is none */
	atomic_bool ended;
	bool starting; /* start_loads() is on the stack */
};

struct written_fetcher {
	struct blocks_stage *stage;
	struct recent_writes *writes;
	struct event *timer;
	TAILQ_HEAD(, watched_file) files;
	struct fetch fetch;
};

static struct file_view
view_of(const struct written_fetcher *fetcher, const struct watched_file *file)
{
	nfs_fh3 handle = handle_view(&file->handle);
	struct file_view view;

	metacache_view(fetcher->stage->meta_export, &handle, NULL, meta_now(), &view);
	return view;
}

/* A file that is larger than the room for it begins to replace its own first block. */
static bool
has_lost_start(const struct written_fetcher *fetcher)
{
	const struct blocks_stage *stage = fetcher->stage;
	const struct watched_file *file = fetcher->fetch.file;
	struct file_view view = view_of(fetcher, file);
	struct file_label label;

	if (!view.known || !view.cacheable)
		return true;
	label = label_from_view(stage->shared->labels, stage->export, &view);
	return !admit_is_cached(
		stage->shared->index,
		(struct cache_range){ file->key, label_file_version(&view.attributes), 0, 1 },
		&label);
}

static void start_loads(struct written_fetcher *fetcher);

static void
on_loaded(void *context, const struct load_args *args, struct load_result result)
{
	struct written_fetcher *fetcher = context;
	struct fetch *fetch = &fetcher->fetch;

	fetch->loads--;
	if (!fetch->ended && result.status == LOAD_TOO_YOUNG && fetch->retries++ < MAX_RETRIES)
		fetch->retry_at = clock_now() + RETRY_DELAY;
	if (result.status != LOAD_CACHED || fetcher->stage->stopping ||
	    (args->offset >= MAX_LOADS * (uint64_t)BLOCK_SIZE && has_lost_start(fetcher)))
		fetch->ended = true;
	start_loads(fetcher);
	if (fetch->loads == 0)
		event_active(fetcher->timer, EV_TIMEOUT, 0);
}

/* Blocks that are cached already complete at once, so each call starts a limited number. */
static void
start_loads(struct written_fetcher *fetcher)
{
	struct fetch *fetch = &fetcher->fetch;

	if (fetch->starting)
		return;
	fetch->starting = true;
	for (unsigned room = MAX_LOADS - fetch->loads;
	     room > 0 && !fetch->ended && fetch->next < fetch->size; room--) {
		struct load_args args = { .caller = &fetch->file->writer,
					  .file = handle_view(&fetch->file->handle),
					  .offset = fetch->next,
					  .count = (uint32_t)MIN(BLOCK_SIZE,
								 fetch->size - fetch->next),
					  .purpose = PURPOSE_WRITTEN,
					  .cancelled = &fetch->ended };

		fetch->next += args.count;
		fetch->loads++;
		cache_load_start(&fetcher->stage->stage, &args, on_loaded, fetcher);
	}
	fetch->starting = false;
}

/* Returns false once the fetch is over, and has no load left. */
static bool
continue_fetch(struct written_fetcher *fetcher, int64_t now)
{
	struct fetch *fetch = &fetcher->fetch;

	if (fetch->loads == 0 && fetch->retry_at != 0 && now >= fetch->retry_at) {
		fetch->next = 0;
		fetch->retry_at = 0;
		fetch->ended = false;
	}
	start_loads(fetcher);
	return fetch->loads > 0 || fetch->retry_at != 0 ||
	       (!fetch->ended && fetch->next < fetch->size);
}

static void
poll_file(struct written_fetcher *fetcher, struct watched_file *file, int64_t now)
{
	struct fetch *fetch = &fetcher->fetch;
	uint64_t size;
	enum recent_state state =
		recent_writes_poll(fetcher->writes, file->key, fetch->file == NULL, now, &size);

	if (state == WRITES_DUE) {
		*fetch = (struct fetch){ .file = file,
					 .size = size,
					 .ended = !view_of(fetcher, file).cacheable };
	} else if (fetch->file == file && state != WRITES_FETCHED) {
		fetch->ended = true;
		fetch->retry_at = 0;
	}
	if (fetch->file == file && !continue_fetch(fetcher, now))
		fetch->file = NULL;
	if (fetch->file != file && recent_writes_unwatch(fetcher->writes, file->key)) {
		TAILQ_REMOVE(&fetcher->files, file, entry);
		free(file);
	}
}

static void
on_timer(evutil_socket_t fd, short what, void *argument)
{
	struct written_fetcher *fetcher = argument;
	const struct fetch *fetch = &fetcher->fetch;
	int64_t now = clock_now();

	(void)fd, (void)what;
	for (struct watched_file *file = TAILQ_FIRST(&fetcher->files), *next; file != NULL;
	     file = next) {
		next = TAILQ_NEXT(file, entry);
		poll_file(fetcher, file, now);
	}
	/* A fetch that has only met cached blocks goes on once the other events have had a turn. */
	if (fetch->file != NULL && fetch->loads == 0 && !fetch->ended)
		evtimer_add(fetcher->timer, &(struct timeval){ 0 });
	else if (!TAILQ_EMPTY(&fetcher->files))
		evtimer_add(fetcher->timer, &poll_interval);
}

void
written_fetcher_note_write(struct written_fetcher *fetcher, struct request *write)
{
	const WRITE3args *args = &write->call.args.write;
	WRITE3resok *ok = &write->reply.results.write.WRITE3res_u.resok;
	const fattr3 *after = reply_optional_attributes(&ok->file_wcc.after);
	uint64_t key = label_file_key(fetcher->stage->export, &args->file);
	uint64_t size = MAX(args->offset + ok->count, after != NULL ? after->size : 0);
	struct watched_file *file;

	if (!recent_writes_note(fetcher->writes, key, ok->count, size, clock_now()))
		return;
	file = NEW(struct watched_file);
	file->key = key;
	file->writer = write->call.caller;
	handle_set(&file->handle, &args->file);
	if (TAILQ_EMPTY(&fetcher->files))
		evtimer_add(fetcher->timer, &poll_interval);
	TAILQ_INSERT_TAIL(&fetcher->files, file, entry);
}

struct written_fetcher *
written_fetcher_new(struct blocks_stage *stage, struct event_base *base)
{
	struct written_fetcher *fetcher = NEW(struct written_fetcher);

	fetcher->stage = stage;
	fetcher->writes = stage->shared->recent_writes;
	fetcher->timer = must(evtimer_new(base, on_timer, fetcher));
	TAILQ_INIT(&fetcher->files);
	return fetcher;
}

void
written_fetcher_free(struct written_fetcher *fetcher)
{
	for (struct watched_file *file = TAILQ_FIRST(&fetcher->files), *next; file != NULL;
	     file = next) {
		next = TAILQ_NEXT(file, entry);
		free(file);
	}
	event_free(fetcher->timer);
	free(fetcher);
}
