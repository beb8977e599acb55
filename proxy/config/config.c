#include "proxy/config/config.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <xxhash.h>

#include "proxy/config/config_text.h"
#include "proxy/config/settings.h"
#include "proxy/config/syntax.h"
#include "proxy/config/validate.h"
#include "proxy/lib/escape.h"
#include "proxy/lib/spelling.h"

#define TITLE_SIZE (2 * ESCAPED_SIZE + sizeof("[ ]"))

struct config_parser {
	struct config *config;
	struct config_errors *errors;
	struct parsed_section *sections;
	size_t section_count;
	bool seen_header;

	/* The section that is being read. It is NULL after a header that was refused. */
	struct parsed_section *section;
	char *object;
	char title[TITLE_SIZE];
	bool suggested[SECTION_MAX_SETTINGS]; /* the key was suggested for a misspelt one */
};

static char *
section_array(const struct section_kind *kind, const struct config *config)
{
	char *array;

	memcpy(&array, (const char *)config + kind->array_offset, sizeof(array));
	return array;
}

/* Returns the struct of a section, or NULL if `index` is past the last one of its kind. */
static char *
section_object(const struct section_kind *kind, const struct config *config, size_t index)
{
	char *array = kind->size > 0 ? section_array(kind, config) : (char *)config;
	size_t count = kind->name_type != NULL
			       ? *(const size_t *)((const char *)config + kind->count_offset)
			       : 1;

	return array != NULL && index < count ? array + index * kind->size : NULL;
}

/*
 * Returns a zeroed struct for the new section `index`, or NULL if memory runs out. The structs of
 * earlier sections may move.
 */
static char *
add_section_object(const struct section_kind *kind, struct config *config, size_t index)
{
	char *array;

	if (kind->size == 0)
		return (char *)config;
	if ((array = reallocarray(section_array(kind, config), index + 1, kind->size)) == NULL)
		return NULL;
	memcpy((char *)config + kind->array_offset, &array, sizeof(array));
	if (kind->name_type != NULL)
		*(size_t *)((char *)config + kind->count_offset) = index + 1;
	return memset(array + index * kind->size, 0, kind->size);
}

static const char *
section_name(const struct section_kind *kind, const void *object)
{
	return kind->name_type != NULL ? *(char *const *)((const char *)object + kind->name_offset)
				       : NULL;
}

static void
assign_value(struct config_parser *parser, const struct config_setting *setting, unsigned line,
	     char *text)
{
	struct value_input input = { setting->type, parser->errors, line, setting->key, text };
	const char *continuation = strchr(text, '\n');
	bool ok;

	if (*text == '\0')
		ok = config_errors_add(parser->errors, line, "\"%s\" has no value. %s",
				       setting->key, setting->help);
	else if (continuation != NULL && !setting->type->is_list)
		ok = config_errors_add(
			parser->errors, line + (unsigned)strspn(continuation, "\n"),
			"\"%s\" is not \"key = value\", and \"%s\" above it takes no list",
			ESCAPED(continuation + strspn(continuation, "\n")), setting->key);
	else
		ok = setting->type->parse(&input, parser->object + setting->offset);
	if (!ok)
		parser->section->has_error = true;
}

/* Gives a key that the section omits its default value, or reports it if it is required. */
static void
assign_default(struct config_parser *parser, const struct config_setting *setting)
{
	struct parsed_section *section = parser->section;
	const char *name = section_name(section->kind, parser->object);
	char *text;

	if (strcmp(setting->default_value, SETTING_INHERITED) == 0)
		return;
	if (strcmp(setting->default_value, SETTING_REQUIRED) == 0) {
		section->has_error = true;
		if (!parser->suggested[setting - section->kind->settings])
			config_errors_add(parser->errors, section->line, "%s needs \"%s\". %s",
					  parser->title, setting->key, setting->help);
	} else if (strcmp(setting->default_value, SETTING_SECTION_NAME) == 0) {
		if (name != NULL &&
		    (*(char **)(parser->object + setting->offset) = strdup(name)) == NULL)
			config_errors_no_memory(parser->errors);
	} else if ((text = strdup(setting->default_value)) == NULL) {
		config_errors_no_memory(parser->errors);
	} else {
		assign_value(parser, setting, section->line, text);
		free(text);
	}
}

/* Ends the current section, if there is one, and fills in its defaults. */
static void
close_section(struct config_parser *parser)
{
	const struct parsed_section *section = parser->section;

	for (size_t i = 0; section != NULL && section->kind->settings[i].key != NULL; i++)
		if (section->key_lines[i] == 0)
			assign_default(parser, &section->kind->settings[i]);
	parser->section = NULL;
}

static size_t
count_sections(const struct config_parser *parser, const struct section_kind *kind)
{
	size_t count = 0;

	for (size_t i = 0; i < parser->section_count; i++)
		count += parser->sections[i].kind == kind;
	return count;
}

static bool
open_section(struct config_parser *parser, const struct section_kind *kind, unsigned line)
{
	size_t index = count_sections(parser, kind);
	struct parsed_section *sections =
		reallocarray(parser->sections, parser->section_count + 1, sizeof(*sections));

	if (sections != NULL)
		parser->sections = sections;
	if (sections == NULL ||
	    (parser->object = add_section_object(kind, parser->config, index)) == NULL)
		return config_errors_no_memory(parser->errors);
	parser->section = &sections[parser->section_count++];
	*parser->section = (struct parsed_section){ parser->config, parser->errors, kind, index,
						    .line = line };
	memset(parser->suggested, 0, sizeof(parser->suggested));
	return true;
}

/*
 * Reports an error and returns true if one of the first `count` sections has this kind and name.
 * `name` is NULL for a kind without names.
 */
static bool
report_if_duplicate(struct config_parser *parser, const struct section_kind *kind, const char *name,
		    size_t count, unsigned line)
{
	for (size_t i = 0; i < count; i++) {
		const struct parsed_section *earlier = &parser->sections[i];
		const char *other;

		if (earlier->kind != kind)
			continue;
		other = section_name(kind, section_object(kind, parser->config, earlier->index));
		if (name == NULL || (other != NULL && strcmp(name, other) == 0)) {
			config_errors_add(parser->errors, line,
					  "duplicate section %s, first on line %u; merge the two",
					  parser->title, earlier->line);
			return true;
		}
	}
	return false;
}

static void
open_named_section(struct config_parser *parser, const struct section_kind *kind, unsigned line,
		   char *name)
{
	struct value_input input = { kind->name_type, parser->errors, line, kind->name, name };

	if (count_sections(parser, kind) == kind->max_count) {
		config_errors_add(parser->errors, line, "%s goes past the limit of %zu %ss",
				  parser->title, kind->max_count, kind->name);
		return;
	}
	if (!open_section(parser, kind, line))
		return;
	if (*name == '\0')
		config_errors_add(parser->errors, line, "%s needs a name: [%s NAME]", parser->title,
				  kind->name);
	else if (kind->name_type->parse(&input, parser->object + kind->name_offset))
		report_if_duplicate(parser, kind, section_name(kind, parser->object),
				    parser->section_count - 1, line);
}

static void
report_unknown_section(struct config_parser *parser, unsigned line, const char *word)
{
	struct spelling spelling = { .typed = word };

	for (const struct section_kind *kind = settings_section_kinds; kind->name != NULL; kind++)
		spelling_add_candidate(&spelling, kind->name);
	if (strchr(word, '/') != NULL)
		config_errors_add(parser->errors, line,
				  "unknown section %s; did you mean [export %s]?", parser->title,
				  ESCAPED(strchr(word, '/')));
	else
		config_errors_add(parser->errors, line, "unknown section %s; %s", parser->title,
				  spelling_hint(&spelling));
}

static void
handle_section(void *context, unsigned line, const char *word, char *name)
{
	const struct section_kind *kind = settings_find_kind(word);
	struct config_parser *parser = context;

	close_section(parser);
	parser->seen_header = true;
	snprintf(parser->title, sizeof(parser->title), "[%s%s%s]", ESCAPED(word),
		 *name != '\0' ? " " : "", ESCAPED(name));
	if (kind == NULL) {
		report_unknown_section(parser, line, word);
	} else if (kind->name_type != NULL) {
		open_named_section(parser, kind, line, name);
	} else if (!report_if_duplicate(parser, kind, NULL, parser->section_count, line)) {
		if (*name != '\0')
			config_errors_add(parser->errors, line, "%s takes no name; write [%s]",
					  parser->title, kind->name);
		open_section(parser, kind, line);
	}
}

static const struct section_kind *
find_kind_with_key(const char *key)
{
	for (const struct section_kind *kind = settings_section_kinds; kind->name != NULL; kind++)
		if (settings_find(kind, key) != NULL)
			return kind;
	return NULL;
}

/*
 * Returns whether `key` is the last word of a key of this section, as "timeout" is of
 * "link_timeout". The user then more likely shortened that key than chose the wrong section.
 */
static bool
is_key_suffix(const struct section_kind *kind, const char *key)
{
	for (const struct config_setting *setting = kind->settings; setting->key != NULL;
	     setting++) {
		const char *last = strrchr(setting->key, '_');

		if (last != NULL && strcmp(last + 1, key) == 0)
			return true;
	}
	return false;
}

static void
report_unknown_key(struct config_parser *parser, unsigned line, const char *key)
{
	const struct section_kind *kind = parser->section->kind,
				  *right_kind = find_kind_with_key(key);
	struct spelling spelling = { .typed = key };

	if (right_kind != NULL && !is_key_suffix(kind, key)) {
		config_errors_add(parser->errors, line,
				  "unknown key \"%s\" in %s; it belongs in [%s%s]", ESCAPED(key),
				  parser->title, right_kind->name,
				  right_kind->name_type != NULL ? " NAME" : "");
		return;
	}
	for (const struct config_setting *setting = kind->settings; setting->key != NULL; setting++)
		spelling_add_candidate(&spelling, setting->key);
	config_errors_add(parser->errors, line, "unknown key \"%s\" in %s; %s", ESCAPED(key),
			  parser->title, spelling_hint(&spelling));

	/* Give one message for one mistake: do not report the suggested key as missing too. */
	if (spelling.nearest != NULL)
		parser->suggested[settings_find(kind, spelling.nearest) - kind->settings] = true;
}

static void
handle_key(void *context, unsigned line, const char *key, char *value)
{
	struct config_parser *parser = context;
	struct parsed_section *section = parser->section;
	const struct config_setting *setting;
	unsigned *key_line;

	if (!parser->seen_header)
		config_errors_add(
			parser->errors, line,
			"\"%s\" comes before any section; put [export NAME] or [proxy] above it",
			ESCAPED(key));
	if (section == NULL)
		return;
	if ((setting = settings_find(section->kind, key)) == NULL) {
		report_unknown_key(parser, line, key);
		return;
	}
	key_line = &section->key_lines[setting - section->kind->settings];
	if (*key_line != 0) {
		config_errors_add(parser->errors, line,
				  "duplicate key \"%s\" in %s, first on line %u; %s", setting->key,
				  parser->title, *key_line,
				  setting->type->is_list ? "make them one list" : "remove one");
		return;
	}
	*key_line = line;
	assign_value(parser, setting, line, value);
}

static bool
is_key(void *context, const char *word)
{
	const struct config_parser *parser = context;

	return parser->section != NULL && settings_find(parser->section->kind, word) != NULL;
}

/*
 * Fills `config` from `text`, which it overwrites. Parsing continues after an error, so that all
 * errors are reported together. A setting with an error stays zero.
 */
static void
parse_text(struct config *config, char *text, struct config_errors *errors)
{
	static const struct syntax_handler handler = { handle_section, handle_key, is_key };
	struct config_parser parser = { .config = config, .errors = errors };

	syntax_parse(text, &handler, &parser, errors);
	close_section(&parser);
	for (const struct section_kind *kind = settings_section_kinds; kind->name != NULL; kind++)
		if (kind->size == 0 && count_sections(&parser, kind) == 0 &&
		    open_section(&parser, kind, 0))
			close_section(&parser);
	for (size_t i = 0; i < parser.section_count; i++) {
		const struct parsed_section *section = &parser.sections[i];

		if (!section->has_error && section->kind->validate != NULL)
			section->kind->validate(section);
	}
	if (errors->count == 0)
		validate_config(config, errors);
	for (size_t i = 0; i < config->rule_count && errors->count == 0; i++)
		config->exports[config->rules[i].export].has_owners |=
			config->rules[i].server_count > 0;
	free(parser.sections);
}

/* Returns the config even if it has errors, or NULL if the bytes cannot be parsed at all. */
static struct config *
parse_bytes(struct config_errors *errors, const char *bytes, size_t size)
{
	char *text = config_text_decode(errors, bytes, size);
	struct config *config;

	if (text == NULL)
		return NULL;
	if ((config = calloc(1, sizeof(*config))) == NULL ||
	    (config->file = strdup(errors->file)) == NULL) {
		config_errors_no_memory(errors);
		free(config);
		config = NULL;
	} else {
		snprintf(config->digest, sizeof(config->digest), "%016" PRIx64,
			 XXH3_64bits(bytes, size));
		parse_text(config, text, errors);
	}
	free(text);
	return config;
}

static struct config *
parse_file(struct config_errors *errors)
{
	size_t size;
	char *bytes = config_text_read(errors, &size);
	struct config *config = bytes != NULL ? parse_bytes(errors, bytes, size) : NULL;

	free(bytes);
	return config;
}

/* Returns `config` if it is valid. Otherwise frees it and returns NULL. */
static struct config *
finish_load(struct config *config, struct config_errors *errors, char **error_text)
{
	if (config != NULL && errors->count == 0 && config->export_count == 0)
		config_errors_add(
			errors, 1,
			"there is no export; add [export /NAME], and \"servers = ADDRESS\" "
			"below it");
	if (errors->count > 0) {
		config_free(config);
		config = NULL;
	}
	*error_text = config_errors_finish(errors);
	return config;
}

struct config *
config_load(const char *file, char **error_text)
{
	struct config_errors errors = { .file = file };

	return finish_load(parse_file(&errors), &errors, error_text);
}

struct config *
config_parse(const char *file, const char *text, size_t size, char **error_text)
{
	struct config_errors errors = { .file = file };

	return finish_load(parse_bytes(&errors, text, size), &errors, error_text);
}

struct config *
config_salvage(const char *file, char **error_text)
{
	struct config_errors errors = { .file = file != NULL ? file : "defaults" };
	struct config *config = file != NULL ? parse_file(&errors) : parse_bytes(&errors, "", 0);

	*error_text = config_errors_finish(&errors);
	return config;
}

static void
free_section(const struct section_kind *kind, char *object)
{
	if (kind->name_type != NULL)
		kind->name_type->destroy(object + kind->name_offset);
	for (const struct config_setting *setting = kind->settings; setting->key != NULL; setting++)
		if (setting->type->destroy != NULL)
			setting->type->destroy(object + setting->offset);
}

void
config_free(struct config *config)
{
	char *object;

	if (config == NULL)
		return;
	for (const struct section_kind *kind = settings_section_kinds; kind->name != NULL; kind++) {
		for (size_t i = 0; (object = section_object(kind, config, i)) != NULL; i++)
			free_section(kind, object);
		if (kind->size > 0)
			free(section_array(kind, config));
	}
	for (size_t i = 0; i < config->warning_count; i++)
		free(config->warnings[i]);
	free(config->warnings);
	free(config->file);
	free(config);
}

/*
 * Returns the length of `dir` if it contains `path`, and otherwise 0. `dir` is NULL in a section
 * that has an error.
 */
static size_t
prefix_match_length(const char *dir, const char *path)
{
	size_t length = dir != NULL ? strlen(dir) : 0;

	if (length <= 1)
		return length;
	if (strncmp(path, dir, length) != 0 || (path[length] != '\0' && path[length] != '/'))
		return 0;
	return length;
}

const struct config_export *
config_find_export(const struct config *config, const char *path)
{
	const struct config_export *best = NULL;
	size_t longest = 0;

	for (size_t i = 0; i < config->export_count; i++) {
		size_t length = prefix_match_length(config->exports[i].name, path);

		if (length > longest && !config->exports[i].retired) {
			longest = length;
			best = &config->exports[i];
		}
	}
	return best;
}

const struct config_rule *
config_find_rule(const struct config *config, size_t export, const char *path)
{
	const struct config_rule *best = NULL;
	size_t longest = 0;

	for (size_t i = 0; i < config->rule_count; i++) {
		size_t length = prefix_match_length(config->rules[i].path, path);

		if (length > longest && config->rules[i].export == export) {
			longest = length;
			best = &config->rules[i];
		}
	}
	return best;
}

struct config_caching
config_caching_at(const struct config *config, size_t export, const char *path)
{
	const struct config_rule *rule = config_find_rule(config, export, path);

	if (rule != NULL)
		return (struct config_caching){ rule->cache, rule->ttl };
	return (struct config_caching){ config->exports[export].cache,
					config->exports[export].ttl };
}

bool
config_servers_contain(const struct config_server *servers, size_t count,
		       const struct config_server *server, const union address *address)
{
	for (size_t i = 0; server != NULL && i < count; i++)
		if (servers[i].host == NULL ? address_equal(&servers[i].address, address)
					    : server->host != NULL && strcasecmp(servers[i].host,
										 server->host) == 0)
			return true;
	return false;
}

static void
print_section(const struct section_kind *kind, const char *object, FILE *out)
{
	fprintf(out, "[%s", kind->name);
	if (kind->name_type != NULL) {
		fputc(' ', out);
		kind->name_type->print(kind->name_type, object + kind->name_offset, out);
	}
	fputs("]\n", out);
	for (const struct config_setting *setting = kind->settings; setting->key != NULL;
	     setting++) {
		fprintf(out, "%s = ", setting->key);
		setting->type->print(setting->type, object + setting->offset, out);
		fputc('\n', out);
	}
}

void
config_print(const struct config *config, FILE *out)
{
	const char *separator = "";
	const void *object;

	for (const struct section_kind *kind = settings_section_kinds; kind->name != NULL; kind++) {
		for (size_t i = 0; (object = section_object(kind, config, i)) != NULL; i++) {
			fputs(separator, out);
			print_section(kind, object, out);
			separator = "\n";
		}
	}
}
