#include "proxy/config/dir_list.h"

#include <stdlib.h>
#include <string.h>

#include "nfs/path.h"
#include "proxy/config/config.h"
#include "proxy/config/syntax.h"
#include "proxy/lib/escape.h"
#include "proxy/lib/spelling.h"

#define SEPARATORS ",~\n" SYNTAX_BLANKS

static const struct value_type dir_type = { VALUE_PATH(CONFIG_MAX_PATH) };

static bool
is_quote(char c)
{
	return c == '"' || c == '\'';
}

/*
 * Returns the length of the item at the start of `text`. The first character never counts as a
 * separator, so that "~/cache" stays one item.
 */
static size_t
item_length(const char *text)
{
	size_t length = 1;

	if (is_quote(text[0]))
		length += strcspn(text + 1, text[0] == '"' ? "\"\n" : "'\n");
	return length + strcspn(text + length, SEPARATORS);
}

/*
 * "~" is also a list separator. If it were skipped here, "~/cache" would silently become "/cache".
 */
static bool
starts_with_home_dir(const char *text)
{
	return text[0] == '~' && strcspn(text + 1, SEPARATORS) > 0;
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

/*
 * Returns the rest of an error message for value_error(), or NULL if the item looks like one path.
 */
static const char *
dir_syntax_error(const char *text, bool last)
{
	if (text[0] == '~')
		return "starts with \"~\", which is not expanded; give the whole path";
	if (text[0] != '/' && !is_quote(text[0]))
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
is_inside(const char *path, const char *parent)
{
	return path_below(path, parent) != NULL;
}

static bool
check_no_overlap(const struct config_paths *list, const struct value_input *item)
{
	for (size_t i = 0; i < list->count; i++) {
		const char *other = list->paths[i];

		if (strcmp(item->text, other) == 0)
			return value_error(item, "is listed twice; remove one");
		if (is_inside(item->text, other) || is_inside(other, item->text))
			return value_error(item, "%s \"%s\"; give one directory for each disk",
					   is_inside(other, item->text) ? "holds" : "is inside",
					   ESCAPED(other));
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
	if (!dir_type.parse(&dir_type, item, &path))
		return false;
	if (!check_no_overlap(list, item)) {
		free(path);
		return false;
	}
	list->paths[list->count++] = path;
	return true;
}

static bool
add_dirs(struct config_paths *list, const struct value_input *input)
{
	struct value_input item = *input;
	bool ok = true;

	for (char *next = input->text; *next != '\0';) {
		char separator;

		if (strchr(SEPARATORS, *next) != NULL && !starts_with_home_dir(next)) {
			item.line += *next++ == '\n';
			continue;
		}
		item.text = next;
		next += item_length(next);
		separator = *next;
		if (separator != '\0')
			*next++ = '\0';
		if (list->count == CONFIG_MAX_DIRS)
			return value_error(&item, "goes past the limit of %d directories",
					   CONFIG_MAX_DIRS);
		ok = add_dir(list, &item, separator == '\0') && ok;
		item.line += separator == '\n';
	}
	if (ok && list->count == 0)
		return config_errors_add(input->errors, input->line,
					 "\"%s\" lists no directory; give one, or " VALUE_NONE,
					 input->key);
	return ok;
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
parse_dirs(const struct value_type *type, struct value_input *input, void *field)
{
	struct config_paths *list = field;

	(void)type;
	if (is_none(input->text))
		return true;
	list->count = 0;
	if ((list->paths = calloc(CONFIG_MAX_DIRS, sizeof(char *))) == NULL)
		return config_errors_no_memory(input->errors);
	return add_dirs(list, input);
}

static void
print_dirs(const struct value_type *type, const void *field, FILE *out)
{
	const struct config_paths *list = field;

	(void)type;
	if (list->count == 0)
		fputs(VALUE_NONE, out);
	for (size_t i = 0; i < list->count; i++) {
		fputs(i > 0 ? ", " : "", out);
		dir_type.print(&dir_type, &list->paths[i], out);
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

const struct value_type dir_list_type = {
	.parse = parse_dirs,
	.print = print_dirs,
	.destroy = free_dirs,
	.is_list = true,
};
