#include "proxy/lib/state_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "proxy/lib/escape.h"
#include "proxy/lib/fs.h"
#include "proxy/lib/log.h"
#include "proxy/lib/memory.h"

struct state_file {
	const char *state_dir, *name;
	struct workqueue *workqueue;
	char *(*encode)(const void *context);
	const void *context; /* NULL once closed */
	uint64_t requested, started, completed;
	unsigned writes; /* under way */
	int error;
};

struct state_file_job {
	struct state_file *file;
	uint64_t sequence;
	char *text;
	int error;
};

static void start_write(struct state_file *file);

struct state_file *
state_file_new(const char *state_dir, const char *name, struct workqueue *workqueue,
	       char *(*encode)(const void *context), const void *context)
{
	struct state_file *file = NEW(struct state_file);

	*file = (struct state_file){ .state_dir = state_dir,
				     .name = name,
				     .workqueue = workqueue,
				     .encode = encode,
				     .context = context };
	return file;
}

/* On the disk's thread. */
static void
write_file(void *argument)
{
	struct state_file_job *job = argument;
	int dir_fd = open(job->file->state_dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (dir_fd < 0 || !fs_replace_file(dir_fd, job->file->name, job->text, strlen(job->text)))
		job->error = errno;
	if (dir_fd >= 0)
		close(dir_fd);
}

static void
on_written(void *argument)
{
	struct state_file_job *job = argument;
	struct state_file *file = job->file;

	if (job->error != 0)
		log_ratelimited("cannot save %s/%s: %s; the change will not outlast a restart",
				ESCAPED(file->state_dir), file->name, ERROR_TEXT(job->error));
	file->error = job->error;
	file->completed = job->sequence;
	file->writes--;
	free(job->text);
	free(job);
	if (file->started < file->requested)
		start_write(file);
	else if (file->context == NULL && file->writes == 0)
		free(file);
}

static void
start_write(struct state_file *file)
{
	struct state_file_job *job = NEW(struct state_file_job);

	*job = (struct state_file_job){ file, file->requested, file->encode(file->context), 0 };
	file->started = file->requested;
	file->writes++;
	workqueue_add(file->workqueue, write_file, on_written, job);
}

uint64_t
state_file_save(struct state_file *file)
{
	file->requested++;
	if (file->writes == 0)
		start_write(file);
	return file->requested;
}

bool
state_file_save_done(const struct state_file *file, uint64_t sequence, int *error)
{
	*error = file->error;
	return file->completed >= sequence;
}

void
state_file_close(struct state_file *file)
{
	if (file->started < file->requested)
		start_write(file);
	file->context = NULL;
	if (file->writes == 0)
		free(file);
}
