#include "proxy/config/syntax.h"

#include <stdio.h>
#include <string.h>

#include "proxy/lib/escape.h"

#define MAX_KEY_SIZE 128
#define WORD_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-."
#define NO_BREAK_SPACE "\xc2\xa0"

struct syntax_scanner {
	const struct syntax_handler *handler;
	void *context;
	struct config_errors *errors;
	unsigned line;

	/* While `value` is not NULL, these hold an assignment that later lines may continue. */
	char *key, *value, *value_end;
	unsigned first_line, last_line;
};

static bool
is_one_of(char c, const char *set)
{
	return c != '\0' && strchr(set, c) != NULL;
}

static char *
trim_end(char *text, const char *set)
{
	size_t length = strlen(text);

	while (length > 0 && is_one_of(text[length - 1], set))
		text[--length] = '\0';
	return text;
}

static char *
trim(char *text)
{
	return trim_end(text + strspn(text, SYNTAX_BLANKS), SYNTAX_BLANKS);
}

char *
syntax_unquote(char *value, bool *quoted)
{
	size_t length = strlen(trim_end(value, ",;" SYNTAX_BLANKS));

	*quoted = length >= 2 && is_one_of(value[0], "\"'") && value[length - 1] == value[0];
	if (!*quoted)
		return value;
	value[length - 1] = '\0';
	return value + 1;
}

/*
 * Cuts off the line's comment, in place. Outside quotes, it also turns no-break spaces into plain
 * ones, as text that is copied from a web page often has them.
 */
static void
strip_comment(char *line)
{
	char previous = ' ', quote = '\0';
	char *out = line;

	for (const char *in = line; *in != '\0'; in++) {
		char c = *in;

		if (quote != '\0') {
			if (c == quote)
				quote = '\0';
		} else if (strncmp(in, NO_BREAK_SPACE, 2) == 0) {
			c = ' ';
			in++;
		} else if (is_one_of(c, "#;") && is_one_of(previous, "\"'" SYNTAX_BLANKS)) {
			break;
		} else if (is_one_of(c, "\"'") && is_one_of(previous, "=:," SYNTAX_BLANKS)) {
			quote = c;
		}
		previous = *out++ = c;
	}
	*out = '\0';
}

static void
end_assignment(struct syntax_scanner *scanner)
{
	if (scanner->value != NULL)
		scanner->handler->key(scanner->context, scanner->first_line, scanner->key,
				      scanner->value);
	scanner->value = NULL;
}

/* Returns the "]" that ends the header, or NULL. A section's name may itself contain "]". */
static char *
find_header_end(char *text)
{
	char *last = strrchr(text, ']');

	if (last != NULL && last[1] == '\0')
		return last;
	for (char *end = text; (end = strchr(end, ']')) != NULL; end++)
		if (is_one_of(end[1], "#;"))
			return end;
	return NULL;
}

static void
scan_header(struct syntax_scanner *scanner, char *text)
{
	char *end = find_header_end(text), *kind, *name;

	/* Report the missing bracket and open the section anyway, so that its keys are checked. */
	if (end == NULL) {
		config_errors_add(scanner->errors, scanner->line,
				  "the section header \"%s\" must end with \"]\"", ESCAPED(text));
		end = strchrnul(text, ']');
	}
	*end = '\0';
	kind = trim(text + 1);
	name = kind + strcspn(kind, SYNTAX_BLANKS);
	if (*name != '\0')
		*name++ = '\0';
	scanner->handler->section(scanner->context, scanner->line, kind, trim(name));
}

/*
 * Accepts "key = value" and "key: value". The colon needs a blank after it, which distinguishes it
 * from an IPv6 address.
 */
static bool
is_assignment(const char *text)
{
	const char *colon = text + strspn(text, WORD_CHARACTERS);

	colon += strspn(colon, SYNTAX_BLANKS);
	if (colon[0] == ':' && (colon[1] == '\0' || is_one_of(colon[1], SYNTAX_BLANKS)))
		return true;
	return text[strcspn(text, "=#;")] == '=';
}

static void
scan_assignment(struct syntax_scanner *scanner, char *text)
{
	char *separator = strpbrk(text, "=:");

	if (!is_assignment(text) || separator == text) {
		config_errors_add(
			scanner->errors, scanner->line,
			"\"%s\" is neither \"key = value\" nor a [section]; "
			"indent a line to go on with a list, or start it with # for a comment",
			ESCAPED(text));
		return;
	}
	*separator = '\0';
	scanner->key = trim(text);
	scanner->value = trim(separator + 1);
	scanner->value_end = strchr(scanner->value, '\0');
	scanner->first_line = scanner->last_line = scanner->line;
}

/* A line that starts with a bracketed IPv6 address, such as [fd00::1], is not a header. */
static bool
is_header(const char *text)
{
	return text[0] == '[' && text[1 + strspn(text + 1, "0123456789abcdefABCDEF")] != ':';
}

static bool
is_continuation(const struct syntax_scanner *scanner, const char *text)
{
	size_t length = strcspn(text, SYNTAX_BLANKS);
	char word[MAX_KEY_SIZE];

	if (scanner->value == NULL || is_header(text) || is_assignment(text))
		return false;
	snprintf(word, sizeof(word), "%.*s", (int)length, text);
	return !scanner->handler->is_key(scanner->context, word);
}

/*
 * Appends a continuation line to the value, in place. This only overwrites text that has been
 * scanned already, which had at least as many line ends as are written here.
 */
static void
continue_value(struct syntax_scanner *scanner, const char *text)
{
	size_t length = strlen(text);

	for (; scanner->last_line < scanner->line; scanner->last_line++)
		*scanner->value_end++ = '\n';
	memmove(scanner->value_end, text, length + 1);
	scanner->value_end += length;
}

static void
scan_line(struct syntax_scanner *scanner, char *line)
{
	char *text;

	strip_comment(line);
	text = trim(line);
	if (*text == '\0')
		return;
	if (text != line && is_continuation(scanner, text)) {
		continue_value(scanner, text);
		return;
	}
	end_assignment(scanner);
	if (is_header(text))
		scan_header(scanner, text);
	else
		scan_assignment(scanner, text);
}

void
syntax_parse(char *text, const struct syntax_handler *handler, void *context,
	     struct config_errors *errors)
{
	struct syntax_scanner scanner = { .handler = handler,
					  .context = context,
					  .errors = errors };

	while (text != NULL) {
		scanner.line++;
		scan_line(&scanner, strsep(&text, "\n"));
	}
	end_assignment(&scanner);
}
