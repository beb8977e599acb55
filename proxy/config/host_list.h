/* Reads lists of addresses, ranges and host names, and asks no resolver. Any thread. */
#ifndef PROXY_CONFIG_HOST_LIST_H
#define PROXY_CONFIG_HOST_LIST_H

#include "proxy/config/config.h"
#include "proxy/config/value.h"

/* The field of both is a whole struct config_export, as they set an array and its count. */
extern const struct value_type host_list_servers_type;
extern const struct value_type host_list_locals_type;

/* For a whole struct config_rule. */
extern const struct value_type host_list_owners_type;

/* char *: one host name or address, or NULL for "auto". */
extern const struct value_type host_list_name_type;

bool host_list_is_valid_name(const char *text);

/* Its host name, or its address as written into text. */
const char *host_list_format_server(const struct config_server *server,
				    char text[ADDRESS_TEXT_SIZE]);

#endif
