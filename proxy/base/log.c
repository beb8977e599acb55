#include "proxy/base/log.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "proxy/base/clock.h"
#include "proxy/base/plural.h"
#include "proxy/base/thread.h"

#define LINE_SIZE 2048
#define BACKLOG_SIZE 131072

static struct {
	pthread_mutex_t lock;
	pthread_cond_t wake;
	pthread_t writer;
	_Atomic(enum config_log_level) level;
	bool running;
	char backlog[BACKLOG_SIZE];
	size_t size;
	unsigned long dropped;
} state = { .lock = PTHREAD_MUTEX_INITIALIZER,
	    .wake = PTHREAD_COND_INITIALIZER,
	    .level = LOG_LEVEL_INFO };

static void *
write_lines(void *unused)
{
	static char lines[BACKLOG_SIZE];

	pthread_mutex_lock(&state.lock);
	while (state.running || state.size > 0) {
		size_t size = state.size;
		unsigned long dropped = state.dropped;

		if (size == 0) {
			pthread_cond_wait(&state.wake, &state.lock);
			continue;
		}
		memcpy(lines, state.backlog, size);
		state.size = 0;
		state.dropped = 0;
		pthread_mutex_unlock(&state.lock);
		fwrite(lines, 1, size, stderr);
		if (dropped > 0)
			fprintf(stderr, "nfsplusd: warning: the log is slow; %lu line%s dropped\n",
				dropped, plural(dropped));
		pthread_mutex_lock(&state.lock);
	}
	pthread_mutex_unlock(&state.lock);
	return unused;
}

void
log_start(enum config_log_level level)
{
	state.level = level;
	state.running = true;
	state.writer = thread_start("log", write_lines, NULL);
}

void
log_set_level(enum config_log_level level)
{
	state.level = level;
}

void
log_stop(void)
{
	pthread_mutex_lock(&state.lock);
	state.running = false;
	pthread_cond_signal(&state.wake);
	pthread_mutex_unlock(&state.lock);
	thread_join_briefly(state.writer);
}

static void
add_line(const char *line, size_t size)
{
	pthread_mutex_lock(&state.lock);
	if (!state.running) {
		fwrite(line, 1, size, stderr);
	} else if (state.size + size > BACKLOG_SIZE) {
		state.dropped++;
	} else {
		memcpy(state.backlog + state.size, line, size);
		state.size += size;
		pthread_cond_signal(&state.wake);
	}
	pthread_mutex_unlock(&state.lock);
}

void
log_at(enum config_log_level level, const char *format, ...)
{
	static const char *const labels[] = { "error: ", "warning: ", "", "debug: " };
	char line[LINE_SIZE];
	va_list args;
	size_t size;

	if (level > state.level)
		return;
	size = (size_t)snprintf(line, sizeof(line), "nfsplusd: %s", labels[level]);
	va_start(args, format);
	vsnprintf(line + size, sizeof(line) - size, format, args);
	va_end(args);
	size = strlen(line);
	line[size++] = '\n';
	add_line(line, size);
}

bool
log_due(_Atomic int64_t *last)
{
	int64_t now = clock_now(), then = *last;

	return (then == 0 || now - then >= 10 * SECOND) &&
	       atomic_compare_exchange_strong(last, &then, now);
}
