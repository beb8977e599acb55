/* The types that a setting's value can have: how each is read, printed and freed. Any thread. */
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

struct value_input {
	struct config_errors *errors;
	unsigned line;
	const char *key;
	char *text; /* a parser may change it */
};

struct value_type {
	/* The field starts as zeros. Reports why when it returns false. */
	bool (*parse)(const struct value_type *type, struct value_input *input, void *field);
	void (*print)(const struct value_type *type, const void *field, FILE *out);
	void (*destroy)(void *field); /* or NULL */
	bool is_list;                 /* may go on over indented lines */

	enum quantity_kind quantity;
	uint64_t min, max;
	bool accepts_auto;        /* takes "auto", as CONFIG_AUTO */
	const char *forever_word; /* or NULL; the word that it takes as CONFIG_FOREVER */
	bool accepts_none;        /* takes "none", as CONFIG_UNLIMITED */
	bool is_reserve; /* an amount to set aside, which may be nothing but not the whole */
	const char *const *words;
	const char *null_word; /* for text: a word that it takes as NULL, if any */
};

/* Reports the key and the text, followed by what is wrong with it, and returns false. */
bool value_error(const struct value_input *input, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

/* Each of these initializes a struct value_type, for a field of the C type named. */

/* bool */
#define VALUE_BOOLEAN .parse = value_parse_boolean, .print = value_print_boolean
/* an enum; the words are in its order, and end with NULL */
#define VALUE_CHOICE(list) .parse = value_parse_choice, .print = value_print_choice, .words = (list)
/* unsigned for a count, a 64-bit integer for a size or a time */
#define VALUE_QUANTITY(kind, least, most)                                                          \
	.parse = value_parse_quantity, .print = value_print_quantity, .quantity = (kind),          \
	.min = (least), .max = (most)
/* struct config_amount; the range is that of a size */
#define VALUE_AMOUNT(least, most)                                                                  \
	.parse = value_parse_amount, .print = value_print_amount, .quantity = QUANTITY_SIZE,       \
	.min = (least), .max = (most)
/* char *: any printable text */
#define VALUE_LABEL(longest)                                                                       \
	.parse = value_parse_label, .print = value_print_text, .destroy = value_free_text,         \
	.max = (longest)
/* char *: absolute, with no ".", "..", doubled or trailing slash */
#define VALUE_PATH(longest)                                                                        \
	.parse = value_parse_path, .print = value_print_text, .destroy = value_free_text,          \
	.max = (longest)

/* Whether the text is the type's word for NULL. */
bool value_is_null_word(const struct value_type *type, const struct value_input *input);

bool value_parse_boolean(const struct value_type *type, struct value_input *input, void *field);
bool value_parse_choice(const struct value_type *type, struct value_input *input, void *field);
bool value_parse_quantity(const struct value_type *type, struct value_input *input, void *field);
bool value_parse_amount(const struct value_type *type, struct value_input *input, void *field);
bool value_parse_label(const struct value_type *type, struct value_input *input, void *field);
bool value_parse_path(const struct value_type *type, struct value_input *input, void *field);
void value_print_boolean(const struct value_type *type, const void *field, FILE *out);
void value_print_choice(const struct value_type *type, const void *field, FILE *out);
void value_print_quantity(const struct value_type *type, const void *field, FILE *out);
void value_print_amount(const struct value_type *type, const void *field, FILE *out);
void value_print_text(const struct value_type *type, const void *field, FILE *out);
void value_free_text(void *field);

#endif
