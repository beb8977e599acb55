/*
 * Splits a conf file's text into section headers and keys with their values, and knows nothing of
 * what they mean. Any thread.
 */
#ifndef PROXY_CONFIG_SYNTAX_H
#define PROXY_CONFIG_SYNTAX_H

#include <stdbool.h>

#include "proxy/config/config_errors.h"

#define SYNTAX_BLANKS " \t\f\v"

/* Strings lie in the text, without comments or outer blanks, and a handler may change them. */
struct syntax_handler {
	/* The name is "" if there is none. */
	void (*section)(void *context, unsigned line, const char *kind, char *name);
	/* A value that goes on has a "\n" for each line passed, so that an item's line is known. */
	void (*key)(void *context, unsigned line, const char *key, char *value);
	/* Tells an indented key that lacks its "=" from more of a list. */
	bool (*is_key)(void *context, const char *word);
};

void syntax_parse(char *text, const struct syntax_handler *handler, void *context,
		  struct config_errors *errors);

/* Takes off a pair of quotes, or else trailing commas and semicolons, in place. */
char *syntax_unquote(char *value, bool *quoted);

#endif
