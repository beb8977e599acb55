#include "proxy/config/value.h"

#include <errno.h>
#include <grp.h>
#include <inttypes.h>
#include <pwd.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "nfs/path.h"
#include "proxy/config/config.h"
#include "proxy/config/syntax.h"
#include "proxy/lib/escape.h"
#include "proxy/lib/spelling.h"

#define SEPARATORS ",~\n" SYNTAX_BLANKS

/* getgrnam_r() may need a buffer this large, as a group's entry lists all its members. */
#define MAX_ENTRY_SIZE (16 << 20)

bool
value_error(const struct value_input *input, const char *format, ...)
{
	va_list arguments;
	char message[512];

	va_start(arguments, format);
	vsnprintf(message, sizeof(message), format, arguments);
	va_end(arguments);
	return config_errors_add(input->errors, input->line, "%s: \"%s\" %s", input->key,
				 ESCAPED(input->text), message);
}

/*
 * Removes any comment and quotes from a word or a number. These never contain "#" or ";", so here a
 * comment needs no blank before it.
 */
static const char *
strip_to_word(struct value_input *input)
{
	bool quoted;

	input->text[strcspn(input->text, "#;")] = '\0';
	input->text = syntax_unquote(input->text, &quoted);
	return input->text;
}

static bool
parse_word(const char *const *words, struct value_input *input, unsigned *index)
{
	struct spelling spelling = { .typed = strip_to_word(input) };

	for (unsigned i = 0; words[i] != NULL; i++) {
		if (spelling_equal(spelling.typed, words[i])) {
			*index = i;
			return true;
		}
		spelling_add_candidate(&spelling, words[i]);
	}
	return value_error(input, "is not a valid value; %s", spelling_hint(&spelling));
}

bool
value_parse_boolean(struct value_input *input, void *field)
{
	static const char *const pairs[] = { "yes", "no", "true", "false", "on",
					     "off", "1",  "0",    NULL };
	unsigned index = 0;

	if (!parse_word(pairs, input, &index))
		return false;
	*(bool *)field = index % 2 == 0;
	return true;
}

void
value_print_boolean(const struct value_type *type, const void *field, FILE *out)
{
	(void)type;
	fputs(*(const bool *)field ? "yes" : "no", out);
}

bool
value_parse_choice(struct value_input *input, void *field)
{
	return parse_word(input->type->words, input, field);
}

void
value_print_choice(const struct value_type *type, const void *field, FILE *out)
{
	fputs(type->words[*(const unsigned *)field], out);
}

/* Returns the text that follows the numeric range in an error message, such as ", or auto". */
static const char *
alternatives_hint(const struct value_type *type)
{
	if (type->accepts_auto)
		return ", or " VALUE_AUTO;
	if (type->forever_word != NULL)
		return strcmp(type->forever_word, VALUE_AUTO) == 0 ? ", or " VALUE_AUTO
								   : ", or " VALUE_FOREVER;
	if (type->accepts_none)
		return ", or " VALUE_NONE;
	if (type->is_reserve)
		return ", a percentage, or 0";
	return type->parse == value_parse_amount ? ", or a percentage" : "";
}

/*
 * Other software gives timeouts in milliseconds. So a large number without a unit is suspect, in a
 * setting that is at most an hour.
 */
static void
warn_if_milliseconds(const struct value_input *input, const char *text, uint64_t value)
{
	if (input->type->quantity == QUANTITY_TIME && input->type->max <= 3600 * QUANTITY_SECOND &&
	    text[strspn(text, "0123456789.")] == '\0' && value > 60 * QUANTITY_SECOND)
		config_errors_warn(input->errors,
				   "%s = %.20s on line %u means %.20s seconds; write %.20sms, or "
				   "%.20ss if that is meant",
				   input->key, text, input->line, text, text, text);
}

bool
value_parse_quantity(struct value_input *input, void *field)
{
	static const char *const forms[] = {
		[QUANTITY_COUNT] = "a whole number",
		[QUANTITY_SIZE] = "a size, such as 512M or 1.5G",
		[QUANTITY_TIME] = "a time, such as 500ms or 1.5s",
		[QUANTITY_SHARE] = "a percentage, such as 5% or 0.5%",
	};
	const struct value_type *type = input->type;
	const char *text = strip_to_word(input);
	char min[QUANTITY_TEXT_SIZE], max[QUANTITY_TEXT_SIZE];
	uint64_t value;

	if (type->accepts_auto && spelling_equal(text, VALUE_AUTO))
		value = CONFIG_AUTO;
	else if (type->accepts_none && spelling_equal(text, VALUE_NONE))
		value = (uint64_t)CONFIG_UNLIMITED;
	else if (type->forever_word != NULL && spelling_equal(text, type->forever_word))
		value = CONFIG_FOREVER;
	else if (!quantity_parse(type->quantity, text, &value))
		return value_error(input, "is not valid; give %s%s", forms[type->quantity],
				   alternatives_hint(type));
	else if ((value < type->min && !(type->is_reserve && value == 0)) || value > type->max)
		return value_error(input, "is out of range; give %s to %s%s",
				   quantity_format(type->quantity, type->min, min),
				   quantity_format(type->quantity, type->max, max),
				   alternatives_hint(type));

	warn_if_milliseconds(input, text, value);
	if (type->quantity == QUANTITY_COUNT)
		*(unsigned *)field = (unsigned)value;
	else
		*(uint64_t *)field = value;
	return true;
}

void
value_print_quantity(const struct value_type *type, const void *field, FILE *out)
{
	uint64_t value = type->quantity == QUANTITY_COUNT ? *(const unsigned *)field
							  : *(const uint64_t *)field;
	char text[QUANTITY_TEXT_SIZE];

	if (type->accepts_auto && value == CONFIG_AUTO)
		fputs(VALUE_AUTO, out);
	else if (type->forever_word != NULL && value == CONFIG_FOREVER)
		fputs(type->forever_word, out);
	else if (type->accepts_none && value == CONFIG_UNLIMITED)
		fputs(VALUE_NONE, out);
	else
		fputs(quantity_format(type->quantity, value, text), out);
}

static const struct value_type percentage = { VALUE_QUANTITY(
	QUANTITY_SHARE, QUANTITY_PERCENT / 1000, QUANTITY_WHOLE) };
static const struct value_type reserved_percentage = { VALUE_QUANTITY(
	QUANTITY_SHARE, 0, QUANTITY_WHOLE - QUANTITY_PERCENT / 1000) };

bool
value_parse_amount(struct value_input *input, void *field)
{
	struct config_amount *amount = field;
	uint64_t share = 0;

	if (input->text[strcspn(input->text, "%#;")] != '%')
		return value_parse_quantity(input, &amount->bytes);
	input->type = input->type->is_reserve ? &reserved_percentage : &percentage;
	if (!value_parse_quantity(input, &share))
		return false;
	amount->share = (double)share / (double)QUANTITY_WHOLE;
	return true;
}

void
value_print_amount(const struct value_type *type, const void *field, FILE *out)
{
	const struct config_amount *amount = field;
	uint64_t share = (uint64_t)(amount->share * (double)QUANTITY_WHOLE + 0.5);

	if (share == 0)
		value_print_quantity(type, &amount->bytes, out);
	else
		value_print_quantity(&percentage, &share, out);
}

static bool
is_null_word(const struct value_input *input)
{
	return input->type->null_word != NULL &&
	       spelling_equal(input->text, input->type->null_word);
}

static bool
store_text(const struct value_input *input, char **field)
{
	if (strlen(input->text) > input->type->max)
		return value_error(input, "is too long: %zu bytes, where the limit is %" PRIu64,
				   strlen(input->text), input->type->max);
	if ((*field = strdup(input->text)) == NULL)
		return config_errors_no_memory(input->errors);
	return true;
}

bool
value_parse_label(struct value_input *input, void *field)
{
	bool quoted;

	input->text = syntax_unquote(input->text, &quoted);
	if (is_null_word(input))
		return true;
	if (input->text[0] == '\0')
		return value_error(input, "is empty; give it a name");
	if (strchr(input->text, '"') != NULL || input->text[0] == '\'')
		return value_error(input, "has a stray quote");
	if (!escape_is_printable(input->text))
		return value_error(input, "has a control character, or is not UTF-8");
	return store_text(input, field);
}

/* Returns the rest of an error message for value_error(), or NULL if the path is valid. */
static const char *
path_syntax_error(const char *text, bool quoted)
{
	const char *end = strchr(text, '\0');

	if (strchr(text, '"') != NULL || text[0] == '\'')
		return "has a stray quote";
	if (text[0] != '/')
		return "must start with \"/\"";
	if (!escape_is_printable(text))
		return "has a control character, or is not UTF-8";
	if (strstr(text, "/../") != NULL || (end - text >= 3 && strcmp(end - 3, "/..") == 0))
		return "must not have \"..\" in it";
	if (!quoted && (strstr(text, "; ") != NULL || strstr(text, "# ") != NULL))
		return "may end in a comment; put a space before the comment, or quotes around the "
		       "path";
	return NULL;
}

bool
value_parse_path(struct value_input *input, void *field)
{
	const char *errmsg;
	bool quoted;

	input->text = syntax_unquote(input->text, &quoted);
	if (is_null_word(input))
		return true;
	if ((errmsg = path_syntax_error(input->text, quoted)) != NULL)
		return value_error(input, "%s", errmsg);
	path_normalize(input->text + 1);
	return store_text(input, field);
}

void
value_print_text(const struct value_type *type, const void *field, FILE *out)
{
	const char *path = *(char *const *)field != NULL ? *(char *const *)field : type->null_word;
	const char *quote = strpbrk(path, " #;,~'[]") != NULL ? "\"" : "";

	fprintf(out, "%s%s%s", quote, path, quote);
}

void
value_free_text(void *field)
{
	free(*(char **)field);
}

/* Iterates over a list whose items may be quoted. It starts with `item` as the whole value. */
struct list_cursor {
	struct value_input item;
	char *rest;
	bool keeps_tilde; /* or "~/cache" would silently become "/cache", as "~" is a separator */
	char separator;   /* the one that ended `item`, or NUL */
};

/* Cuts the next item, with its quotes, out of cursor->rest. Returns false at the end. */
static bool
next_item(struct list_cursor *cursor)
{
	char *start = cursor->rest, *end;

	cursor->item.line += cursor->separator == '\n';
	for (; *start != '\0' && strchr(SEPARATORS, *start) != NULL; start++) {
		if (cursor->keeps_tilde && *start == '~' && strcspn(start + 1, SEPARATORS) > 0)
			break;
		cursor->item.line += *start == '\n';
	}
	if (*start == '\0')
		return false;
	end = start + 1;
	if (*start == '"' || *start == '\'')
		end += strcspn(end, *start == '"' ? "\"\n" : "'\n");
	end += strcspn(end, SEPARATORS);
	cursor->item.text = start;
	cursor->separator = *end;
	cursor->rest = end + (*end != '\0');
	*end = '\0';
	return true;
}

/* Detects an item such as "/a:/b", or a whole list inside one pair of quotes. */
static bool
looks_like_several_paths(const char *text)
{
	for (; (text = strpbrk(text, ":;" SEPARATORS)) != NULL; text++)
		if (text[1] == '/')
			return true;
	return false;
}

/* Returns the rest of a message for value_error(), or NULL if the item looks like one path. */
static const char *
dir_syntax_error(const char *text, bool last)
{
	if (text[0] == '~')
		return "starts with \"~\", which is not expanded; give the whole path";
	if (text[0] != '/' && text[0] != '"' && text[0] != '\'')
		return "must start with \"/\"; put quotes around a path with a space, a comma or "
		       "\"~\" in it";
	if (looks_like_several_paths(text))
		return "looks like several paths; separate them with commas, outside any quotes";
	if (!last && strchr("#;", text[strlen(text) - 1]) != NULL)
		return "may end in a comment; separate paths with commas, and put a space before a "
		       "comment";
	return NULL;
}

static bool
check_no_overlap(const struct config_paths *list, const struct value_input *item)
{
	for (size_t i = 0; i < list->count; i++) {
		const char *other = list->paths[i];
		bool holds = path_below(other, item->text) != NULL;

		if (strcmp(item->text, other) == 0)
			return value_error(item, "is listed twice; remove one");
		if (holds || path_below(item->text, other) != NULL)
			return value_error(item, "%s \"%s\"; give one directory for each disk",
					   holds ? "holds" : "is inside", ESCAPED(other));
	}
	return true;
}

static bool
add_dir(struct config_paths *list, struct value_input *item, bool last)
{
	const char *errmsg = dir_syntax_error(item->text, last);
	char *path = NULL;

	if (errmsg != NULL)
		return value_error(item, "%s", errmsg);
	if (!value_parse_path(item, &path))
		return false;
	if (!check_no_overlap(list, item)) {
		free(path);
		return false;
	}
	list->paths[list->count++] = path;
	return true;
}

static bool
is_none(const char *text)
{
	char word[32];
	bool quoted;

	if (snprintf(word, sizeof(word), "%s", text + strspn(text, "\n")) >= (int)sizeof(word))
		return false;
	word[strcspn(word, "#;")] = '\0';
	return spelling_equal(syntax_unquote(word, &quoted), VALUE_NONE);
}

static bool
parse_dirs(struct value_input *input, void *field)
{
	struct list_cursor cursor = { *input, input->text, .keeps_tilde = true };
	struct config_paths *list = field;
	bool ok = true;

	if (is_none(input->text))
		return true;
	list->count = 0;
	if ((list->paths = calloc(CONFIG_MAX_DIRS, sizeof(char *))) == NULL)
		return config_errors_no_memory(input->errors);
	while (next_item(&cursor)) {
		if (list->count == CONFIG_MAX_DIRS)
			return value_error(&cursor.item, "goes past the limit of %d directories",
					   CONFIG_MAX_DIRS);
		ok = add_dir(list, &cursor.item, cursor.separator == '\0') && ok;
	}
	if (ok && list->count == 0)
		return config_errors_add(input->errors, input->line,
					 "\"%s\" lists no directory; give one, or " VALUE_NONE,
					 input->key);
	return ok;
}

static void
print_dirs(const struct value_type *type, const void *field, FILE *out)
{
	const struct config_paths *list = field;

	if (list->count == 0)
		fputs(VALUE_NONE, out);
	for (size_t i = 0; i < list->count; i++) {
		fputs(i > 0 ? ", " : "", out);
		value_print_text(type, &list->paths[i], out);
	}
}

static void
free_dirs(void *field)
{
	struct config_paths *list = field;

	for (size_t i = 0; i < list->count; i++)
		free(list->paths[i]);
	free(list->paths);
}

const struct value_type value_dirs_type = { VALUE_LIST(parse_dirs, print_dirs, free_dirs),
					    .max = CONFIG_MAX_PATH };

/* Returns 0 or an errno, which is ENOENT for an unknown name. */
static int
lookup_id(bool is_group, const char *name, char *buffer, size_t size, uint32_t *id)
{
	struct passwd user, *found_user = NULL;
	struct group group, *found_group = NULL;
	int error = is_group ? getgrnam_r(name, &group, buffer, size, &found_group)
			     : getpwnam_r(name, &user, buffer, size, &found_user);

	if (found_user == NULL && found_group == NULL)
		return error != 0 ? error : ENOENT;
	*id = is_group ? group.gr_gid : user.pw_uid;
	return 0;
}

static bool
resolve_name(bool is_group, const struct value_input *item, uint32_t *id)
{
	int error = ERANGE;

	for (size_t size = 4096; error == ERANGE && size <= MAX_ENTRY_SIZE; size *= 4) {
		char *buffer = malloc(size);

		if (buffer == NULL)
			return config_errors_no_memory(item->errors);
		error = lookup_id(is_group, item->text, buffer, size, id);
		free(buffer);
	}
	if (error == ENOENT)
		return value_error(item, "is not a %s on this host; give a name or a number",
				   is_group ? "group" : "user");
	return error == 0 ||
	       value_error(item, "cannot be looked up: %s; give its number", strerror(error));
}

static bool
add_id(bool is_group, const struct value_input *item, struct config_ids *list)
{
	uint32_t *id = &list->ids[list->count];
	uint64_t number;

	if (item->text[strspn(item->text, "0123456789")] != '\0') {
		if (!resolve_name(is_group, item, id))
			return false;
	} else if ((number = strtoull(item->text, NULL, 10)) > UINT32_MAX) {
		return value_error(item, "is out of range; give 0 to %" PRIu32, UINT32_MAX);
	} else {
		*id = (uint32_t)number;
	}
	list->count++;
	return true;
}

static bool
parse_ids(struct value_input *input, void *field)
{
	struct list_cursor cursor = { *input, input->text, .keeps_tilde = false };
	struct value_input *item = &cursor.item;
	struct config_ids *list = field;
	bool ok = true, none = false, quoted;
	unsigned items = 0;

	if ((list->ids = calloc(strlen(input->text) / 2 + 1, sizeof(*list->ids))) == NULL)
		return config_errors_no_memory(input->errors);
	for (; next_item(&cursor); items++) {
		item->text = syntax_unquote(item->text, &quoted);
		if (*item->text == '\0')
			ok = value_error(item, "is empty; give a name or a number");
		else if (strchr(item->text, ',') != NULL)
			ok = value_error(item, "is a list inside quotes; remove the quotes");
		else if (spelling_equal(item->text, VALUE_NONE))
			none = true;
		else
			ok = add_id(input->type == &value_gids_type, item, list) && ok;
	}
	if (items == 0 || (none && items > 1))
		return config_errors_add(input->errors, input->line,
					 "\"%s\" takes names and numbers, or " VALUE_NONE " alone",
					 input->key);
	return ok;
}

static void
print_ids(const struct value_type *type, const void *field, FILE *out)
{
	const struct config_ids *list = field;

	(void)type;
	if (list->count == 0)
		fputs(VALUE_NONE, out);
	for (size_t i = 0; i < list->count; i++)
		fprintf(out, "%s%" PRIu32, i == 0 ? "" : i % 8 == 0 ? ",\n\t" : ", ", list->ids[i]);
}

static void
free_ids(void *field)
{
	free(((struct config_ids *)field)->ids);
}

const struct value_type value_uids_type = { VALUE_LIST(parse_ids, print_ids, free_ids) };
const struct value_type value_gids_type = { VALUE_LIST(parse_ids, print_ids, free_ids) };
