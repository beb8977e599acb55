/* What a status reply says about the links, as an exit code. Pure; any thread. */
#ifndef PROXY_CLI_STATUS_REPLY_H
#define PROXY_CLI_STATUS_REPLY_H

#include <jansson.h>

#define STATUS_REPLY_FORMAT 1

/* From best to worst. */
enum status_code {
	STATUS_CODE_OK = 0,        /* every link is up or drained */
	STATUS_CODE_DEGRADED = 1,  /* some are not */
	STATUS_CODE_DOWN = 2,      /* an export has no link up */
	STATUS_CODE_NO_ANSWER = 3, /* or none that we understand */
};

size_t status_reply_count_links(const json_t *export, const char *state);
enum status_code status_reply_export_code(const json_t *export);
enum status_code status_reply_code(const json_t *status);

#endif
