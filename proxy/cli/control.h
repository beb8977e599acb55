/* The client's end of the control socket: one line of JSON each way. It blocks; any thread. */
#ifndef PROXY_CLI_CONTROL_H
#define PROXY_CLI_CONTROL_H

#include <jansson.h>

#define CONTROL_TIMEOUT_MS 5000
#define CONTROL_CAUSE_SIZE 512

/*
 * Returns the daemon's reply, an object. Returns NULL, with a cause that is safe to print, if the
 * daemon refuses or has not answered in whole by the end of the timeout.
 */
json_t *control_call(const char *path, const json_t *request, int timeout_ms,
		     char cause[CONTROL_CAUSE_SIZE]);

#endif
