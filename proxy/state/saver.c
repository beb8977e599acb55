#include "proxy/state/saver.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "proxy/base/log.h"
#include "proxy/base/memory.h"
#include "proxy/config/escape.h"
#include "proxy/state/file.h"

struct saver {
	const char *state_dir, *name;
	struct workqueue *disk;
	char *(*print)(const void *context);
	const void *context; /* NULL once closed */
	uint64_t asked, begun, settled;
	unsigned writes; /* under way */
	int error;
};

struct write {
	struct saver *saver;
	uint64_t save;
	char *text;
	int error;
};

static void begin_write(struct saver *saver);

struct saver *
saver_new(const char *state_dir, const char *name, struct workqueue *disk,
	  char *(*print)(const void *context), const void *context)
{
	struct saver *saver = NEW(struct saver);

	*saver = (struct saver){ .state_dir = state_dir,
				 .name = name,
				 .disk = disk,
				 .print = print,
				 .context = context };
	return saver;
}

/* On the disk's thread. */
static void
write_file(void *argument)
{
	struct write *write = argument;
	int folder = open(write->saver->state_dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (folder < 0 ||
	    !replace_file(folder, write->saver->name, write->text, strlen(write->text)))
		write->error = errno;
	if (folder >= 0)
		close(folder);
}

static void
on_written(void *argument)
{
	struct write *write = argument;
	struct saver *saver = write->saver;

	if (write->error != 0)
		log_ratelimited("cannot save %s/%s: %s; the change will not outlast a restart",
				ESCAPED(saver->state_dir), saver->name, ERROR_TEXT(write->error));
	saver->error = write->error;
	saver->settled = write->save;
	saver->writes--;
	free(write->text);
	free(write);
	if (saver->begun < saver->asked)
		begin_write(saver);
	else if (saver->context == NULL && saver->writes == 0)
		free(saver);
}

static void
begin_write(struct saver *saver)
{
	struct write *write = NEW(struct write);

	*write = (struct write){ saver, saver->asked, saver->print(saver->context), 0 };
	saver->begun = saver->asked;
	saver->writes++;
	workqueue_add(saver->disk, write_file, on_written, write);
}

uint64_t
saver_save(struct saver *saver)
{
	saver->asked++;
	if (saver->writes == 0)
		begin_write(saver);
	return saver->asked;
}

bool
saver_settled(const struct saver *saver, uint64_t save, int *error)
{
	*error = saver->error;
	return saver->settled >= save;
}

void
saver_close(struct saver *saver)
{
	if (saver->begun < saver->asked)
		begin_write(saver);
	saver->context = NULL;
	if (saver->writes == 0)
		free(saver);
}
