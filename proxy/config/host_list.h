/*
 * The value types for lists of addresses, address ranges and host names. Nothing here calls the
 * resolver. Any thread may call these functions.
 */
#ifndef PROXY_CONFIG_HOST_LIST_H
#define PROXY_CONFIG_HOST_LIST_H

#include "proxy/config/config.h"
#include "proxy/config/value.h"

/* The field of `servers` and `local` in [export] is the whole struct config_export. */
extern const struct value_type host_list_servers_type, host_list_locals_type;

/* The field of `servers` in [rule] is the whole struct config_rule. */
extern const struct value_type host_list_owners_type;

/* The field of `tls_name` is a char * with one host name or address, or NULL for "auto". */
extern const struct value_type host_list_name_type;

bool host_list_is_valid_name(const char *text);

struct address_range {
	union address first, last;
};

/* Parses FIRST-LAST, where LAST may be only the last number of an address. */
bool host_list_parse_range(const char *text, struct address_range *range);

/* Returns what is wrong with a parsed range, or NULL. */
const char *host_list_range_error(const struct address_range *range);

/* Moves range->first to the next address. Returns false if it was the last. */
bool host_list_advance_range(struct address_range *range);

/* Removes the blanks around "+" and "-", so that "a + b" and "a - b" are one word each. */
void host_list_join_operators(char *line);

/* Returns the server's host name if it has one, or else its address, written into `text`. */
const char *host_list_format_server(const struct config_server *server,
				    char text[ADDRESS_TEXT_SIZE]);

#endif
