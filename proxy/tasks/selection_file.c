#include "proxy/tasks/selection_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <xxhash.h>

#include "proxy/lib/escape.h"
#include "proxy/lib/fs.h"
#include "proxy/lib/log.h"
#include "proxy/lib/memory.h"

#define NAME_SIZE sizeof("selection-63")

struct selection_job {
	void (*work)(struct selection_job *job, int dir_fd, const char *name);
	char *state_dir;
	uint64_t slots, selection;
	struct path_list list;
	selection_file_callback *done; /* or NULL */
	void *context;
};

void
path_list_add(struct path_list *list, const char *path)
{
	size_t size = strlen(path) + 1;

	if (list->too_long || list->size + size > PATH_LIST_MAX) {
		path_list_clear(list);
		list->too_long = true;
		return;
	}
	if (list->size + size > list->capacity) {
		list->capacity = 2 * list->size + size;
		list->text = must(realloc(list->text, list->capacity));
	}
	memcpy(list->text + list->size, path, size);
	list->size += size;
}

void
path_list_clear(struct path_list *list)
{
	free(list->text);
	*list = (struct path_list){ 0 };
}

const char *
path_list_next(const struct path_list *list, size_t *offset)
{
	const char *path;

	if (*offset >= list->size)
		return NULL;
	path = list->text + *offset;
	*offset += strlen(path) + 1;
	return path;
}

uint64_t
selection_hash(const char *path)
{
	return XXH3_64bits(path, strlen(path));
}

static void
write_file(struct selection_job *job, int dir_fd, const char *name)
{
	if (!fs_replace_file(dir_fd, name, job->list.text, job->list.size))
		log_warning("cannot save %s/%s: %s; that pinned selection will not be loaded again",
			    ESCAPED(job->state_dir), name, ERROR_TEXT(errno));
}

static void
remove_file(struct selection_job *job, int dir_fd, const char *name)
{
	(void)job;
	unlinkat(dir_fd, name, 0);
}

static void
read_file(struct selection_job *job, int dir_fd, const char *name)
{
	int fd = openat(dir_fd, name, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
	FILE *file = fd >= 0 ? must(fdopen(fd, "r")) : NULL;
	char *path = NULL;
	size_t capacity = 0;
	uint64_t sum = 0;

	if (file == NULL)
		return;
	while (!job->list.too_long && getdelim(&path, &capacity, '\0', file) > 0) {
		path_list_add(&job->list, path);
		sum += selection_hash(path);
	}
	if (sum != job->selection)
		path_list_clear(&job->list);
	free(path);
	fclose(file);
}

static void
run_job(void *argument)
{
	struct selection_job *job = argument;
	int dir_fd = open(job->state_dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	char name[NAME_SIZE];

	for (uint64_t left = job->slots; left != 0; left &= left - 1) {
		snprintf(name, sizeof(name), "selection-%d", __builtin_ctzll(left) % 64);
		job->work(job, dir_fd, name);
	}
	if (dir_fd >= 0)
		close(dir_fd);
}

static void
end_job(void *argument)
{
	struct selection_job *job = argument;

	if (job->done != NULL)
		job->done(job->context, job->list);
	else
		path_list_clear(&job->list);
	free(job->state_dir);
	free(job);
}

static struct selection_job *
start_job(struct workqueue *queue, const char *state_dir, struct selection_job contents)
{
	struct selection_job *job = NEW(struct selection_job);

	*job = contents;
	job->state_dir = must(strdup(state_dir));
	workqueue_add(queue, run_job, end_job, job);
	return job;
}

void
selection_file_write(struct workqueue *queue, const char *state_dir, unsigned slot,
		     struct path_list *list)
{
	start_job(queue, state_dir,
		  (struct selection_job){
			  .work = write_file, .slots = UINT64_C(1) << slot, .list = *list });
	*list = (struct path_list){ 0 };
}

void
selection_file_remove(struct workqueue *queue, const char *state_dir, uint64_t slots)
{
	start_job(queue, state_dir, (struct selection_job){ .work = remove_file, .slots = slots });
}

struct selection_job *
selection_file_read(struct workqueue *queue, const char *state_dir, unsigned slot,
		    uint64_t selection, selection_file_callback *done, void *context)
{
	return start_job(queue, state_dir,
			 (struct selection_job){ .work = read_file,
						 .slots = UINT64_C(1) << slot,
						 .selection = selection,
						 .done = done,
						 .context = context });
}

void
selection_file_cancel(struct selection_job *job)
{
	job->done = NULL;
}
