#include "proxy/config/endpoint.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "proxy/config/host_list.h"
#include "proxy/config/syntax.h"

#define SEPARATORS ",;\"'\n" SYNTAX_BLANKS
#define REDIS_DEFAULT_PORT 6379

bool
endpoint_set(struct config_endpoint *endpoint, const char *host, size_t length, uint64_t port)
{
	union address address;

	if (length == 0 || length >= sizeof(endpoint->host) || memchr(host, '\0', length) != NULL ||
	    port < 1 || port > UINT16_MAX)
		return false;
	*endpoint = (struct config_endpoint){ .port = (uint16_t)port };
	memcpy(endpoint->host, host, length);
	if (!address_parse(&address, endpoint->host))
		return host_list_is_valid_name(endpoint->host);
	address_format(&address, endpoint->host);
	return true;
}

bool
endpoint_equal(const struct config_endpoint *a, const struct config_endpoint *b)
{
	return a->port == b->port && strcasecmp(a->host, b->host) == 0;
}

const char *
endpoint_format(const struct config_endpoint *endpoint, char text[ENDPOINT_TEXT_SIZE])
{
	snprintf(text, ENDPOINT_TEXT_SIZE,
		 strchr(endpoint->host, ':') != NULL ? "[%s]:%u" : "%s:%u", endpoint->host,
		 endpoint->port);
	return text;
}

/*
 * Parses HOST or HOST:PORT. An IPv6 address must be in brackets, because its last group could
 * otherwise be mistaken for the port.
 */
static bool
parse_endpoint(struct config_endpoint *endpoint, const char *text)
{
	bool bracketed = text[0] == '[';
	const char *host = text + bracketed, *rest;
	size_t length = strcspn(host, bracketed ? "]" : ":");
	uint64_t port = REDIS_DEFAULT_PORT;

	if (bracketed && host[length] != ']')
		return false;
	rest = host + length + bracketed;
	if (*rest != '\0' && (*rest != ':' || !quantity_parse(QUANTITY_COUNT, rest + 1, &port)))
		return false;
	return endpoint_set(endpoint, host, length, port);
}

static bool
add_endpoint(struct config_endpoints *list, const struct value_input *item)
{
	struct config_endpoint endpoint;

	/* This message does not quote the item, because a URL may contain a password. */
	if (strstr(item->text, "://") != NULL || strchr(item->text, '@') != NULL)
		return config_errors_add(
			item->errors, item->line,
			"%s: give HOST:PORT, not a URL; \"user\", \"password_file\" and "
			"\"tls\" take the rest",
			item->key);
	if (!parse_endpoint(&endpoint, item->text))
		return value_error(item, "is not valid; give a host name or an address, and a port "
					 "from 1 to 65535 unless it is 6379, as in valkey:6380 or "
					 "[fd00::7]:6380");
	for (size_t i = 0; i < list->count; i++)
		if (endpoint_equal(&list->items[i], &endpoint))
			return value_error(item, "is listed a second time");
	if (list->count == CONFIG_MAX_ENDPOINTS)
		return value_error(item,
				   "goes past the limit of %d servers; a few will do, as they name "
				   "the others",
				   CONFIG_MAX_ENDPOINTS);
	list->items[list->count++] = endpoint;
	return true;
}

static bool
parse_endpoints(struct value_input *input, void *field)
{
	struct config_endpoints *list = field;
	struct value_input item = *input;

	if ((list->items = calloc(CONFIG_MAX_ENDPOINTS, sizeof(*list->items))) == NULL)
		return config_errors_no_memory(input->errors);
	for (char *next = input->text; *next != '\0';) {
		char separator;

		item.text = next;
		next += strcspn(next, SEPARATORS "#");
		separator = *next;
		if (separator != '\0')
			*next++ = '\0';
		if (item.text[0] != '\0' && !add_endpoint(list, &item))
			return false;
		if (separator == '#')
			next += strcspn(next, "\n");
		item.line += separator == '\n';
	}
	return list->count > 0 ||
	       config_errors_add(input->errors, input->line, "\"%s\" lists no server", input->key);
}

static void
print_endpoints(const struct value_type *type, const void *field, FILE *out)
{
	const struct config_endpoints *list = field;
	char text[ENDPOINT_TEXT_SIZE];

	(void)type;
	for (size_t i = 0; i < list->count; i++)
		fprintf(out, "%s%s", i > 0 ? ", " : "", endpoint_format(&list->items[i], text));
}

static void
free_endpoints(void *field)
{
	free(((struct config_endpoints *)field)->items);
}

const struct value_type endpoint_list_type = { VALUE_LIST(parse_endpoints, print_endpoints,
							  free_endpoints) };
