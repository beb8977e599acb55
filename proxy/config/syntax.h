/*
 * Splits the text of a conf file into section headers, keys and values, without knowing what they
 * mean. Any thread may call these functions.
 *
 * An INI library will not do: the conf file has lines of any length, indented keys, and lists that
 * continue on indented lines, and all its errors are reported at once.
 */
#ifndef PROXY_CONFIG_SYNTAX_H
#define PROXY_CONFIG_SYNTAX_H

#include <stdbool.h>

#include "proxy/config/config_errors.h"

#define SYNTAX_BLANKS " \t\f\v"

/*
 * The callbacks of syntax_parse(). Their strings point into the text and have no comments or outer
 * blanks. A callback may modify them.
 */
struct syntax_handler {
	/* Called for each header. `name` is "" if the header has none. */
	void (*section)(void *context, unsigned line, const char *kind, char *name);
	/*
	 * Called for each assignment. A value that continues on further lines has one "\n" for each
	 * line end, so that the line of any list item can be computed.
	 */
	void (*key)(void *context, unsigned line, const char *key, char *value);
	/*
	 * Returns whether `word` is a key of the current section. An indented line that starts with
	 * a key is an assignment that lacks its "=", and not the continuation of a list.
	 */
	bool (*is_key)(void *context, const char *word);
};

/* Scans `text`, which it overwrites. Malformed lines are added to `errors` and skipped. */
void syntax_parse(char *text, const struct syntax_handler *handler, void *context,
		  struct config_errors *errors);

/*
 * Removes trailing commas, semicolons and blanks, and then one pair of quotes, in place. Returns
 * the start of the result.
 */
char *syntax_unquote(char *value, bool *quoted);

#endif
