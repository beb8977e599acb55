/* Builds a Redis command from its arguments. Any thread may use this header. */
#ifndef PROXY_REDIS_REDIS_COMMAND_H
#define PROXY_REDIS_REDIS_COMMAND_H

#include <string.h>

#include "proxy/redis/redis_client.h"

/* `args` ends with NULL. The command points to the strings and does not copy them. */
static inline struct redis_command
redis_command_from_strings(const char *key, const char *const *args)
{
	struct redis_command command = { .key = key };

	for (; *args != NULL; args++)
		command.args[command.arg_count++] = (struct iovec){ (void *)*args, strlen(*args) };
	return command;
}

#define REDIS_COMMAND(key, ...)                                                                    \
	redis_command_from_strings(key, (const char *const[]){ __VA_ARGS__, NULL })

static inline bool
redis_send_by_value(struct redis_client *client, struct redis_command command, redis_callback *done,
		    void *context)
{
	return redis_send(client, &command, done, context);
}

/* Calls redis_send() for a command whose arguments are all strings. */
#define REDIS_SEND(client, done, context, key, ...)                                                \
	redis_send_by_value(client, REDIS_COMMAND(key, __VA_ARGS__), done, context)

#endif
