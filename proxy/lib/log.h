/*
 * Writes the log to standard error. Between log_start() and log_stop() a separate thread does the
 * writing, so that no event loop blocks on a slow reader. Lines that do not fit in its backlog are
 * dropped and counted. At other times, lines are written directly. Any thread may log.
 */
#ifndef PROXY_LIB_LOG_H
#define PROXY_LIB_LOG_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

enum log_level {
	LOG_LEVEL_ERROR,
	LOG_LEVEL_WARNING,
	LOG_LEVEL_INFO,
	LOG_LEVEL_DEBUG,
};

void log_start(enum log_level level);
void log_set_level(enum log_level level);

/* Waits up to a second for the backlog to be written. */
void log_stop(void);

void log_at(enum log_level level, const char *format, ...) __attribute__((format(printf, 2, 3)));

#define log_error(...) log_at(LOG_LEVEL_ERROR, __VA_ARGS__)
#define log_warning(...) log_at(LOG_LEVEL_WARNING, __VA_ARGS__)
#define log_info(...) log_at(LOG_LEVEL_INFO, __VA_ARGS__)

/* Returns true, and updates `*last`, if the caller may log again. */
bool log_ratelimit_allows(_Atomic int64_t *last);

/* Warns at most once in ten seconds from each call site, for events that a peer can cause. */
#define log_ratelimited(...)                                                                       \
	do {                                                                                       \
		static _Atomic int64_t last;                                                       \
		if (log_ratelimit_allows(&last))                                                   \
			log_warning(__VA_ARGS__);                                                  \
	} while (0)

/* This is a thread-safe strerror(). The text is valid until the end of the enclosing block. */
#define ERROR_TEXT(error) strerror_r((error), (char[64]){ 0 }, 64)

#endif
