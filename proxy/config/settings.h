/*
 * The tables that declare every kind of section and every key. Parsing, defaults, printing, freeing
 * and the conf reference all follow these tables. Any thread may read them.
 *
 * To add a key:
 * 1. Add a field to its struct in config.h, and a row to its table in settings.c.
 * 2. Read the field at each use, as in export->config->read_only, and a reload needs no more code.
 *    If only a restart can change the key, list it in restart_settings in reload_plan.c, and in
 *    doc/operations.md. Tests that build a struct by hand, such as choose_export() in
 *    tests/fuzz/fuzz_message.h, have 0 in the field and not its default.
 * 3. Run `make update-docs` in a build directory, which adds the key to doc/settings.md and the man
 *    page.
 * 4. Add examples to tests/unit/config/test_config.c. Those that span several lines follow the
 *    order of the table.
 */
#ifndef PROXY_CONFIG_SETTINGS_H
#define PROXY_CONFIG_SETTINGS_H

#include <stddef.h>

#include "proxy/config/config.h"
#include "proxy/config/value.h"

#define SECTION_MAX_SETTINGS 32

/* One key of the conf file. */
struct config_setting {
	const char *key;
	size_t offset; /* of the field within the section's struct */
	const struct value_type *type;
	const char *default_value; /* in the conf file's syntax, or a SETTING_ marker */
	const char *help;
};

/* These markers take the place of a default value. */
#define SETTING_REQUIRED "required"
#define SETTING_SECTION_NAME "NAME"
#define SETTING_INHERITED "inherited" /* filled in by the section's validate() */

struct parsed_section;

/* One kind of section, such as [export NAME] or [proxy]. */
struct section_kind {
	const char *name;
	const struct config_setting *settings; /* ends with a NULL key */
	const struct value_type *name_type;    /* NULL for a kind that has at most one section */
	size_t name_offset;                    /* of the char * that holds the section's name */
	size_t max_count;

	/*
	 * struct config points to an array of structs of this size, and counts them if they have
	 * names. With a size of 0, the settings are fields of struct config itself, and have their
	 * defaults even if the file omits the section.
	 */
	size_t size, array_offset, count_offset;

	void (*validate)(const struct parsed_section *section); /* see validate.h; or NULL */
};

/* Records where a section and its keys are in the file, for error messages. */
struct parsed_section {
	struct config *config;
	struct config_errors *errors;
	const struct section_kind *kind;
	size_t index;  /* among the sections of its kind */
	unsigned line; /* of the header; 0 if the file omits the section */
	unsigned key_lines[SECTION_MAX_SETTINGS]; /* the line of each key, or 0 */
	bool has_error;
};

/* The array ends with a NULL name. */
extern const struct section_kind settings_section_kinds[];

/* These two compare as spelling_equal() does, and return NULL for an unknown word. */
const struct section_kind *settings_find_kind(const char *name);
const struct config_setting *settings_find(const struct section_kind *kind, const char *key);

#endif
