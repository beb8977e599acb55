#include "tests/fuzz/fake_files.h"

#include <assert.h>
#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proxy/lib/memory.h"

#define MARK "=== "
#define MAX_INPUT_FILES 12
#define MAX_FILES 32

FILE *__real_fopen(const char *path, const char *mode);
int __real_stat(const char *path, struct stat *status);
DIR *__real_opendir(const char *path);

FILE *__wrap_fopen(const char *path, const char *mode);
int __wrap_stat(const char *path, struct stat *status);
int __wrap_lstat(const char *path, struct stat *status);
int __wrap_access(const char *path, int mode);
DIR *__wrap_opendir(const char *path);
ssize_t __wrap_readlink(const char *path, char *target, size_t size);
char *__wrap_realpath(const char *path, char *resolved);
int __wrap_glob(const char *pattern, int flags, void *on_error, glob_t *found);
void __wrap_globfree(glob_t *found);

static struct fake_file {
	char *path, *text;
	size_t size;
} files[MAX_FILES];

static size_t file_count;
static unsigned open_count;
static bool active;

/* Sets errno if there is no such file. */
static struct fake_file *
find_file(const char *path)
{
	for (size_t i = 0; i < file_count; i++)
		if (strcmp(files[i].path, path) == 0)
			return &files[i];
	errno = ENOENT;
	return NULL;
}

static void
put_file(const char *path, const char *text, size_t size)
{
	struct fake_file *file = find_file(path);

	if (file == NULL) {
		assert(file_count < MAX_FILES);
		file = &files[file_count++];
		*file = (struct fake_file){ .path = must(strdup(path)) };
	}
	free(file->text);
	file->text = memcpy(must(calloc(1, size + 1)), text, size);
	file->size = size;
}

void
fake_files_begin(const uint8_t *data, size_t size)
{
	const char *end = (const char *)data + size, *text;
	const char *start = memmem(data, size, MARK, strlen(MARK));

	while (start != NULL && file_count < MAX_INPUT_FILES &&
	       (text = memchr(start, '\n', (size_t)(end - start))) != NULL) {
		size_t length = (size_t)(text - start) - strlen(MARK);
		char *path = must(malloc(length + 1));

		*(char *)mempcpy(path, start + strlen(MARK), length) = '\0';
		text++;
		start = memmem(text, (size_t)(end - text), MARK, strlen(MARK));
		put_file(path, text, (size_t)((start != NULL ? start : end) - text));
		free(path);
	}
	open_count = 0;
	active = true;
}

void
fake_files_end(void)
{
	for (; file_count > 0; file_count--) {
		free(files[file_count - 1].path);
		free(files[file_count - 1].text);
	}
	active = false;
}

const char *
fake_files_text(const char *path)
{
	const struct fake_file *file = find_file(path);

	return file != NULL ? file->text : NULL;
}

void
fake_files_write(const char *path, const char *text)
{
	put_file(path, text, strlen(text));
}

bool
fake_files_exhausted(void)
{
	return open_count > FAKE_FILES_MAX_OPENS;
}

/* libFuzzer saves a failing input with the mode "wb", while that input is still running. */
FILE *
__wrap_fopen(const char *path, const char *mode)
{
	struct fake_file *file;

	if (!active || strcmp(mode, "wb") == 0)
		return __real_fopen(path, mode);
	if ((file = find_file(path)) == NULL)
		return NULL;
	if (++open_count > FAKE_FILES_MAX_OPENS) {
		errno = EMFILE;
		return NULL;
	}
	return fmemopen(file->text, file->size, "r");
}

int
__wrap_lstat(const char *path, struct stat *status)
{
	*status = (struct stat){ .st_mode = S_IFREG | 0644 };
	return find_file(path) != NULL ? 0 : -1;
}

int
__wrap_stat(const char *path, struct stat *status)
{
	return active ? __wrap_lstat(path, status) : __real_stat(path, status);
}

int
__wrap_access(const char *path, int mode)
{
	errno = EACCES;
	return find_file(path) != NULL && (mode & X_OK) == 0 ? 0 : -1;
}

DIR *
__wrap_opendir(const char *path)
{
	errno = find_file(path) != NULL ? ENOTDIR : ENOENT;
	return active ? NULL : __real_opendir(path);
}

ssize_t
__wrap_readlink(const char *path, char *target, size_t size)
{
	(void)target, (void)size;
	errno = find_file(path) != NULL ? EINVAL : ENOENT;
	return -1;
}

char *
__wrap_realpath(const char *path, char *resolved)
{
	assert(resolved == NULL);
	return find_file(path) != NULL ? strdup(path) : NULL;
}

int
__wrap_glob(const char *pattern, int flags, void *on_error, glob_t *found)
{
	(void)flags, (void)on_error;
	*found = (glob_t){ .gl_pathv = must(calloc(MAX_FILES, sizeof(char *))) };
	for (size_t i = 0; i < file_count; i++)
		if (files[i].path[0] == '/' && fnmatch(pattern, files[i].path, FNM_PATHNAME) == 0)
			found->gl_pathv[found->gl_pathc++] = files[i].path;
	if (found->gl_pathc > 0)
		return 0;
	free(found->gl_pathv);
	return GLOB_NOMATCH;
}

void
__wrap_globfree(glob_t *found)
{
	free(found->gl_pathv);
}

/* With _FILE_OFFSET_BITS=64, which hiredis's flags define, the C library has these other names. */
#define ALIAS_64(name)                                                                             \
	__typeof__(__wrap_##name) __wrap_##name##64 __attribute__((alias("__wrap_" #name)))

ALIAS_64(fopen);
ALIAS_64(stat);
ALIAS_64(lstat);
ALIAS_64(glob);
ALIAS_64(globfree);
