/*
 * An append-only text file in state_dir that is compacted when it has grown enough. A thread of its
 * own does the writing, and lines that are added during one write share the next. Main thread only.
 */
#ifndef PROXY_LOCKS_APPEND_LOG_H
#define PROXY_LOCKS_APPEND_LOG_H

#include <event2/buffer.h>
#include <event2/event.h>
#include <stdbool.h>

struct append_log;

/*
 * `print_all` writes the lines that replace the whole file at a compaction. `state_dir` and `name`
 * must outlive the log.
 */
struct append_log *append_log_new(struct event_base *base, const char *state_dir, const char *name,
				  void (*print_all)(void *context, struct evbuffer *out),
				  void *context);

/* Waits for the write in progress. Returns false, and frees nothing, if the disk is stuck. */
bool append_log_free(struct append_log *log);

/*
 * Appends `line`. `done`, unless NULL, is called once the line would survive a crash of the daemon
 * or, with `sync`, of the host. It is also called after a failed write, which is logged.
 */
void append_log_add(struct append_log *log, const char *line, bool sync, void (*done)(void *),
		    void *argument);

/* Compacts the file now. */
void append_log_rewrite(struct append_log *log);

/* Returns the errno of the last write, or 0. */
int append_log_error(const struct append_log *log);

#endif
