#include "proxy/config/value.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "nfs/path.h"
#include "proxy/config/config.h"
#include "proxy/config/syntax.h"
#include "proxy/lib/escape.h"
#include "proxy/lib/spelling.h"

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
value_parse_boolean(const struct value_type *type, struct value_input *input, void *field)
{
	static const char *const pairs[] = { "yes", "no", "true", "false", "on",
					     "off", "1",  "0",    NULL };
	unsigned index = 0;

	(void)type;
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
value_parse_choice(const struct value_type *type, struct value_input *input, void *field)
{
	return parse_word(type->words, input, field);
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

bool
value_parse_quantity(const struct value_type *type, struct value_input *input, void *field)
{
	static const char *const forms[] = {
		[QUANTITY_COUNT] = "a whole number",
		[QUANTITY_SIZE] = "a size, such as 512M or 1.5G",
		[QUANTITY_TIME] = "a time, such as 500ms or 1.5s",
		[QUANTITY_SHARE] = "a percentage, such as 5% or 0.5%",
	};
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
value_parse_amount(const struct value_type *type, struct value_input *input, void *field)
{
	struct config_amount *amount = field;
	uint64_t share = 0;

	if (input->text[strcspn(input->text, "%#;")] != '%')
		return value_parse_quantity(type, input, &amount->bytes);
	if (!value_parse_quantity(type->is_reserve ? &reserved_percentage : &percentage, input,
				  &share))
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

bool
value_is_null_word(const struct value_type *type, const struct value_input *input)
{
	return type->null_word != NULL && spelling_equal(input->text, type->null_word);
}

static bool
store_text(const struct value_type *type, const struct value_input *input, char **field)
{
	if (strlen(input->text) > type->max)
		return value_error(input, "is too long: %zu bytes, where the limit is %" PRIu64,
				   strlen(input->text), type->max);
	if ((*field = strdup(input->text)) == NULL)
		return config_errors_no_memory(input->errors);
	return true;
}

bool
value_parse_label(const struct value_type *type, struct value_input *input, void *field)
{
	bool quoted;

	input->text = syntax_unquote(input->text, &quoted);
	if (value_is_null_word(type, input))
		return true;
	if (input->text[0] == '\0')
		return value_error(input, "is empty; give it a name");
	if (strchr(input->text, '"') != NULL || input->text[0] == '\'')
		return value_error(input, "has a stray quote");
	if (!escape_is_printable(input->text))
		return value_error(input, "has a control character, or is not UTF-8");
	return store_text(type, input, field);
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
value_parse_path(const struct value_type *type, struct value_input *input, void *field)
{
	const char *errmsg;
	bool quoted;

	input->text = syntax_unquote(input->text, &quoted);
	if (value_is_null_word(type, input))
		return true;
	if ((errmsg = path_syntax_error(input->text, quoted)) != NULL)
		return value_error(input, "%s", errmsg);
	path_normalize(input->text + 1);
	return store_text(type, input, field);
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
