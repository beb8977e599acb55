/*
 * A command's dealings with the daemon, and its paths, which go in batches. Whatever goes wrong is
 * told to the tally, and ends the program if the command cannot go on. The main thread.
 */
#ifndef PROXY_CLI_TASK_CLIENT_H
#define PROXY_CLI_TASK_CLIENT_H

#include <jansson.h>

#include "proxy/cli/cmdline.h"
#include "proxy/cli/path_mapper.h"

struct task_client {
	const struct cmdline *cmdline;
	const char *command;
	struct config *config;
	struct path_mapper *mapper;
	json_t *user; /* or NULL */
};

struct path_batch {
	json_t *paths;
	json_t *typed; /* see summary_add_result() */
	bool last;
};

/* Begins the tally too. */
struct task_client task_client_begin(const struct cmdline *cmdline, const char *command);
_Noreturn void task_client_end(struct task_client *client);

/* Takes over a request. Returns its result. `last` is as for summary_show_progress(). */
json_t *task_client_call(const struct task_client *client, json_t *request, bool last);

/* One of a request's "paths". */
json_t *task_client_path_json(const struct mapped_path *mapped);

/* Finds the operands and the paths of --list, and hands them on a batch at a time. */
void task_client_for_each_batch(const struct task_client *client,
				void (*handle_batch)(void *context, const struct path_batch *batch),
				void *context);

#endif
