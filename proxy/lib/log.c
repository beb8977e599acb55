#include "proxy/lib/log.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "proxy/lib/clock.h"
#include "proxy/lib/plural.h"
#include "proxy/lib/thread.h"

/* Longer lines are truncated. */
#define LINE_SIZE 2048
#define BACKLOG_SIZE 131072

static struct {
	pthread_mutex_t lock;
	pthread_cond_t wake;
	pthread_t writer;
	_Atomic(enum log_level) level;
	bool running;
	char backlog[BACKLOG_SIZE];
	size_t size;
	unsigned long dropped;
} logger = { .lock = PTHREAD_MUTEX_INITIALIZER,
	     .wake = PTHREAD_COND_INITIALIZER,
	     .level = LOG_LEVEL_INFO };

/* The backlog is copied out, so that the lock is not held while fwrite() blocks. */
static void *
writer_main(void *unused)
{
	static char lines[BACKLOG_SIZE];

	pthread_mutex_lock(&logger.lock);
	while (logger.running || logger.size > 0) {
		size_t size = logger.size;
		unsigned long dropped = logger.dropped;

		if (size == 0) {
			pthread_cond_wait(&logger.wake, &logger.lock);
			continue;
		}
		memcpy(lines, logger.backlog, size);
		logger.size = 0;
		logger.dropped = 0;
		pthread_mutex_unlock(&logger.lock);
		fwrite(lines, 1, size, stderr);
		if (dropped > 0)
			fprintf(stderr, "nfsplusd: warning: the log is slow; %lu line%s dropped\n",
				dropped, plural(dropped));
		pthread_mutex_lock(&logger.lock);
	}
	pthread_mutex_unlock(&logger.lock);
	return unused;
}

void
log_start(enum log_level level)
{
	logger.level = level;
	logger.running = true;
	logger.writer = thread_start("log", writer_main, NULL);
}

void
log_set_level(enum log_level level)
{
	logger.level = level;
}

void
log_stop(void)
{
	pthread_mutex_lock(&logger.lock);
	logger.running = false;
	pthread_cond_signal(&logger.wake);
	pthread_mutex_unlock(&logger.lock);
	thread_join_timeout(logger.writer);
}

void
log_at(enum log_level level, const char *format, ...)
{
	static const char *const labels[] = { "error: ", "warning: ", "", "debug: " };
	char line[LINE_SIZE];
	va_list args;
	size_t size;

	if (level > logger.level)
		return;
	size = (size_t)snprintf(line, sizeof(line), "nfsplusd: %s", labels[level]);
	va_start(args, format);
	vsnprintf(line + size, sizeof(line) - size, format, args);
	va_end(args);
	size = strlen(line);
	line[size++] = '\n';

	pthread_mutex_lock(&logger.lock);
	if (!logger.running) {
		fwrite(line, 1, size, stderr);
	} else if (logger.size + size > BACKLOG_SIZE) {
		logger.dropped++;
	} else {
		memcpy(logger.backlog + logger.size, line, size);
		logger.size += size;
		pthread_cond_signal(&logger.wake);
	}
	pthread_mutex_unlock(&logger.lock);
}

bool
log_ratelimit_allows(_Atomic int64_t *last)
{
	int64_t now = clock_now(), previous = *last;

	return (previous == 0 || now - previous >= 10 * SECOND) &&
	       atomic_compare_exchange_strong(last, &previous, now);
}
