/*
 * Accumulates the results of a command, and reports them as a progress bar, messages, a final
 * summary and the exit code.
 *
 * There is one summary per process. Only the main thread calls these functions. An internal mutex
 * protects the summary from the thread that implements --timeout, which prints it and exits.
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
	CLI_EXIT_INCOMPLETE = 8, /* of --save-list, which has no summary */
};

/*
 * Call summary_begin() before the other functions. summary_exit() prints the summary, as JSON under
 * --json, and exits with the most serious code that any message had.
 */
void summary_begin(const struct cmdline *cmdline);
_Noreturn void summary_exit(void);

/*
 * Starts timing the command for the summary, and enforces --timeout. The timeout needs a thread,
 * because no catchable signal interrupts a wait on an NFS mount.
 */
void summary_start_timer(void);

/* Prints a message, and records it and its code for the summary. `text` must be safe to print. */
void summary_add_message(enum cli_exit_code code, const char *text);

/* Does the same for the message "SUBJECT: TEXT". It escapes only `subject`. */
void summary_add_message_about(enum cli_exit_code code, const char *subject, const char *format,
			       ...) __attribute__((format(printf, 3, 4)));

/* Returns whether any message has had the code CLI_EXIT_FAILED. */
bool summary_has_failed(void);

/* Calls summary_add_message_about() and summary_exit(). */
_Noreturn void summary_fail(enum cli_exit_code code, const char *subject, const char *errmsg);

/*
 * Takes a "progress" object from the daemon, and redraws the bar. `last` is true if no request
 * follows the current one, so that the total can be known.
 */
void summary_show_progress(const json_t *progress, bool last);

/*
 * Adds the result of a request. `typed` has the request's paths as the user typed them, escaped,
 * for use in messages. A null entry suppresses the messages about that path.
 */
void summary_add_result(const json_t *result, const json_t *typed);

/* Adds the result of a "measure" request. */
void summary_add_measurement(const json_t *result, const json_t *typed);

/* Adds the result of an "enrol" request, which says whether the dataset fits. */
void summary_add_registration(const json_t *result);

/* Starts the loading phase of warm --cluster. Returns the bytes that were measured. */
uint64_t summary_begin_sharing(void);

/* Adds the result of a "share" request. Returns false if it has no room or was refused. */
bool summary_add_share_result(const json_t *result, const json_t *typed, bool last_pass);

/* Adds a member to the output of --json. It takes ownership of `value`. */
void summary_set_field(const char *key, json_t *value);

/* Works like fork(). The child gets the remaining time of --timeout. */
pid_t summary_fork(void);

#endif
