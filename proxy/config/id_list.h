/*
 * Lists of users and of groups, as struct config_ids. A name is looked up as it is read, which may
 * wait for a directory service. Any thread.
 */
#ifndef PROXY_CONFIG_ID_LIST_H
#define PROXY_CONFIG_ID_LIST_H

#include "proxy/config/value.h"

extern const struct value_type id_list_users_type, id_list_groups_type;

#endif
