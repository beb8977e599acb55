#include "proxy/init/file_change.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "proxy/lib/escape.h"
#include "proxy/lib/fs.h"
#include "proxy/lib/memory.h"

#define NEW_FILE_MODE 0644

/* Returns the file's text, "" if it does not exist, or NULL with `errmsg` set. */
static char *
read_text(const char *path, bool *exists, struct errmsg *errmsg)
{
	const char *cause = NULL;
	char *text = NULL;
	size_t capacity = 0;
	struct stat status;
	ssize_t size;
	FILE *file;

	*exists = stat(path, &status) == 0;
	if (*exists && !S_ISREG(status.st_mode)) {
		errmsg_set(errmsg, "%s is not a regular file", ESCAPED(path));
		return NULL;
	}
	if ((file = fopen(path, "re")) == NULL) {
		if (errno == ENOENT && lstat(path, &status) != 0)
			return must(strdup(""));
		errmsg_set(errmsg, "cannot read %s: %m", ESCAPED(path));
		return NULL;
	}
	size = getdelim(&text, &capacity, '\0', file);
	if (ferror(file))
		cause = strerror(errno);
	else if (size > 0 && text[size - 1] == '\0')
		cause = "it is not text in UTF-8";
	fclose(file);
	if (cause == NULL && size > 0)
		return text;
	free(text);
	if (cause == NULL)
		return must(strdup(""));
	errmsg_set(errmsg, "cannot read %s: %s", ESCAPED(path), cause);
	return NULL;
}

bool
file_change_open(struct file_change *change, const char *path, struct errmsg *errmsg)
{
	*change = (struct file_change){ .path = must(strdup(path)) };
	change->text_stream = must(open_memstream(&change->text, &change->text_size));
	change->added_stream = must(open_memstream(&change->added, &change->added_size));
	change->old_text = read_text(path, &change->existed, errmsg);
	if ((change->real_path = realpath(path, NULL)) == NULL)
		change->real_path = must(strdup(path));
	return change->old_text != NULL;
}

void
file_change_clear(struct file_change *change)
{
	if (change->path == NULL)
		return;
	fclose(change->text_stream);
	fclose(change->added_stream);
	free(change->text);
	free(change->added);
	free(change->old_text);
	free(change->path);
	free(change->real_path);
	free(change->copy);
	*change = (struct file_change){ 0 };
}

void
file_change_keep_old_text(struct file_change *change)
{
	size_t size = strlen(change->old_text);

	fputs(change->old_text, change->text_stream);
	if (size > 0 && change->old_text[size - 1] != '\n')
		fputc('\n', change->text_stream);
}

void
file_change_add(struct file_change *change, const char *format, ...)
{
	FILE *streams[] = { change->text_stream, change->added_stream };

	for (size_t i = 0; i < 2; i++) {
		va_list arguments;

		va_start(arguments, format);
		vfprintf(streams[i], format, arguments);
		va_end(arguments);
	}
}

bool
file_change_finish(struct file_change *change)
{
	if (change->path == NULL)
		return false;
	if (fflush(change->text_stream) != 0 || fflush(change->added_stream) != 0)
		must(NULL);
	return change->added_size > 0 && strcmp(change->text, change->old_text) != 0;
}

/* A hard link is an exact copy, with owner, mode and times, and never replaces another file. */
static bool
keep_copy(struct file_change *change)
{
	char path[PATH_MAX + 32];

	snprintf(path, sizeof(path), "%s" FILE_CHANGE_SUFFIX, change->real_path);
	for (unsigned number = 2; link(change->real_path, path) != 0; number++) {
		if (errno != EEXIST)
			return false;
		snprintf(path, sizeof(path), "%s" FILE_CHANGE_SUFFIX ".%u", change->real_path,
			 number);
	}
	change->copy = must(strdup(path));
	return true;
}

/* Extended attributes hold the file's ACL and its SELinux label, among other things. */
static bool
copy_extended_attributes(const char *path, int fd)
{
	static char names[XATTR_LIST_MAX], value[XATTR_SIZE_MAX];
	ssize_t total = listxattr(path, names, sizeof(names)), size;

	for (const char *name = names; name < names + MAX(total, 0); name += strlen(name) + 1) {
		/* These two are checksums of the old file, and would be wrong for the new one. */
		if (strcmp(name, "security.ima") == 0 || strcmp(name, "security.evm") == 0)
			continue;
		if ((size = getxattr(path, name, value, sizeof(value))) < 0 ||
		    fsetxattr(fd, name, value, (size_t)size, 0) != 0)
			return false;
	}
	return true;
}

static bool
write_with_old_mode(FILE *file, void *context)
{
	const struct file_change *change = context;
	struct stat old = { .st_mode = NEW_FILE_MODE };

	if (change->existed && (stat(change->real_path, &old) != 0 ||
				fchown(fileno(file), old.st_uid, old.st_gid) != 0 ||
				!copy_extended_attributes(change->real_path, fileno(file))))
		return false;
	return fchmod(fileno(file), old.st_mode & ALLPERMS) == 0 && fputs(change->text, file) >= 0;
}

static bool
is_as_read(const struct file_change *change, struct errmsg *errmsg)
{
	bool exists, same;
	char *text = read_text(change->path, &exists, errmsg);

	if (text == NULL)
		return false;
	same = exists == change->existed && strcmp(text, change->old_text) == 0;
	if (!same)
		errmsg_set(errmsg, "%s has changed meanwhile; try again", ESCAPED(change->path));
	free(text);
	return same;
}

/* The lock on the directory keeps two runs of this program from losing each other's change. */
static bool
write_one(struct file_change *change, struct errmsg *errmsg)
{
	char *dir_text = must(strdup(change->real_path)), *dir = dirname(dir_text);
	const char *slash = strrchr(change->real_path, '/');
	int fd = fs_make_dir(dir, 0755) ? open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;

	if (fd < 0 || flock(fd, LOCK_EX) != 0) {
		errmsg_set(errmsg, "cannot write in %s: %m", ESCAPED(dir));
	} else if (is_as_read(change, errmsg)) {
		if (change->existed && !keep_copy(change))
			errmsg_set(errmsg, "cannot keep a copy of %s: %m", ESCAPED(change->path));
		else if (fs_replace_file_with(fd, slash != NULL ? slash + 1 : change->real_path,
					      write_with_old_mode, change))
			change->written = true;
		else
			errmsg_set(errmsg, "cannot write %s: %m", ESCAPED(change->path));
	}
	if (fd >= 0)
		close(fd);
	free(dir_text);
	return change->written;
}

/* If the file was not replaced, its copy is the same file, and rename() leaves both names. */
static void
undo(struct file_change *change)
{
	if (change->copy != NULL && rename(change->copy, change->real_path) == 0)
		unlink(change->copy);
	else if (change->written && !change->existed)
		unlink(change->real_path);
	change->written = false;
}

bool
file_change_write_all(struct file_change *changes, size_t count, struct errmsg *errmsg)
{
	for (size_t i = 0; i < count; i++) {
		if (!file_change_finish(&changes[i]) || write_one(&changes[i], errmsg))
			continue;
		for (size_t j = 0; j <= i; j++)
			undo(&changes[j]);
		return false;
	}
	return true;
}
