/* Builds a Redis command from its arguments. Any thread may use this header. */
#ifndef PROXY_REDIS_REDIS_COMMAND_H
#define PROXY_REDIS_REDIS_COMMAND_H

#include <stdint.h>
#include <string.h>
#include <sys/uio.h>

#define REDIS_MAX_ARGS 10

struct redis_command {
	const char *key; /* selects the primary, even if it is not among `args` */
	struct iovec args[REDIS_MAX_ARGS];
	size_t arg_count;

	/* This is added to the timeout, for a command that blocks or is costly to lose. */
	int64_t extra_timeout;
};

/* `args` ends with NULL. The command points to the strings and does not copy them. */
static inline struct redis_command
redis_command_from_strings(const char *key, const char *const *args)
{
	struct redis_command command = { .key = key };

	for (; *args != NULL; args++)
		command.args[command.arg_count++] = (struct iovec){ (void *)*args, strlen(*args) };
	return command;
}

/* Builds a command from strings, as in REDIS_COMMAND(key, "GET", key). */
#define REDIS_COMMAND(key, ...)                                                                    \
	redis_command_from_strings(key, (const char *const[]){ __VA_ARGS__, NULL })

#endif
