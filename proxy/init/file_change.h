/*
 * Changes a set of text files, all or none, and keeps a copy of each old version. Only the main
 * thread calls these functions.
 */
#ifndef PROXY_INIT_FILE_CHANGE_H
#define PROXY_INIT_FILE_CHANGE_H

#include <stdbool.h>
#include <stdio.h>

#include "proxy/lib/errmsg.h"

/* A copy has the file's name and this suffix, followed by ".2" and so on if that name is taken. */
#define FILE_CHANGE_SUFFIX ".before-nfsplus"

struct file_change {
	char *path;
	char *old_text; /* "" if the file does not exist */
	bool existed;

	/*
	 * The caller writes the file's whole new text to `text_stream`, and the lines that it adds
	 * to `added_stream` too.
	 */
	FILE *text_stream, *added_stream;
	char *text, *added; /* valid after file_change_finish() */
	size_t text_size, added_size;

	char *real_path; /* with symbolic links resolved */
	char *copy;      /* the path of the old version, once the file is written; or NULL */
	bool written;
};

/*
 * Reads the file, which need not exist. `change` must not move from now on. After a failure too,
 * the caller must use file_change_clear(), which also accepts a zeroed struct.
 */
bool file_change_open(struct file_change *change, const char *path, struct errmsg *errmsg);
void file_change_clear(struct file_change *change);

/* Writes the old text to text_stream, so that it ends in a newline unless it is empty. */
void file_change_keep_old_text(struct file_change *change);

/* Writes to both streams. */
void file_change_add(struct file_change *change, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

/* Brings `text` and `added` up to date, and returns whether there is anything to write. */
bool file_change_finish(struct file_change *change);

/*
 * Writes the files that have something to write, in order. It fails if a file has changed since it
 * was read. After a failure, the files that it had written are as they were before.
 */
bool file_change_write_all(struct file_change *changes, size_t count, struct errmsg *errmsg);

#endif
