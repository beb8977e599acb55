#include "proxy/lib/state_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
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
	unsigned writes; /* how many writes are on the workqueue */
	int error;
};

struct state_file_job {
	struct state_file *file;
	uint64_t sequence;
	char *text;
	int error;
};

const char *
state_file_check_format(const json_t *json, int format)
{
	const json_t *number = json_object_get(json, "format");

	if (json == NULL)
		return "it is not JSON";
	if (!json_is_integer(number))
		return "it has no format number";
	if (json_integer_value(number) > format)
		return "its format is that of a later release";
	return json_integer_value(number) == format ? NULL : "its format is unknown";
}

/* Closes `fd`. Returns NULL, or what is wrong with the file. */
static const char *
parse_file(int fd, const struct state_file_type *type, void *context)
{
	/* json_loadfd() would make one read() call for each byte. */
	FILE *stream = must(fdopen(fd, "r"));
	json_t *json = json_loadf(stream, type->json_flags, NULL);
	const char *problem = state_file_check_format(json, type->format);

	fclose(stream);
	if (problem == NULL)
		problem = type->parse(context, json);
	json_decref(json);
	return problem;
}

static void
set_aside(const char *path, const char *problem, const char *consequence)
{
	char *new_path;

	if (asprintf(&new_path, "%s.damaged-%lld", path, (long long)time(NULL)) < 0)
		must(NULL);
	if (rename(path, new_path) == 0)
		log_warning("cannot use %s: %s; it is now %s, and %s", ESCAPED(path), problem,
			    ESCAPED(new_path), consequence);
	else
		log_warning("cannot use %s: %s; cannot rename it either: %s; %s", ESCAPED(path),
			    problem, ERROR_TEXT(errno), consequence);
	free(new_path);
}

enum state_file_result
state_file_load(const char *dir, const char *name, const struct state_file_type *type,
		void *context)
{
	enum state_file_result result = STATE_FILE_UNUSABLE;
	const char *problem;
	int fd, error;
	char *path;

	if (asprintf(&path, "%s/%s", dir, name) < 0)
		must(NULL);
	/* O_NONBLOCK keeps a FIFO with this name from hanging the start. */
	fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	error = errno;
	problem = fd >= 0 ? parse_file(fd, type, context) : ERROR_TEXT(error);
	if (problem == NULL)
		result = STATE_FILE_LOADED;
	else if (fd < 0 && error == ENOENT && type->policy != STATE_FILE_REQUIRED)
		result = STATE_FILE_MISSING;
	else if (type->policy == STATE_FILE_SET_ASIDE)
		set_aside(path, problem, type->consequence);
	else
		log_at(type->policy == STATE_FILE_REQUIRED ? LOG_LEVEL_ERROR : LOG_LEVEL_WARNING,
		       "cannot use %s: %s; %s", ESCAPED(path), problem, type->consequence);
	free(path);
	return result;
}

char *
state_file_encode(int format, json_t *members, int indent)
{
	json_t *json = must(json_pack("{s:i}", "format", format));
	char *text;

	if (json_object_update(json, members) != 0)
		must(NULL);
	text = must(json_dumps(json, JSON_INDENT(indent)));
	json_decref(json);
	json_decref(members);
	return text;
}

bool
state_file_write(const char *dir, const char *name, const char *text)
{
	int dir_fd = open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC), error;
	bool written;

	if (dir_fd < 0)
		return false;
	written = fs_replace_file(dir_fd, name, text, strlen(text));
	error = errno;
	close(dir_fd);
	errno = error;
	return written;
}

struct state_file *
state_file_open(const char *state_dir, const char *name, const struct state_file_type *type,
		struct workqueue *workqueue, void *context)
{
	struct state_file *file = NEW(struct state_file);

	state_file_load(state_dir, name, type, context);
	*file = (struct state_file){ .state_dir = state_dir,
				     .name = name,
				     .workqueue = workqueue,
				     .encode = type->encode,
				     .context = context };
	return file;
}

static void start_write(struct state_file *file);

/* This runs on the workqueue's thread. */
static void
write_file(void *argument)
{
	struct state_file_job *job = argument;

	if (!state_file_write(job->file->state_dir, job->file->name, job->text))
		job->error = errno;
}

static void
on_written(void *argument)
{
	struct state_file_job *job = argument;
	struct state_file *file = job->file;

	if (job->error != 0)
		log_ratelimited(
			"cannot save %s/%s: %s; the change will be lost at the next restart",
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
