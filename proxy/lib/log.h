/*
 * The log, on standard error. Between log_start() and log_stop() a thread of its own does the
 * writing, and lines that it cannot keep up with are counted and dropped. Any thread.
 */
#ifndef PROXY_LIB_LOG_H
#define PROXY_LIB_LOG_H

#include <stdatomic.h>
#include <stdbool.h>

#include "proxy/config/config.h"

void log_start(enum log_level level);
void log_set_level(enum log_level level);

/* Waits a moment at most for what is still unwritten. */
void log_stop(void);

void log_at(enum log_level level, const char *format, ...) __attribute__((format(printf, 2, 3)));

#define log_error(...) log_at(LOG_LEVEL_ERROR, __VA_ARGS__)
#define log_warning(...) log_at(LOG_LEVEL_WARNING, __VA_ARGS__)
#define log_info(...) log_at(LOG_LEVEL_INFO, __VA_ARGS__)
#define log_debug(...) log_at(LOG_LEVEL_DEBUG, __VA_ARGS__)

bool log_ratelimit_allows(_Atomic int64_t *last);

/* For what a peer can cause at will: one line in ten seconds from each place. */
#define log_ratelimited(...)                                                                       \
	do {                                                                                       \
		static _Atomic int64_t last;                                                       \
		if (log_ratelimit_allows(&last))                                                   \
			log_warning(__VA_ARGS__);                                                  \
	} while (0)

/* strerror() for any thread. The text lasts until the end of the enclosing block. */
#define ERROR_TEXT(error) strerror_r((error), (char[64]){ 0 }, 64)

#endif
