/*
 * The value types of `uid` and `gid` in [limit]. Their field is a struct config_ids. Any thread may
 * use them, but parsing looks names up with NSS, and so can block on LDAP or NIS.
 */
#ifndef PROXY_CONFIG_ID_LIST_H
#define PROXY_CONFIG_ID_LIST_H

#include "proxy/config/value.h"

extern const struct value_type id_list_users_type, id_list_groups_type;

#endif
