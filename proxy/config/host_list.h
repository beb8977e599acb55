/*
 * The value types for lists of addresses, address ranges and host names. Nothing here calls the
 * resolver. Any thread may call these functions.
 */
#ifndef PROXY_CONFIG_HOST_LIST_H
#define PROXY_CONFIG_HOST_LIST_H

#include "proxy/config/config.h"
#include "proxy/config/value.h"

/*
 * These are the types of `servers` and `local` in [export]. Each sets an array and its count, so
 * their field is the whole struct config_export.
 */
extern const struct value_type host_list_servers_type;
extern const struct value_type host_list_locals_type;

/* This is the type of `servers` in [rule]. Its field is the whole struct config_rule. */
extern const struct value_type host_list_owners_type;

/*
 * This is the type of `tls_name`. Its field is a char * with one host name or address, or NULL for
 * "auto".
 */
extern const struct value_type host_list_name_type;

bool host_list_is_valid_name(const char *text);

/*
 * Returns the server's host name if it has one. Otherwise writes its address into text, and returns
 * text.
 */
const char *host_list_format_server(const struct config_server *server,
				    char text[ADDRESS_TEXT_SIZE]);

#endif
