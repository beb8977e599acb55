/*
 * A file in state_dir that grows by lines, and is written anew when it has grown enough. Lines that
 * come while one write is under way share the next. Main thread.
 */
#ifndef PROXY_LOCKS_APPEND_LOG_H
#define PROXY_LOCKS_APPEND_LOG_H

#include <event2/buffer.h>
#include <event2/event.h>
#include <stdbool.h>

struct append_log;

/* `encode_table` gives lines that stand for all so far. The strings must last. */
struct append_log *append_log_new(struct event_base *base, const char *state_dir, const char *name,
				  void (*print_all)(void *context, struct evbuffer *out),
				  void *context);

/* Finishes its writes. Returns false, and frees nothing, if the disk is stuck. */
bool append_log_free(struct append_log *log);

/*
 * Calls `done`, unless NULL, once the line would outlast the process or, with `sync`, the host. It
 * is also called after a failure, which is logged.
 */
void append_log_add(struct append_log *log, const char *line, bool sync, void (*done)(void *),
		    void *argument);

/* Has it written anew. */
void append_log_rewrite(struct append_log *log);

/* The errno of the last write, or 0. */
int append_log_error(const struct append_log *log);

#endif
