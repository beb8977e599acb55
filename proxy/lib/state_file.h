/*
 * Reads and writes the JSON files in state_dir. Each file is one object whose "format" member is
 * its version, and is always replaced atomically, with mode 0600. formats.md lists the files.
 *
 * The functions that open, load or write a file block on the disk, so call them only at start-up,
 * at shutdown or on a workqueue. A running daemon saves through a struct state_file, which belongs
 * to the main thread and does its writing on a workqueue.
 */
#ifndef PROXY_LIB_STATE_FILE_H
#define PROXY_LIB_STATE_FILE_H

#include <jansson.h>
#include <stdint.h>

#include "proxy/lib/workqueue.h"

/* What state_file_load() does about a file that is unreadable, damaged or of another format. */
enum state_file_policy {
	STATE_FILE_WARN,      /* log a warning; the next save overwrites the file */
	STATE_FILE_SET_ASIDE, /* also rename the file to NAME.damaged-UNIXTIME */
	STATE_FILE_REQUIRED,  /* log an error, and do so for a missing file too */
};

/* Describes how to load and save one kind of state file. */
struct state_file_type {
	int format;
	size_t json_flags; /* for json_loadf() */

	/* Returns NULL on success, or a static phrase that says what is wrong with `json`. */
	const char *(*parse)(void *context, json_t *json);

	/* Only state_file_open() needs this. It returns the file's text, which the caller frees. */
	char *(*encode)(const void *context);

	enum state_file_policy policy;
	const char *consequence; /* ends the log message: what is lost, or what to do */
};

enum state_file_result {
	STATE_FILE_LOADED,
	STATE_FILE_MISSING,
	STATE_FILE_UNUSABLE, /* the path and the cause have been logged */
};

/* Reads `dir`/`name`, checks its format number, and passes its JSON to type->parse(). */
enum state_file_result state_file_load(const char *dir, const char *name,
				       const struct state_file_type *type, void *context);

/* Returns NULL if `json` has this format number, or else what is wrong. `json` may be NULL. */
const char *state_file_check_format(const json_t *json, int format);

/*
 * Returns the text of a file with this format number and the members of the object `members`. Takes
 * over the reference to `members`. The caller frees the text.
 */
char *state_file_encode(int format, json_t *members, int indent);

/* Replaces the file with `text`. On failure it logs nothing and sets errno. */
bool state_file_write(const char *dir, const char *name, const char *text);

/* A file that is saved in the background. Saves requested during a write share the next one. */
struct state_file;

/*
 * Loads the file as state_file_load() does, and returns the state_file that saves it.
 * type->encode() is called on the main thread before each write. `state_dir` and `name` are not
 * copied, and must outlive the last write.
 */
struct state_file *state_file_open(const char *state_dir, const char *name,
				   const struct state_file_type *type, struct workqueue *workqueue,
				   void *context);

/* Queues any outstanding save on the workqueue. `encode` is not called afterwards. */
void state_file_close(struct state_file *file);

/* Requests a save, and returns its sequence number for state_file_save_done(). Logs a failure. */
uint64_t state_file_save(struct state_file *file);

/* Returns whether that save has been attempted. If so, *error is 0 or the latest write's errno. */
bool state_file_save_done(const struct state_file *file, uint64_t sequence, int *error);

#endif
