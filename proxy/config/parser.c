#include "proxy/config/parser.h"

#include <stdlib.h>
#include <string.h>

#include "proxy/config/checks.h"
#include "proxy/config/escape.h"
#include "proxy/config/settings.h"
#include "proxy/config/spelling.h"
#include "proxy/config/syntax.h"

#define TITLE_SIZE (2 * ESCAPED_SIZE + sizeof("[ ]"))

struct parser {
	struct config *config;
	struct report *report;
	struct section *sections;
	size_t section_count;
	bool seen_header;

	/* The section being read: NULL under a header that was refused. */
	struct section *section;
	char *object;
	char title[TITLE_SIZE];
	bool guessed[SECTION_MAX_SETTINGS]; /* offered for a misspelt key */
};

static const char *
name_of(const struct section_kind *kind, const void *object)
{
	return kind->name_type != NULL ? *(char *const *)((const char *)object + kind->name_offset)
				       : NULL;
}

static void
assign(struct parser *parser, const struct setting *setting, unsigned line, char *text)
{
	struct value_input input = { parser->report, line, setting->key, text };
	const char *more = strchr(text, '\n');
	bool ok;

	if (*text == '\0')
		ok = report_error(parser->report, line, "\"%s\" has no value. %s", setting->key,
				  setting->help);
	else if (more != NULL && !setting->type->list)
		ok = report_error(
			parser->report, line + (unsigned)strspn(more, "\n"),
			"\"%s\" is not \"key = value\", and \"%s\" above it takes no list",
			ESCAPED(more + strspn(more, "\n")), setting->key);
	else
		ok = setting->type->parse(setting->type, &input, parser->object + setting->offset);
	if (!ok)
		parser->section->faulty = true;
}

static void
assign_default(struct parser *parser, const struct setting *setting)
{
	struct section *section = parser->section;
	const char *name = name_of(section->kind, parser->object);
	char *text;

	if (strcmp(setting->fallback, SETTING_INHERITED) == 0)
		return;
	if (strcmp(setting->fallback, SETTING_REQUIRED) == 0) {
		section->faulty = true;
		if (!parser->guessed[setting - section->kind->settings])
			report_error(parser->report, section->line, "%s needs \"%s\". %s",
				     parser->title, setting->key, setting->help);
	} else if (strcmp(setting->fallback, SETTING_SECTION_NAME) == 0) {
		if (name != NULL &&
		    (*(char **)(parser->object + setting->offset) = strdup(name)) == NULL)
			report_no_memory(parser->report);
	} else if ((text = strdup(setting->fallback)) == NULL) {
		report_no_memory(parser->report);
	} else {
		assign(parser, setting, section->line, text);
		free(text);
	}
}

static void
close_section(struct parser *parser)
{
	const struct section *section = parser->section;

	for (size_t i = 0; section != NULL && section->kind->settings[i].key != NULL; i++)
		if (section->lines[i] == 0)
			assign_default(parser, &section->kind->settings[i]);
	parser->section = NULL;
}

static size_t
count_sections(const struct parser *parser, const struct section_kind *kind)
{
	size_t count = 0;

	for (size_t i = 0; i < parser->section_count; i++)
		count += parser->sections[i].kind == kind;
	return count;
}

static bool
open_section(struct parser *parser, const struct section_kind *kind, unsigned line)
{
	size_t index = count_sections(parser, kind);
	struct section *sections =
		reallocarray(parser->sections, parser->section_count + 1, sizeof(*sections));

	if (sections != NULL)
		parser->sections = sections;
	if (sections == NULL || (parser->object = kind->add(parser->config)) == NULL)
		return report_no_memory(parser->report);
	parser->section = &sections[parser->section_count++];
	*parser->section = (struct section){ .kind = kind, .index = index, .line = line };
	memset(parser->guessed, 0, sizeof(parser->guessed));
	return true;
}

/* Looks among the first `count` sections. The name is NULL for a kind that has none. */
static bool
refuse_repeat(struct parser *parser, const struct section_kind *kind, const char *name,
	      size_t count, unsigned line)
{
	for (size_t i = 0; i < count; i++) {
		const struct section *earlier = &parser->sections[i];
		const char *other;

		if (earlier->kind != kind)
			continue;
		other = name_of(kind, kind->get(parser->config, earlier->index));
		if (name == NULL || (other != NULL && strcmp(name, other) == 0)) {
			report_error(parser->report, line,
				     "duplicate section %s, first on line %u; merge the two",
				     parser->title, earlier->line);
			return true;
		}
	}
	return false;
}

static void
open_named(struct parser *parser, const struct section_kind *kind, unsigned line, char *name)
{
	struct value_input input = { parser->report, line, kind->kind, name };

	if (count_sections(parser, kind) == kind->max_count) {
		report_error(parser->report, line, "%s goes past the limit of %zu %ss",
			     parser->title, kind->max_count, kind->kind);
		return;
	}
	if (!open_section(parser, kind, line))
		return;
	if (*name == '\0')
		report_error(parser->report, line, "%s needs a name: [%s NAME]", parser->title,
			     kind->kind);
	else if (kind->name_type->parse(kind->name_type, &input,
					parser->object + kind->name_offset))
		refuse_repeat(parser, kind, name_of(kind, parser->object),
			      parser->section_count - 1, line);
}

static void
refuse_kind(struct parser *parser, unsigned line, const char *word)
{
	struct spelling spelling = { .typed = word };

	for (const struct section_kind *kind = section_kinds; kind->kind != NULL; kind++)
		spelling_offer(&spelling, kind->kind);
	if (strchr(word, '/') != NULL)
		report_error(parser->report, line, "unknown section %s; did you mean [export %s]?",
			     parser->title, ESCAPED(strchr(word, '/')));
	else
		report_error(parser->report, line, "unknown section %s; %s", parser->title,
			     spelling_advice(&spelling));
}

static void
on_section(void *context, unsigned line, const char *word, char *name)
{
	const struct section_kind *kind = settings_find_kind(word);
	struct parser *parser = context;

	close_section(parser);
	parser->seen_header = true;
	snprintf(parser->title, sizeof(parser->title), "[%s%s%s]", ESCAPED(word),
		 *name != '\0' ? " " : "", ESCAPED(name));
	if (kind == NULL) {
		refuse_kind(parser, line, word);
	} else if (kind->name_type != NULL) {
		open_named(parser, kind, line, name);
	} else if (!refuse_repeat(parser, kind, NULL, parser->section_count, line)) {
		if (*name != '\0')
			report_error(parser->report, line, "%s takes no name; write [%s]",
				     parser->title, kind->kind);
		open_section(parser, kind, line);
	}
}

static const struct section_kind *
kind_with_key(const char *key)
{
	for (const struct section_kind *kind = section_kinds; kind->kind != NULL; kind++)
		if (settings_find(kind, key) != NULL)
			return kind;
	return NULL;
}

/* Such as "timeout" for "link_timeout", which is likelier than that it is in the wrong section. */
static bool
is_short_for_a_key(const struct section_kind *kind, const char *key)
{
	for (const struct setting *setting = kind->settings; setting->key != NULL; setting++) {
		const char *last = strrchr(setting->key, '_');

		if (last != NULL && strcmp(last + 1, key) == 0)
			return true;
	}
	return false;
}

static void
refuse_key(struct parser *parser, unsigned line, const char *key)
{
	const struct section_kind *kind = parser->section->kind, *home = kind_with_key(key);
	struct spelling spelling = { .typed = key };

	if (home != NULL && !is_short_for_a_key(kind, key)) {
		report_error(parser->report, line, "unknown key \"%s\" in %s; it belongs in [%s%s]",
			     ESCAPED(key), parser->title, home->kind,
			     home->name_type != NULL ? " NAME" : "");
		return;
	}
	for (const struct setting *setting = kind->settings; setting->key != NULL; setting++)
		spelling_offer(&spelling, setting->key);
	report_error(parser->report, line, "unknown key \"%s\" in %s; %s", ESCAPED(key),
		     parser->title, spelling_advice(&spelling));

	/* One slip gets one message: the key that was meant is not also called missing. */
	if (spelling.nearest != NULL)
		parser->guessed[settings_find(kind, spelling.nearest) - kind->settings] = true;
}

static void
on_key(void *context, unsigned line, const char *key, char *value)
{
	struct parser *parser = context;
	struct section *section = parser->section;
	const struct setting *setting;
	unsigned *set_on;

	if (!parser->seen_header)
		report_error(
			parser->report, line,
			"\"%s\" comes before any section; put [export NAME] or [proxy] above it",
			ESCAPED(key));
	if (section == NULL)
		return;
	if ((setting = settings_find(section->kind, key)) == NULL) {
		refuse_key(parser, line, key);
		return;
	}
	set_on = &section->lines[setting - section->kind->settings];
	if (*set_on != 0) {
		report_error(parser->report, line,
			     "duplicate key \"%s\" in %s, first on line %u; %s", setting->key,
			     parser->title, *set_on,
			     setting->type->list ? "make them one list" : "remove one");
		return;
	}
	*set_on = line;
	assign(parser, setting, line, value);
}

static bool
is_key(void *context, const char *word)
{
	const struct parser *parser = context;

	return parser->section != NULL && settings_find(parser->section->kind, word) != NULL;
}

void
parser_run(struct config *config, char *text, struct report *report)
{
	static const struct syntax_handler handler = { on_section, on_key, is_key };
	struct parser parser = { .config = config, .report = report };

	syntax_parse(text, &handler, &parser, report);
	close_section(&parser);
	for (const struct section_kind *kind = section_kinds; kind->kind != NULL; kind++)
		if (kind->name_type == NULL && !kind->optional &&
		    count_sections(&parser, kind) == 0 && open_section(&parser, kind, 0))
			close_section(&parser);
	for (size_t i = 0; i < parser.section_count; i++) {
		const struct section *section = &parser.sections[i];

		if (!section->faulty && section->kind->check != NULL)
			section->kind->check(section, config, report);
	}
	if (report->count == 0)
		check_whole(config, report);
	free(parser.sections);
}
