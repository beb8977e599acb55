/*
 * What a command has done so far, and the telling of it: progress, messages, the summary and the
 * exit code. The main thread.
 */
#ifndef PROXY_CLI_SUMMARY_H
#define PROXY_CLI_SUMMARY_H

#include <jansson.h>
#include <sys/types.h>

#include "proxy/cli/cmdline.h"

enum cli_exit_code {
	CLI_EXIT_OK = 0,
	CLI_EXIT_FAILED = 1,
	CLI_EXIT_NO_DAEMON = 3,
	CLI_EXIT_TOO_LARGE = 4,
	CLI_EXIT_TIMED_OUT = 5,
	CLI_EXIT_UNREADABLE = 6,
	CLI_EXIT_BELOW_MIN = 7,
};

/* There is one for the process, which exits by summary_exit() or at the timeout. */
void summary_begin(const struct cmdline *cmdline, const char *command);
_Noreturn void summary_exit(void);

/*
 * Has the summary say how long the command took, and keeps --timeout. That takes a thread, as no
 * signal that can be caught ends a wait on a mount.
 */
void summary_start_timer(void);

/* The text is safe to print. */
void summary_add_message(enum cli_exit_code code, const char *text);

/* Says what went wrong with something, which is as it was typed. */
void summary_add_message_about(enum cli_exit_code code, const char *subject, const char *errmsg);

/* `last` is whether no request follows this one. */
void summary_show_progress(const json_t *progress, bool last);

/* `typed` has the request's paths, escaped, with null for one of which nothing is to be said. */
void summary_add_result(const json_t *result, const json_t *typed);

/* Likewise for a measure. A path that it has complained of becomes null. */
void summary_add_measurement(const json_t *result, json_t *typed);
void summary_add_registration(const json_t *result);

/* For --cluster, once all is measured. Returns the bytes. */
uint64_t summary_begin_sharing(void);

/* Takes in the result of a pass over some paths. Returns whether to go on. */
bool summary_add_share_result(const json_t *result, const json_t *typed, bool last_pass);

/* Adds to what --json prints, taking the value over. */
void summary_set_field(const char *key, json_t *value);

/* As fork(). The child keeps what is left of --timeout. */
pid_t summary_fork(void);

#endif
