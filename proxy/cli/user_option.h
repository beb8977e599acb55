/* The credential of --user. The main thread; it may wait for a directory service. */
#ifndef PROXY_CLI_USER_OPTION_H
#define PROXY_CLI_USER_OPTION_H

#include <jansson.h>
#include <stdbool.h>
#include <sys/types.h>

/* Takes a name or a uid. Returns the "user" of a request, or NULL if there is no such user. */
json_t *user_option_lookup(const char *name);

/* Takes on the groups of a user so described, for user_option_readlink(). Only root can. */
bool user_option_adopt(const json_t *user);

/* As readlink(), but as that user where we are refused, as root is on a root_squash export. */
ssize_t user_option_readlink(const char *path, char *target, size_t size);

#endif
