/*
 * The types of conf values. A type says how a value is parsed, printed and freed. Those for hosts
 * and addresses have files of their own. Any thread may call these functions.
 */
#ifndef PROXY_CONFIG_VALUE_H
#define PROXY_CONFIG_VALUE_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include "proxy/config/config_errors.h"
#include "proxy/lib/quantity.h"

#define VALUE_AUTO "auto"
#define VALUE_FOREVER "forever"
#define VALUE_NONE "none"

/* The text of one value, and its place in the file for error messages. */
struct value_input {
	const struct value_type *type;
	struct config_errors *errors;
	unsigned line;
	const char *key;
	char *text; /* a parser may modify it */
};

struct value_type {
	/*
	 * Parses input->text into `field`, which starts out zeroed. On failure, it adds an error to
	 * input->errors and returns false.
	 */
	bool (*parse)(struct value_input *input, void *field);
	void (*print)(const struct value_type *type, const void *field, FILE *out);
	void (*destroy)(void *field); /* or NULL */
	bool is_list;                 /* the value may continue on indented lines */

	enum quantity_kind quantity;
	uint64_t min, max;
	bool accepts_auto;        /* "auto" is stored as CONFIG_AUTO */
	const char *forever_word; /* the word that is stored as CONFIG_FOREVER, or NULL */
	bool accepts_none;        /* "none" is stored as CONFIG_UNLIMITED */
	bool is_reserve;          /* an amount to leave free, which may be 0 but not 100% */
	const char *const *words;
	const char *null_word; /* for text, the word that is stored as NULL, if any */
};

/* Reports an error of the form 'KEY: "TEXT" MESSAGE', and returns false. */
bool value_error(const struct value_input *input, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

/* Each of the following macros initializes a struct value_type. */

/* The field is a bool. */
#define VALUE_BOOLEAN .parse = value_parse_boolean, .print = value_print_boolean
/* The field is an enum. `list` has the word of each enumerator in order, and ends with NULL. */
#define VALUE_CHOICE(list) .parse = value_parse_choice, .print = value_print_choice, .words = (list)
/* The field is an unsigned for a count, and a 64-bit integer for a size or a time. */
#define VALUE_QUANTITY(kind, low, high)                                                            \
	.parse = value_parse_quantity, .print = value_print_quantity, .quantity = (kind),          \
	.min = (low), .max = (high)
/* The field is a struct config_amount: a percentage, or a size within the given range. */
#define VALUE_AMOUNT(low, high)                                                                    \
	.parse = value_parse_amount, .print = value_print_amount, .quantity = QUANTITY_SIZE,       \
	.min = (low), .max = (high)
/* The field is a char * with any printable text. */
#define VALUE_LABEL(max_length)                                                                    \
	.parse = value_parse_label, .print = value_print_text, .destroy = value_free_text,         \
	.max = (max_length)
/* The field is a char * with an absolute path, normalized as by path_normalize(). */
#define VALUE_PATH(max_length)                                                                     \
	.parse = value_parse_path, .print = value_print_text, .destroy = value_free_text,          \
	.max = (max_length)
/* The value is a list. */
#define VALUE_LIST(parser, printer, destructor)                                                    \
	.parse = (parser), .print = (printer), .destroy = (destructor), .is_list = true

/*
 * The field is a struct config_paths: directories, none of which contains another. Its `paths` is
 * NULL only for "none", so that validate_rule() does not report an invalid list as missing too.
 */
extern const struct value_type value_dirs_type;

/* The field is a struct config_ids. Parsing looks names up with NSS, which can block on LDAP. */
extern const struct value_type value_uids_type, value_gids_type;

/* These are public only because the macros above name them, and for types that build on them. */
bool value_parse_boolean(struct value_input *input, void *field);
bool value_parse_choice(struct value_input *input, void *field);
bool value_parse_quantity(struct value_input *input, void *field);
bool value_parse_amount(struct value_input *input, void *field);
bool value_parse_label(struct value_input *input, void *field);
bool value_parse_path(struct value_input *input, void *field);
void value_print_boolean(const struct value_type *type, const void *field, FILE *out);
void value_print_choice(const struct value_type *type, const void *field, FILE *out);
void value_print_quantity(const struct value_type *type, const void *field, FILE *out);
void value_print_amount(const struct value_type *type, const void *field, FILE *out);
void value_print_text(const struct value_type *type, const void *field, FILE *out);
void value_free_text(void *field);

#endif
