/* The client's end of the control socket: lines of JSON each way. It blocks; any thread. */
#ifndef PROXY_CLI_CONTROL_CLIENT_H
#define PROXY_CLI_CONTROL_CLIENT_H

#include <jansson.h>

#define CONTROL_CLIENT_TIMEOUT_MS 5000
#define CONTROL_CLIENT_ERRMSG_SIZE 512

#define CONTROL_CLIENT_UNKNOWN_FORMAT                                                              \
	"the reply has an unknown format; is nfsplusd of another version?"

/*
 * Returns the daemon's reply, an object. Returns NULL, with a cause that is safe to print, if the
 * daemon refuses or has not answered in whole by the end of the timeout.
 */
json_t *control_client_call(const char *path, const json_t *request, int timeout_ms,
			    char errmsg[CONTROL_CLIENT_ERRMSG_SIZE]);

/* Likewise, for a request that is nothing but its command. */
json_t *control_client_query(const char *path, const char *command, int timeout_ms,
			     char errmsg[CONTROL_CLIENT_ERRMSG_SIZE]);

/*
 * For a command that takes a while. Hands on the "progress" of each line that has one, and returns
 * the first other line, which may be a refusal. The timeout is for each line.
 */
json_t *control_client_follow(const char *path, const json_t *request,
			      void (*progress)(void *context, const json_t *progress),
			      void *context, char errmsg[CONTROL_CLIENT_ERRMSG_SIZE]);

#endif
