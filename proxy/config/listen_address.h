/* The value type of `metrics`: a numeric address with a port, or "off". Any thread may use it. */
#ifndef PROXY_CONFIG_LISTEN_ADDRESS_H
#define PROXY_CONFIG_LISTEN_ADDRESS_H

#include "proxy/config/value.h"
#include "proxy/lib/address.h"

#define LISTEN_ADDRESS_OFF "off"
#define LISTEN_ADDRESS_TEXT_SIZE (ADDRESS_TEXT_SIZE + sizeof("[]:65535"))

/* The field is a union address, which is all zeros for "off". */
extern const struct value_type listen_address_type;

/* Writes the address into text in the conf file's syntax, and returns text. */
const char *listen_address_format(const union address *address,
				  char text[LISTEN_ADDRESS_TEXT_SIZE]);

#endif
