/*
 * Sends the requests of the commands that work on paths and datasets: warm, refresh, drop, datasets
 * and unpin. It maps their paths and groups them into batches. Errors go to the summary
 * (summary.h), and fatal ones exit the program. Only the main thread calls these functions.
 */
#ifndef PROXY_CLI_TASK_CLIENT_H
#define PROXY_CLI_TASK_CLIENT_H

#include <jansson.h>

#include "proxy/cli/cmdline.h"
#include "proxy/cli/path_mapper.h"
#include "proxy/lib/errmsg.h"

struct task_client {
	const struct cmdline *cmdline;
	struct path_mapper *mapper;
	json_t *user;    /* the credential of --user, or NULL */
	json_t *batches; /* serialized, which takes far less memory than JSON objects */
};

/* As many paths as fit into one request. */
struct path_batch {
	json_t *paths;
	json_t *typed;  /* see summary_add_result() */
	json_t *mounts; /* where the paths' exports are mounted, for absolute symbolic links */
	bool last;
};

/*
 * task_client_begin() loads the conf file, begins the summary, and checks that the daemon answers.
 * task_client_end() exits through summary_exit().
 */
struct task_client task_client_begin(struct cmdline *cmdline);
_Noreturn void task_client_end(struct task_client *client);

/*
 * Sends `request`, of which it takes ownership, and returns the "result" of the reply, which the
 * caller releases. `last` is as for summary_show_progress().
 */
json_t *task_client_call(const struct task_client *client, json_t *request, bool last);

/* Returns NULL unless the daemon answers. Without it, resolving a path on its mount would hang. */
struct path_mapper *task_client_new_mapper(const struct config *config, struct errmsg *errmsg);

/* Returns a new element for the "paths" array of a request. */
json_t *task_client_path_json(const struct mapped_path *mapped);

/*
 * Maps the operands and the paths in --list, and returns the number of batches that they make. If
 * one cannot be mapped, it exits through task_client_refuse().
 */
size_t task_client_read_paths(struct task_client *client);

struct path_batch task_client_batch(const struct task_client *client, size_t index);
void task_client_free_batch(struct path_batch *batch);

/* Returns a new request for this command on a batch's paths. */
json_t *task_client_request(const char *command, const struct path_batch *batch);

/* Exits after an argument has failed. Nothing may have been changed. */
_Noreturn void task_client_refuse(struct task_client *client);

#endif
