#include "proxy/config/listen_address.h"

#include <string.h>

#include "proxy/config/syntax.h"
#include "proxy/lib/spelling.h"

/* An IPv6 address needs brackets, or its last group could be mistaken for the port. */
static bool
parse_host(union address *address, const char *text, size_t length)
{
	bool bracketed = length >= 2 && text[0] == '[' && text[length - 1] == ']';
	char host[ADDRESS_TEXT_SIZE];

	if (bracketed) {
		text++;
		length -= 2;
	}
	if (length >= sizeof(host))
		return false;
	memcpy(host, text, length);
	host[length] = '\0';
	return bracketed == (strchr(host, ':') != NULL) && address_parse(address, host);
}

static bool
parse_listen_address(struct value_input *input, void *field)
{
	union address address;
	const char *colon;
	uint64_t port;
	bool quoted;

	input->text = syntax_unquote(input->text, &quoted);
	if (spelling_equal(input->text, LISTEN_ADDRESS_OFF))
		return true;
	colon = strrchr(input->text, ':');
	if (colon == NULL || !parse_host(&address, input->text, (size_t)(colon - input->text)) ||
	    !quantity_parse(QUANTITY_COUNT, colon + 1, &port))
		return value_error(input,
				   "is not valid; give a numeric address and a port, such as "
				   "127.0.0.1:9294 or [::]:9294, or " LISTEN_ADDRESS_OFF);
	if (port < 1 || port > UINT16_MAX)
		return value_error(input, "has a port that is out of range; give 1 to 65535");
	address_set_port(&address, (uint16_t)port);
	*(union address *)field = address;
	return true;
}

const char *
listen_address_format(const union address *address, char text[LISTEN_ADDRESS_TEXT_SIZE])
{
	char host[ADDRESS_TEXT_SIZE];

	if (address->any.sa_family == AF_UNSPEC)
		snprintf(text, LISTEN_ADDRESS_TEXT_SIZE, LISTEN_ADDRESS_OFF);
	else
		snprintf(text, LISTEN_ADDRESS_TEXT_SIZE,
			 address->any.sa_family == AF_INET6 ? "[%s]:%u" : "%s:%u",
			 address_format(address, host), address_port(address));
	return text;
}

static void
print_listen_address(const struct value_type *type, const void *field, FILE *out)
{
	char text[LISTEN_ADDRESS_TEXT_SIZE];

	(void)type;
	fputs(listen_address_format(field, text), out);
}

const struct value_type listen_address_type = { .parse = parse_listen_address,
						.print = print_listen_address };
