#include "proxy/config/endpoint.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "proxy/config/host_list.h"
#include "proxy/config/syntax.h"

#define SEPARATORS ",~;\"'\n" SYNTAX_BLANKS

/* This holds what differs between the lists of Redis nodes and of memcached nodes. */
struct endpoint_list_kind {
	uint16_t default_port;
	size_t max_count;
	bool has_ranges;
	const char *examples, *url_advice, *limit_advice;
};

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
 * Splits HOST or HOST:PORT in place, and removes the brackets around the whole of HOST. An IPv6
 * address must be in brackets, because its last group could otherwise be mistaken for the port.
 */
static char *
split_port(char *text, uint64_t *port)
{
	char *close = text[0] == '[' ? strrchr(text, ']') : NULL;
	char *rest = close != NULL ? close + 1 : strchrnul(text, ':');

	if (*rest != '\0' && (*rest != ':' || !quantity_parse(QUANTITY_COUNT, rest + 1, port)))
		return NULL;
	*rest = '\0';
	if (close == NULL || strchr(text, ']') != close)
		return text;
	*close = '\0';
	return text + 1;
}

static bool
invalid_endpoint(const struct value_input *item, const struct endpoint_list_kind *kind)
{
	return value_error(item,
			   "is not valid; give a host name or an address, and a port from 1 to "
			   "65535 unless it is %u, as in %s",
			   kind->default_port, kind->examples);
}

static bool
add_endpoint(struct config_endpoints *list, const struct value_input *item,
	     const struct endpoint_list_kind *kind, const char *host, uint64_t port)
{
	struct config_endpoint endpoint, *items;

	if (!endpoint_set(&endpoint, host, strlen(host), port))
		return invalid_endpoint(item, kind);
	for (size_t i = 0; i < list->count; i++)
		if (endpoint_equal(&list->items[i], &endpoint))
			return value_error(item, "is listed a second time");
	if (list->count == kind->max_count)
		return value_error(item, "goes past the limit of %zu servers%s", kind->max_count,
				   kind->limit_advice);
	if ((items = reallocarray(list->items, list->count + 1, sizeof(*items))) == NULL)
		return config_errors_no_memory(item->errors);
	list->items = items;
	list->items[list->count++] = endpoint;
	return true;
}

static bool
add_item(struct config_endpoints *list, const struct value_input *item,
	 const struct endpoint_list_kind *kind)
{
	char copy[2 * ENDPOINT_TEXT_SIZE], text[ADDRESS_TEXT_SIZE], *host;
	uint64_t port = kind->default_port;
	struct address_range range;
	const char *errmsg;

	/* This message does not quote the item, because a URL may contain a password. */
	if (strstr(item->text, "://") != NULL || strchr(item->text, '@') != NULL)
		return config_errors_add(item->errors, item->line,
					 "%s: give HOST:PORT, not a URL%s", item->key,
					 kind->url_advice);
	if (snprintf(copy, sizeof(copy), "%s", item->text) >= (int)sizeof(copy) ||
	    (host = split_port(copy, &port)) == NULL)
		return invalid_endpoint(item, kind);
	if (!kind->has_ranges || !host_list_parse_range(host, &range))
		return add_endpoint(list, item, kind, host, port);
	if ((errmsg = host_list_range_error(&range)) != NULL)
		return value_error(item, "%s", errmsg);
	while (add_endpoint(list, item, kind, address_format(&range.first, text), port))
		if (!host_list_advance_range(&range))
			return true;
	return false;
}

static bool
parse_endpoints(struct value_input *input, struct config_endpoints *list,
		const struct endpoint_list_kind *kind)
{
	struct value_input item = *input;

	if (strcasecmp(input->text, VALUE_NONE) == 0)
		return true;
	if (kind->has_ranges)
		host_list_join_operators(input->text);
	for (char *next = input->text; *next != '\0';) {
		char separator;

		item.text = next;
		next += strcspn(next, SEPARATORS "#");
		separator = *next;
		if (separator != '\0')
			*next++ = '\0';
		if (item.text[0] != '\0' && !add_item(list, &item, kind))
			return false;
		if (separator == '#')
			next += strcspn(next, "\n");
		item.line += separator == '\n';
	}
	return list->count > 0 ||
	       config_errors_add(input->errors, input->line, "\"%s\" lists no server", input->key);
}

static bool
parse_redis(struct value_input *input, void *field)
{
	static const struct endpoint_list_kind redis = {
		.default_port = 6379,
		.max_count = CONFIG_MAX_ENDPOINTS,
		.examples = "valkey:6380 or [fd00::7]:6380",
		.url_advice = "; \"user\", \"password_file\" and \"tls\" take the rest",
		.limit_advice = "; a few will do, as they name the others",
	};

	return parse_endpoints(input, field, &redis);
}

static bool
parse_memcached(struct value_input *input, void *field)
{
	static const struct endpoint_list_kind memcached = {
		.default_port = 11211,
		.max_count = CONFIG_MAX_MEMCACHED,
		.has_ranges = true,
		.examples = "cache:11212, 192.0.2.11-14:11212 or [fd00::7]:11212",
		.url_advice = "",
		.limit_advice = "",
	};

	return parse_endpoints(input, field, &memcached);
}

static void
print_endpoints(const struct value_type *type, const void *field, FILE *out)
{
	const struct config_endpoints *list = field;
	char text[ENDPOINT_TEXT_SIZE];

	(void)type;
	if (list->count == 0)
		fputs(VALUE_NONE, out);
	for (size_t i = 0; i < list->count; i++)
		fprintf(out, "%s%s", i > 0 ? ", " : "", endpoint_format(&list->items[i], text));
}

static void
free_endpoints(void *field)
{
	free(((struct config_endpoints *)field)->items);
}

const struct value_type endpoint_redis_type = { VALUE_LIST(parse_redis, print_endpoints,
							   free_endpoints) };

const struct value_type endpoint_memcached_type = { VALUE_LIST(parse_memcached, print_endpoints,
							       free_endpoints) };
