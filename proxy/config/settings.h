/*
 * Every kind of section and every key, declared once. Parsing, defaults, printing and freeing all
 * follow these tables, and a unit test holds the manual to them. Any thread.
 */
#ifndef PROXY_CONFIG_SETTINGS_H
#define PROXY_CONFIG_SETTINGS_H

#include <stddef.h>

#include "proxy/config/config.h"
#include "proxy/config/value.h"

#define SECTION_MAX_SETTINGS 32

struct config_setting {
	const char *key;
	size_t offset; /* in the section's object */
	const struct value_type *type;
	const char *default_value; /* the default, as a conf file would give it, or one of these: */
	const char *help;
};

#define SETTING_REQUIRED "required"
#define SETTING_SECTION_NAME "NAME"
#define SETTING_INHERITED "inherited" /* the section's check fills it in */

struct parsed_section;

struct section_kind {
	const char *name;
	const struct config_setting *settings; /* up to one with no key */

	/*
	 * A kind with no name type has one object. Unless it is optional, that exists even if the
	 * file has no such section.
	 */
	bool optional;
	const struct value_type *name_type;
	size_t name_offset; /* of a char * */
	size_t max_count;

	/* Returns a new object of zeros, or NULL for lack of memory. Earlier ones may move. */
	void *(*add)(struct config *config);
	/* Returns NULL past the last. */
	const void *(*get)(const struct config *config, size_t index);
	/* Rules that span keys, applied once the file is read and if the section has no error. */
	void (*validate)(const struct parsed_section *section, struct config *config,
			 struct config_errors *errors);
};

/* One section of a file that is being read. */
struct parsed_section {
	const struct section_kind *kind;
	size_t index;                             /* among those of its kind */
	unsigned line;                            /* 0 if the file leaves it out */
	unsigned key_lines[SECTION_MAX_SETTINGS]; /* of each setting, or 0 */
	bool has_error;
};

/* Up to one with no kind. */
extern const struct section_kind settings_section_kinds[];

/* Both return NULL for an unknown word. */
const struct section_kind *settings_find_kind(const char *kind);
const struct config_setting *settings_find(const struct section_kind *kind, const char *key);

/* The line that set this key of the section, or 0. */
unsigned settings_key_line(const struct parsed_section *section, const char *key);

#endif
