/* Sends the engine a command whose words are text. Its client's thread. */
#ifndef PROXY_CLUSTER_WORDS_H
#define PROXY_CLUSTER_WORDS_H

#include <string.h>

#include "proxy/cluster/engine.h"

/* `words` ends with NULL. */
static inline struct engine_command
words_command(const char *key, const char *const *words)
{
	struct engine_command command = { .key = key };

	for (; *words != NULL; words++)
		command.words[command.count++] = (struct iovec){ (void *)*words, strlen(*words) };
	return command;
}

#define WORDS_COMMAND(key, ...) words_command(key, (const char *const[]){ __VA_ARGS__, NULL })

static inline bool
words_send(struct engine_client *client, struct engine_command command, engine_callback *done,
	   void *context)
{
	return engine_send(client, &command, done, context);
}

/* As engine_send(). */
#define SEND_WORDS(client, done, context, key, ...)                                                \
	words_send(client, WORDS_COMMAND(key, __VA_ARGS__), done, context)

#endif
