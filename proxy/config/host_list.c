#include "proxy/config/host_list.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "proxy/config/syntax.h"
#include "proxy/lib/spelling.h"

#define SEPARATORS ",~\"'" SYNTAX_BLANKS
#define VALUE_ALL "all"
#define DIGITS "0123456789"
#define LABEL_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ-_" DIGITS

/* RFC 1035 section 2.3.4 sets these limits. */
#define MAX_NAME_LENGTH 253
#define MAX_LABEL_LENGTH 63

struct host_list {
	struct value_input input; /* its text and line are those of the current item */
	bool addresses_only;
	struct config_server *items; /* an array of CONFIG_MAX_LINKS */
	size_t count;
	unsigned groups;
	bool full;
};

static uint8_t *
address_bytes(union address *address, size_t *size)
{
	bool v4 = address->any.sa_family == AF_INET;

	*size = v4 ? sizeof(address->v4.sin_addr) : sizeof(address->v6.sin6_addr);
	return v4 ? (uint8_t *)&address->v4.sin_addr : address->v6.sin6_addr.s6_addr;
}

static int
compare_addresses(union address a, union address b)
{
	size_t size;
	const uint8_t *first = address_bytes(&a, &size), *second = address_bytes(&b, &size);

	return memcmp(first, second, size);
}

const char *
host_list_range_error(const struct address_range *range)
{
	if (range->first.any.sa_family != range->last.any.sa_family)
		return "mixes IPv4 and IPv6 in one range";
	if (compare_addresses(range->first, range->last) > 0)
		return "runs backwards; put the lower address first";
	return NULL;
}

bool
host_list_advance_range(struct address_range *range)
{
	size_t size;
	uint8_t *bytes = address_bytes(&range->first, &size);

	if (compare_addresses(range->first, range->last) == 0)
		return false;
	while (size > 0 && ++bytes[size - 1] == 0)
		size--;
	return true;
}

static const char *
unusable_address_error(const union address *address)
{
	const struct in6_addr *v6 = &address->v6.sin6_addr;
	const char *not_unicast = "is not the address of one host";

	if (address->any.sa_family == AF_INET) {
		in_addr_t v4 = ntohl(address->v4.sin_addr.s_addr);

		return v4 == INADDR_ANY || v4 == INADDR_BROADCAST || IN_MULTICAST(v4) ? not_unicast
										      : NULL;
	}
	if (IN6_IS_ADDR_UNSPECIFIED(v6) || IN6_IS_ADDR_MULTICAST(v6) || IN6_IS_ADDR_V4MAPPED(v6))
		return not_unicast;
	if (IN6_IS_ADDR_LINKLOCAL(v6) && address->v6.sin6_scope_id == 0)
		return "is link-local; add its interface, as in fe80::1%eth0";
	return NULL;
}

static bool
is_same_server(const struct config_server *a, const struct config_server *b)
{
	if (a->host != NULL && b->host != NULL)
		return strcasecmp(a->host, b->host) == 0;
	return address_equal(&a->address, &b->address);
}

const char *
host_list_format_server(const struct config_server *server, char text[ADDRESS_TEXT_SIZE])
{
	return server->host != NULL ? server->host : address_format(&server->address, text);
}

/* Appends a server to the list. It copies item.host. */
static bool
add_server(struct host_list *list, struct config_server item)
{
	char text[ADDRESS_TEXT_SIZE];

	for (size_t i = 0; i < list->count; i++)
		if (is_same_server(&list->items[i], &item))
			return value_error(&list->input, "lists %s a second time",
					   host_list_format_server(&item, text));
	if (list->count == CONFIG_MAX_LINKS) {
		list->full = true;
		return value_error(&list->input, "goes past the limit of %d links an export",
				   CONFIG_MAX_LINKS);
	}
	if (item.host != NULL && (item.host = strdup(item.host)) == NULL)
		return config_errors_no_memory(list->input.errors);
	list->items[list->count++] = item;
	return true;
}

static bool
add_address(struct host_list *list, union address address, unsigned group)
{
	const char *errmsg = unusable_address_error(&address);

	if (errmsg != NULL)
		return value_error(&list->input, "%s", errmsg);
	return add_server(list, (struct config_server){ .address = address, .group = group });
}

/*
 * Adds each address of the range. A huge range is harmless, as the loop stops at the first
 * address beyond CONFIG_MAX_LINKS.
 */
static bool
add_range(struct host_list *list, struct address_range range)
{
	const char *errmsg = host_list_range_error(&range);

	if (errmsg != NULL)
		return value_error(&list->input, "%s", errmsg);
	while (add_address(list, range.first, 0))
		if (!host_list_advance_range(&range))
			return true;
	return false;
}

static char *
strip_brackets(char *text)
{
	char *close = strchr(text, ']');

	if (text[0] != '[' || close == NULL || close[1] != '\0')
		return text;
	*close = '\0';
	return text + 1;
}

/*
 * The end of a range is either a whole address or only its last number, which is decimal for IPv4
 * and hex for IPv6.
 */
static bool
parse_range_end(union address *last, const union address *first, const char *text)
{
	bool v4 = first->any.sa_family == AF_INET;
	size_t digits = strspn(text, v4 ? DIGITS : DIGITS "abcdefABCDEF"), size;
	unsigned long number = strtoul(text, NULL, v4 ? 10 : 16);
	uint8_t *bytes;

	if (address_parse(last, text))
		return true;
	if (digits == 0 || text[digits] != '\0' || number > (v4 ? UINT8_MAX : UINT16_MAX))
		return false;
	*last = *first;
	bytes = address_bytes(last, &size);
	bytes[size - 1] = (uint8_t)number;
	if (!v4)
		bytes[size - 2] = (uint8_t)(number >> 8);
	return true;
}

bool
host_list_parse_range(const char *text, struct address_range *range)
{
	char copy[2 * (ADDRESS_TEXT_SIZE + 2)];
	char *dash;

	if (snprintf(copy, sizeof(copy), "%s", text) >= (int)sizeof(copy) ||
	    (dash = strrchr(copy, '-')) == NULL)
		return false;
	*dash = '\0';
	return address_parse(&range->first, strip_brackets(copy)) &&
	       parse_range_end(&range->last, &range->first, strip_brackets(dash + 1));
}

/*
 * This is stricter than DNS. A mistyped address such as 192.0.2.l1 must be refused here, because as
 * a host name it would just never resolve.
 */
bool
host_list_is_valid_name(const char *text)
{
	size_t labels = 0, numbers = 0;
	const char *last = text;

	if (strlen(text) > MAX_NAME_LENGTH)
		return false;
	for (const char *label = text; *label != '\0'; labels++) {
		size_t length = strspn(label, LABEL_CHARACTERS);

		if (length == 0 || length > MAX_LABEL_LENGTH || label[0] == '-' ||
		    label[length - 1] == '-')
			return false;
		numbers += strspn(label, DIGITS "-") == length;
		last = label;
		label += length;
		if (*label != '\0' && *label++ != '.')
			return false;
	}
	if (numbers == labels || (labels == 4 && numbers == 3))
		return false;
	return labels == 1 || !isdigit((unsigned char)last[0]);
}

static const char *
syntax_hint(const char *text)
{
	const char *colon = strchr(text, ':');

	if (strchr(text, ';') != NULL)
		return "separate items with commas, and put a space before a comment";
	if (strstr(text, ":/") != NULL)
		return "the path on the NAS goes in \"path\"";
	if (strchr(text, '/') != NULL)
		return "in place of a subnet give a range, as in 192.0.2.11-14";
	if (strstr(text, "]:") != NULL || (colon != NULL && strchr(colon + 1, ':') == NULL))
		return "the NAS's port goes in \"port\"";
	if (strchr(text, '%') != NULL)
		return "an interface of this host must follow \"%\"";
	return "write 192.0.2.11, 192.0.2.11-14 or 2001:db8::11, with no leading zeros";
}

/* Adds one address, range or host name. `group` is the number of its "+" group, or 0. */
static bool
add_member(struct host_list *list, char *text, unsigned group)
{
	struct address_range range;

	list->input.text = text = strip_brackets(text);
	if (address_parse(&range.first, text))
		return add_address(list, range.first, group);
	if (host_list_parse_range(text, &range)) {
		if (group != 0)
			return value_error(&list->input, "is a range, which \"+\" cannot join; "
							 "name each address of the node");
		return add_range(list, range);
	}
	if (list->addresses_only)
		return value_error(&list->input, "is not an address or a range; %s",
				   syntax_hint(text));
	if (!host_list_is_valid_name(text))
		return value_error(&list->input, "is not an address, a range or a host name; %s",
				   syntax_hint(text));
	return add_server(list, (struct config_server){ .host = text, .group = group });
}

/* Adds one item of the list, which may join several addresses or names with "+". */
static bool
add_word(struct host_list *list, char *word)
{
	size_t length = strlen(word);
	unsigned group = strchr(word, '+') != NULL ? ++list->groups : 0;
	bool ok = true;

	list->input.text = word;
	if (group != 0 && list->addresses_only)
		return value_error(&list->input, "has a \"+\", which joins only servers");
	if (word[0] == '+' || word[length - 1] == '+' || strstr(word, "++") != NULL)
		return value_error(&list->input, "needs an address on each side of \"+\"");
	if (length > 1 && word[length - 1] == '/')
		word[length - 1] = '\0';
	while (word != NULL && !list->full)
		ok = add_member(list, strsep(&word, "+"), group) && ok;
	return ok;
}

void
host_list_join_operators(char *line)
{
	char *out = line;

	for (const char *in = line; *in != '\0';) {
		size_t blanks = strspn(in, SYNTAX_BLANKS);

		in += blanks;
		if (blanks > 0 && out > line && strchr("+-", out[-1]) == NULL &&
		    strchr("+-", *in) == NULL)
			*out++ = ' ';
		if (*in != '\0')
			*out++ = *in++;
	}
	*out = '\0';
}

static bool
add_line(struct host_list *list, char *line)
{
	char *end = strchrnul(line, '#');
	bool ok = true;

	if (end > line && end[-1] == ';')
		end--;
	*end = '\0';
	host_list_join_operators(line);
	while (line != NULL && !list->full) {
		char *word = strsep(&line, SEPARATORS);

		if (*word != '\0')
			ok = add_word(list, word) && ok;
	}
	return ok;
}

/* The caller frees list->items, also after a failure. */
static bool
parse_list(struct host_list *list)
{
	char *text = list->input.text;
	unsigned first_line = list->input.line;
	bool ok = true;

	if ((list->items = calloc(CONFIG_MAX_LINKS, sizeof(*list->items))) == NULL)
		return config_errors_no_memory(list->input.errors);
	for (; text != NULL; list->input.line++)
		ok = add_line(list, strsep(&text, "\n")) && ok;
	if (ok && list->count == 0)
		return config_errors_add(list->input.errors, first_line, "\"%s\" lists no address",
					 list->input.key);
	return ok;
}

static bool
parse_servers(struct value_input *input, void *field)
{
	struct config_export *export = field;
	struct host_list list = { .input = *input };
	bool ok = parse_list(&list);

	export->servers = list.items;
	export->server_count = list.count;
	return ok;
}

static void
print_list(const struct config_server *servers, size_t count, FILE *out)
{
	char text[ADDRESS_TEXT_SIZE];

	for (size_t i = 0; i < count; i++) {
		if (i > 0)
			fputs(servers[i].group != 0 && servers[i].group == servers[i - 1].group
				      ? "+"
				      : ", ",
			      out);
		fputs(host_list_format_server(&servers[i], text), out);
	}
}

static void
print_servers(const struct value_type *type, const void *field, FILE *out)
{
	const struct config_export *export = field;

	(void)type;
	print_list(export->servers, export->server_count, out);
}

static void
free_server_list(struct config_server *servers, size_t count)
{
	for (size_t i = 0; i < count; i++)
		free(servers[i].host);
	free(servers);
}

static void
free_servers(void *field)
{
	struct config_export *export = field;

	free_server_list(export->servers, export->server_count);
}

static bool
parse_owners(struct value_input *input, void *field)
{
	struct config_rule *rule = field;
	struct host_list list = { .input = *input };
	bool ok = strcasecmp(input->text, VALUE_ALL) == 0 || parse_list(&list);

	rule->servers = list.items;
	rule->server_count = list.count;
	return ok;
}

static void
print_owners(const struct value_type *type, const void *field, FILE *out)
{
	const struct config_rule *rule = field;

	(void)type;
	if (rule->server_count == 0)
		fputs(VALUE_ALL, out);
	print_list(rule->servers, rule->server_count, out);
}

static void
free_owners(void *field)
{
	struct config_rule *rule = field;

	free_server_list(rule->servers, rule->server_count);
}

static bool
parse_locals(struct value_input *input, void *field)
{
	struct config_export *export = field;
	struct host_list list = { .input = *input, .addresses_only = true };
	bool ok;

	if (strcasecmp(input->text, VALUE_AUTO) == 0)
		return true;
	if ((export->locals = calloc(CONFIG_MAX_LINKS, sizeof(*export->locals))) == NULL)
		return config_errors_no_memory(input->errors);
	ok = parse_list(&list);
	for (size_t i = 0; ok && i < list.count; i++)
		export->locals[export->local_count++] = list.items[i].address;
	free(list.items);
	return ok;
}

static void
print_locals(const struct value_type *type, const void *field, FILE *out)
{
	const struct config_export *export = field;
	char text[ADDRESS_TEXT_SIZE];

	(void)type;
	if (export->local_count == 0)
		fputs(VALUE_AUTO, out);
	for (size_t i = 0; i < export->local_count; i++)
		fprintf(out, "%s%s", i > 0 ? ", " : "", address_format(&export->locals[i], text));
}

static void
free_locals(void *field)
{
	free(((struct config_export *)field)->locals);
}

const struct value_type host_list_servers_type = { VALUE_LIST(parse_servers, print_servers,
							      free_servers) };

const struct value_type host_list_owners_type = { VALUE_LIST(parse_owners, print_owners,
							     free_owners) };

const struct value_type host_list_locals_type = { VALUE_LIST(parse_locals, print_locals,
							     free_locals) };

static bool
parse_name(struct value_input *input, void *field)
{
	union address address;
	bool quoted;

	input->text = strip_brackets(syntax_unquote(input->text, &quoted));
	if (spelling_equal(input->text, VALUE_AUTO))
		return true;
	if (input->text[0] == '\0' ||
	    (!address_parse(&address, input->text) && !host_list_is_valid_name(input->text)))
		return value_error(input, "is not valid; give one host name or address, with no "
					  "wildcard or port, or " VALUE_AUTO);
	return (*(char **)field = strdup(input->text)) != NULL ||
	       config_errors_no_memory(input->errors);
}

const struct value_type host_list_name_type = { .parse = parse_name,
						.print = value_print_text,
						.destroy = value_free_text,
						.null_word = VALUE_AUTO };
