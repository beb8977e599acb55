/*
 * Decides which options of a direct mount still make sense for a mount of the daemon. An option
 * list is text with commas, as in fstab. Any thread may call these functions.
 */
#ifndef PROXY_INIT_MOUNT_OPTIONS_H
#define PROXY_INIT_MOUNT_OPTIONS_H

#include <stdbool.h>

/*
 * Returns the options that are kept, or with `kept` false the others, as a list that the caller
 * frees. Options that it does not know are kept.
 */
char *mount_options_select(const char *options, bool kept);

/*
 * Returns the value of the last option with this name, which the caller frees, or NULL if there is
 * none. An option without a value gives "".
 */
char *mount_options_get(const char *options, const char *name);

bool mount_options_have(const char *options, const char *name);

#endif
