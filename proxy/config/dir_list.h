/*
 * The value type of `dirs`: a list of directories, none of which contains another. Any thread may
 * use it.
 */
#ifndef PROXY_CONFIG_DIR_LIST_H
#define PROXY_CONFIG_DIR_LIST_H

#include "proxy/config/value.h"

/*
 * The field is a struct config_paths. Its `paths` is NULL only for "none". An invalid list leaves
 * it allocated, so that validate_rule() does not also report `dirs` as missing.
 */
extern const struct value_type dir_list_type;

#endif
