/* The type of `dirs`: a list of folders, none of which holds another. Any thread. */
#ifndef PROXY_CONFIG_DIR_LIST_H
#define PROXY_CONFIG_DIR_LIST_H

#include "proxy/config/value.h"

/* For a struct config_paths. Its `paths` is NULL only for "none", not for a faulty list. */
extern const struct value_type dir_list_type;

#endif
