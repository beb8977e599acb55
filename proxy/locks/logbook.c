#include "proxy/locks/logbook.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/queue.h>
#include <unistd.h>

#include "proxy/base/jobs.h"
#include "proxy/base/log.h"
#include "proxy/base/memory.h"
#include "proxy/config/escape.h"
#include "proxy/state/file.h"

/* It is written anew at twice its first size, plus this. */
#define SLACK ((size_t)1 << 20)

struct listener {
	STAILQ_ENTRY(listener) entry;
	void (*done)(void *);
	void *argument;
};

struct batch {
	struct logbook *logbook;
	struct evbuffer *text;
	bool sync, anew;
	STAILQ_HEAD(, listener) listeners;
	int error;
};

struct logbook {
	const char *state_dir, *name;
	void (*print_all)(void *context, struct evbuffer *out);
	void *context;

	struct workqueue *jobs;
	int fd; /* that thread's */
	struct batch *next;
	bool writing, closing;
	size_t room; /* until it is written anew */
	int error;
};

struct logbook *
logbook_new(struct event_base *base, const char *state_dir, const char *name,
	    void (*print_all)(void *context, struct evbuffer *out), void *context)
{
	struct logbook *logbook = NEW(struct logbook);

	*logbook = (struct logbook){ .jobs = workqueue_new(base, "locks"),
				     .state_dir = state_dir,
				     .name = name,
				     .print_all = print_all,
				     .context = context,
				     .fd = -1 };
	return logbook;
}

static bool
write_anew(struct logbook *logbook, struct evbuffer *text)
{
	int folder = open(logbook->state_dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC), error;

	if (logbook->fd >= 0)
		close(logbook->fd);
	logbook->fd = -1;
	if (folder < 0)
		return false;
	if (fs_replace_file(folder, logbook->name, must(evbuffer_pullup(text, -1)),
			    evbuffer_get_length(text)))
		logbook->fd = openat(folder, logbook->name, O_WRONLY | O_APPEND | O_CLOEXEC);
	error = errno;
	close(folder);
	errno = error;
	return logbook->fd >= 0;
}

static bool
append(int fd, struct evbuffer *text, bool sync)
{
	while (evbuffer_get_length(text) > 0)
		if (evbuffer_write(text, fd) < 0)
			return false;
	return !sync || fdatasync(fd) == 0;
}

/* On the logbook's thread. */
static void
write_batch(void *argument)
{
	struct batch *batch = argument;
	struct logbook *logbook = batch->logbook;

	if (batch->anew ? !write_anew(logbook, batch->text)
			: !append(logbook->fd, batch->text, batch->sync))
		batch->error = errno;
}

static void
end_batch(struct batch *batch)
{
	struct listener *listener;

	while ((listener = STAILQ_FIRST(&batch->listeners)) != NULL) {
		STAILQ_REMOVE_HEAD(&batch->listeners, entry);
		listener->done(listener->argument);
		free(listener);
	}
	evbuffer_free(batch->text);
	free(batch);
}

static void begin_write(struct logbook *logbook);

static void
on_written(void *argument)
{
	struct batch *batch = argument;
	struct logbook *logbook = batch->logbook;

	logbook->error = batch->error;
	if (batch->error != 0) {
		log_ratelimited("cannot save %s/%s: %s; locks will not outlast a restart",
				ESCAPED(logbook->state_dir), logbook->name,
				ERROR_TEXT(batch->error));
		logbook->room = 0;
	}
	end_batch(batch);
	logbook->writing = false;
	begin_write(logbook);
}

static void
begin_write(struct logbook *logbook)
{
	struct batch *batch = logbook->next;
	size_t size;

	if (batch == NULL || logbook->writing || logbook->closing)
		return;
	size = evbuffer_get_length(batch->text);
	batch->anew = size >= logbook->room;
	if (batch->anew) {
		evbuffer_drain(batch->text, size);
		logbook->print_all(logbook->context, batch->text);
		logbook->room = evbuffer_get_length(batch->text) + SLACK;
	} else {
		logbook->room -= size;
	}
	logbook->next = NULL;
	logbook->writing = true;
	workqueue_add(logbook->jobs, write_batch, on_written, batch);
}

static struct batch *
next_batch(struct logbook *logbook)
{
	if (logbook->next == NULL) {
		logbook->next = NEW(struct batch);
		logbook->next->logbook = logbook;
		logbook->next->text = must(evbuffer_new());
		STAILQ_INIT(&logbook->next->listeners);
	}
	return logbook->next;
}

void
logbook_add(struct logbook *logbook, const char *line, bool sync, void (*done)(void *),
	    void *argument)
{
	struct batch *batch = next_batch(logbook);

	evbuffer_add_printf(batch->text, "%s\n", line);
	batch->sync |= sync;
	if (done != NULL) {
		struct listener *listener = NEW(struct listener);

		*listener = (struct listener){ .done = done, .argument = argument };
		STAILQ_INSERT_TAIL(&batch->listeners, listener, entry);
	}
	begin_write(logbook);
}

void
logbook_renew(struct logbook *logbook)
{
	logbook->room = 0;
	next_batch(logbook);
	begin_write(logbook);
}

int
logbook_error(const struct logbook *logbook)
{
	return logbook->error;
}

/* A batch that was not begun is as if the process had been killed: nobody has relied on it. */
bool
logbook_free(struct logbook *logbook)
{
	logbook->closing = true;
	if (!workqueue_free(logbook->jobs))
		return false;
	if (logbook->next != NULL)
		end_batch(logbook->next);
	if (logbook->fd >= 0)
		close(logbook->fd);
	free(logbook);
	return true;
}
