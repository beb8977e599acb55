/*
 * A command's dealings with the daemon, and its paths, which go in batches. Whatever goes wrong is
 * told to the tally, and ends the program if the command cannot go on. The main thread.
 */
#ifndef PROXY_CLI_SESSION_H
#define PROXY_CLI_SESSION_H

#include <jansson.h>

#include "proxy/cli/options.h"
#include "proxy/cli/place.h"

struct session {
	const struct options *options;
	const char *command;
	struct config *config;
	struct mount_table *mounts;
	json_t *user; /* or NULL */
};

struct batch {
	json_t *paths;
	json_t *typed; /* see tally_result() */
	bool last;
};

/* Begins the tally too. */
struct session session_begin(const struct options *options, const char *command);
_Noreturn void session_end(struct session *session);

/* Takes over a request. Returns its result. `last` is as for tally_progress(). */
json_t *session_ask(const struct session *session, json_t *request, bool last);

/* One of a request's "paths". */
json_t *session_path(const struct place *place);

/* Finds the operands and the paths of --list, and hands them on a batch at a time. */
void session_gather(const struct session *session,
		    void (*take)(void *context, const struct batch *batch), void *context);

/* Returns the result of an allocation, unless it is NULL. */
void *needed(void *allocated) __attribute__((returns_nonnull));

#endif
