/* The value of `metrics`: an address with a port, or off. Any thread. */
#ifndef PROXY_CONFIG_LISTEN_ADDRESS_H
#define PROXY_CONFIG_LISTEN_ADDRESS_H

#include "proxy/config/value.h"
#include "proxy/lib/address.h"

#define LISTEN_ADDRESS_OFF "off"
#define LISTEN_ADDRESS_TEXT_SIZE (ADDRESS_TEXT_SIZE + sizeof("[]:65535"))

/* For a union address, which is all zeros when off. */
extern const struct value_type listen_address_type;

/* Writes it as a conf file would, and returns text. */
const char *listen_address_format(const union address *address,
				  char text[LISTEN_ADDRESS_TEXT_SIZE]);

#endif
