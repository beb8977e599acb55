/*
 * Derives the exit code of nfsplus-status from the link states in a status reply. Any thread may
 * call these functions.
 */
#ifndef PROXY_CLI_STATUS_REPLY_H
#define PROXY_CLI_STATUS_REPLY_H

#include <jansson.h>

#define STATUS_REPLY_FORMAT 1

/* The codes are ordered from best to worst. */
enum status_code {
	STATUS_CODE_OK = 0,        /* every link is up or drained */
	STATUS_CODE_DEGRADED = 1,  /* some link is neither */
	STATUS_CODE_DOWN = 2,      /* an export has no link up */
	STATUS_CODE_NO_ANSWER = 3, /* no reply, or one in an unknown format */
};

size_t status_reply_count_links(const json_t *export, const char *state);
enum status_code status_reply_export_code(const json_t *export);

/* Returns the worst code of all exports. `status` may be NULL. */
enum status_code status_reply_code(const json_t *status);

#endif
