#include "proxy/locks/append_log.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/queue.h>
#include <unistd.h>

#include "proxy/lib/escape.h"
#include "proxy/lib/fs.h"
#include "proxy/lib/log.h"
#include "proxy/lib/memory.h"
#include "proxy/lib/workqueue.h"

/* The file is compacted when it reaches twice its size after the last compaction, plus this. */
#define REWRITE_SLACK ((size_t)1 << 20)

struct append_waiter {
	STAILQ_ENTRY(append_waiter) entry;
	void (*done)(void *);
	void *argument;
};

/* The lines that go into one write, and the callbacks that wait for it. */
struct append_batch {
	struct append_log *log;
	struct evbuffer *text;
	bool sync, rewrite;
	STAILQ_HEAD(, append_waiter) waiters;
	int error;
};

struct append_log {
	const char *state_dir, *name;
	void (*print_all)(void *context, struct evbuffer *out);
	void *context;

	struct workqueue *workqueue;
	int fd; /* used by the workqueue's thread */
	struct append_batch *pending;
	bool writing, closing;
	size_t bytes_until_rewrite;
	int error;
};

struct append_log *
append_log_new(struct event_base *base, const char *state_dir, const char *name,
	       void (*print_all)(void *context, struct evbuffer *out), void *context)
{
	struct append_log *log = NEW(struct append_log);

	*log = (struct append_log){ .workqueue = workqueue_new(base, "locks"),
				    .state_dir = state_dir,
				    .name = name,
				    .print_all = print_all,
				    .context = context,
				    .fd = -1 };
	return log;
}

static bool
rewrite_file(struct append_log *log, struct evbuffer *text)
{
	int dir_fd = open(log->state_dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC), error;

	if (log->fd >= 0)
		close(log->fd);
	log->fd = -1;
	if (dir_fd < 0)
		return false;
	if (fs_replace_file(dir_fd, log->name, must(evbuffer_pullup(text, -1)),
			    evbuffer_get_length(text)))
		log->fd = openat(dir_fd, log->name, O_WRONLY | O_APPEND | O_CLOEXEC);
	error = errno;
	close(dir_fd);
	errno = error;
	return log->fd >= 0;
}

static bool
append_to_file(int fd, struct evbuffer *text, bool sync)
{
	while (evbuffer_get_length(text) > 0)
		if (evbuffer_write(text, fd) < 0)
			return false;
	return !sync || fdatasync(fd) == 0;
}

/* Runs on the workqueue's thread. */
static void
write_batch(void *argument)
{
	struct append_batch *batch = argument;
	struct append_log *log = batch->log;

	if (batch->rewrite ? !rewrite_file(log, batch->text)
			   : !append_to_file(log->fd, batch->text, batch->sync))
		batch->error = errno;
}

static void
complete_batch(struct append_batch *batch)
{
	struct append_waiter *waiter;

	while ((waiter = STAILQ_FIRST(&batch->waiters)) != NULL) {
		STAILQ_REMOVE_HEAD(&batch->waiters, entry);
		waiter->done(waiter->argument);
		free(waiter);
	}
	evbuffer_free(batch->text);
	free(batch);
}

static void start_write(struct append_log *log);

static void
on_written(void *argument)
{
	struct append_batch *batch = argument;
	struct append_log *log = batch->log;

	log->error = batch->error;
	if (batch->error != 0) {
		log_ratelimited("cannot save %s/%s: %s; locks will not outlast a restart",
				ESCAPED(log->state_dir), log->name, ERROR_TEXT(batch->error));
		log->bytes_until_rewrite = 0;
	}
	complete_batch(batch);
	log->writing = false;
	start_write(log);
}

static void
start_write(struct append_log *log)
{
	struct append_batch *batch = log->pending;
	size_t size;

	if (batch == NULL || log->writing || log->closing)
		return;
	size = evbuffer_get_length(batch->text);
	batch->rewrite = size >= log->bytes_until_rewrite;
	if (batch->rewrite) {
		evbuffer_drain(batch->text, size);
		log->print_all(log->context, batch->text);
		log->bytes_until_rewrite = evbuffer_get_length(batch->text) + REWRITE_SLACK;
	} else {
		log->bytes_until_rewrite -= size;
	}
	log->pending = NULL;
	log->writing = true;
	workqueue_add(log->workqueue, write_batch, on_written, batch);
}

static struct append_batch *
pending_batch(struct append_log *log)
{
	if (log->pending == NULL) {
		log->pending = NEW(struct append_batch);
		log->pending->log = log;
		log->pending->text = must(evbuffer_new());
		STAILQ_INIT(&log->pending->waiters);
	}
	return log->pending;
}

void
append_log_add(struct append_log *log, const char *line, bool sync, void (*done)(void *),
	       void *argument)
{
	struct append_batch *batch = pending_batch(log);

	evbuffer_add_printf(batch->text, "%s\n", line);
	batch->sync |= sync;
	if (done != NULL) {
		struct append_waiter *waiter = NEW(struct append_waiter);

		*waiter = (struct append_waiter){ .done = done, .argument = argument };
		STAILQ_INSERT_TAIL(&batch->waiters, waiter, entry);
	}
	start_write(log);
}

void
append_log_rewrite(struct append_log *log)
{
	log->bytes_until_rewrite = 0;
	pending_batch(log);
	start_write(log);
}

int
append_log_error(const struct append_log *log)
{
	return log->error;
}

/* A pending batch is discarded, as it would be by a kill. Nobody has been told that it is saved. */
bool
append_log_free(struct append_log *log)
{
	log->closing = true;
	if (!workqueue_free(log->workqueue))
		return false;
	if (log->pending != NULL)
		complete_batch(log->pending);
	if (log->fd >= 0)
		close(log->fd);
	free(log);
	return true;
}
