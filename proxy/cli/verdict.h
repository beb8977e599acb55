/* What a status reply says about the links, as an exit code. Pure; any thread. */
#ifndef PROXY_CLI_VERDICT_H
#define PROXY_CLI_VERDICT_H

#include <jansson.h>

#define STATUS_FORMAT 1

/* From best to worst. */
enum verdict {
	VERDICT_OK = 0,        /* every link is up or drained */
	VERDICT_DEGRADED = 1,  /* some are not */
	VERDICT_DOWN = 2,      /* an export has no link up */
	VERDICT_NO_ANSWER = 3, /* or none that we understand */
};

size_t verdict_count_links(const json_t *export, const char *state);
enum verdict verdict_of_export(const json_t *export);
enum verdict verdict_of_status(const json_t *status);

#endif
