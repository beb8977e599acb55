/* The credential of --user. The main thread; it may wait for a directory service. */
#ifndef PROXY_CLI_USER_H
#define PROXY_CLI_USER_H

#include <jansson.h>

/* Takes a name or a uid. Returns the "user" of a request, or NULL if there is no such user. */
json_t *user_describe(const char *name);

#endif
