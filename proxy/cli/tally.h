/*
 * What a command has done so far, and the telling of it: progress, messages, the summary and the
 * exit code. The main thread.
 */
#ifndef PROXY_CLI_TALLY_H
#define PROXY_CLI_TALLY_H

#include <jansson.h>
#include <sys/types.h>

#include "proxy/cli/options.h"

enum tally_code {
	TALLY_OK = 0,
	TALLY_FAILED = 1,
	TALLY_NO_DAEMON = 3,
	TALLY_TOO_LARGE = 4,
	TALLY_TIMED_OUT = 5,
	TALLY_UNREADABLE = 6,
	TALLY_BELOW_MIN = 7,
};

/* There is one for the process, which exits by tally_end() or at the timeout. */
void tally_begin(const struct options *options, const char *command);
_Noreturn void tally_end(void);

/*
 * Has the summary say how long the command took, and keeps --timeout. That takes a thread, as no
 * signal that can be caught ends a wait on a mount.
 */
void tally_keep_time(void);

/* The text is safe to print. */
void tally_say(enum tally_code code, const char *text);

/* Says what went wrong with something, which is as it was typed. */
void tally_fail(enum tally_code code, const char *subject, const char *cause);

/* `last` is whether no request follows this one. */
void tally_progress(const json_t *progress, bool last);

/* `typed` has the request's paths, escaped, with null for one of which nothing is to be said. */
void tally_result(const json_t *result, const json_t *typed);

/* Likewise for a measure. A path that it has complained of becomes null. */
void tally_measured(const json_t *result, json_t *typed);
void tally_enrolled(const json_t *result);

/* For --cluster, once all is measured. Returns the bytes. */
uint64_t tally_begin_sharing(void);

/* Takes in the result of a pass over some paths. Returns whether to go on. */
bool tally_shared(const json_t *result, const json_t *typed, bool last_pass);

/* Adds to what --json prints, taking the value over. */
void tally_report(const char *key, json_t *value);

/* As fork(). The child keeps what is left of --timeout. */
pid_t tally_fork(void);

#endif
