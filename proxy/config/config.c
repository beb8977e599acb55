#include "proxy/config/config.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <xxhash.h>

#include "proxy/config/parser.h"
#include "proxy/config/settings.h"
#include "proxy/config/source.h"

/* Returns whatever could be made of the bytes, errors or not. */
static struct config *
build(struct report *report, const char *bytes, size_t size)
{
	char *text = source_decode(report, bytes, size);
	struct config *config;

	if (text == NULL)
		return NULL;
	if ((config = calloc(1, sizeof(*config))) == NULL ||
	    (config->file = strdup(report->file)) == NULL) {
		report_no_memory(report);
		free(config);
		config = NULL;
	} else {
		snprintf(config->digest, sizeof(config->digest), "%016" PRIx64,
			 XXH3_64bits(bytes, size));
		parser_run(config, text, report);
	}
	free(text);
	return config;
}

static struct config *
build_from_file(struct report *report)
{
	size_t size;
	char *bytes = source_read(report, &size);
	struct config *config = bytes != NULL ? build(report, bytes, size) : NULL;

	free(bytes);
	return config;
}

static struct config *
accept_if_sound(struct config *config, struct report *report, char **errors)
{
	if (config != NULL && report->count == 0 && config->export_count == 0)
		report_error(report, 1,
			     "there is no export; add [export /NAME], and \"servers = ADDRESS\" "
			     "below it");
	if (report->count > 0) {
		config_free(config);
		config = NULL;
	}
	*errors = report_finish(report);
	return config;
}

struct config *
config_load(const char *file, char **errors)
{
	struct report report = { .file = file };

	return accept_if_sound(build_from_file(&report), &report, errors);
}

struct config *
config_parse(const char *file, const char *text, size_t size, char **errors)
{
	struct report report = { .file = file };

	return accept_if_sound(build(&report, text, size), &report, errors);
}

struct config *
config_salvage(const char *file, char **errors)
{
	struct report report = { .file = file != NULL ? file : "defaults" };
	struct config *config = file != NULL ? build_from_file(&report) : build(&report, "", 0);

	*errors = report_finish(&report);
	return config;
}

static void
release_section(const struct section_kind *kind, char *object)
{
	if (kind->name_type != NULL)
		kind->name_type->release(object + kind->name_offset);
	for (const struct setting *setting = kind->settings; setting->key != NULL; setting++)
		if (setting->type->release != NULL)
			setting->type->release(object + setting->offset);
}

void
config_free(struct config *config)
{
	const void *object;

	if (config == NULL)
		return;
	for (const struct section_kind *kind = section_kinds; kind->kind != NULL; kind++)
		for (size_t i = 0; (object = kind->get(config, i)) != NULL; i++)
			release_section(kind, (char *)object);
	for (size_t i = 0; i < config->warning_count; i++)
		free(config->warnings[i]);
	free(config->warnings);
	free(config->exports);
	free(config->rules);
	free(config->limits);
	free(config->cluster);
	free(config->file);
	free(config);
}

/* 0 unless the folder holds the path. It is NULL in a section that has an error. */
static size_t
match_length(const char *folder, const char *path)
{
	size_t length = folder != NULL ? strlen(folder) : 0;

	if (length <= 1)
		return length;
	if (strncmp(path, folder, length) != 0 || (path[length] != '\0' && path[length] != '/'))
		return 0;
	return length;
}

const struct config_export *
config_export_at(const struct config *config, const char *path)
{
	const struct config_export *best = NULL;
	size_t longest = 0;

	for (size_t i = 0; i < config->export_count; i++) {
		size_t length = match_length(config->exports[i].name, path);

		if (length > longest && !config->exports[i].retired) {
			longest = length;
			best = &config->exports[i];
		}
	}
	return best;
}

const struct config_rule *
config_rule_at(const struct config *config, size_t export, const char *path)
{
	const struct config_rule *best = NULL;
	size_t longest = 0;

	for (size_t i = 0; i < config->rule_count; i++) {
		size_t length = match_length(config->rules[i].path, path);

		if (length > longest && config->rules[i].export == export) {
			longest = length;
			best = &config->rules[i];
		}
	}
	return best;
}

bool
config_servers_name(const struct config_server *servers, size_t count,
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
	fprintf(out, "[%s", kind->kind);
	if (kind->name_type != NULL) {
		fputc(' ', out);
		kind->name_type->print(kind->name_type, object + kind->name_offset, out);
	}
	fputs("]\n", out);
	for (const struct setting *setting = kind->settings; setting->key != NULL; setting++) {
		fprintf(out, "%s = ", setting->key);
		setting->type->print(setting->type, object + setting->offset, out);
		fputc('\n', out);
	}
}

void
config_print(const struct config *config, FILE *out)
{
	const char *gap = "";
	const void *object;

	for (const struct section_kind *kind = section_kinds; kind->kind != NULL; kind++) {
		for (size_t i = 0; (object = kind->get(config, i)) != NULL; i++) {
			fputs(gap, out);
			print_section(kind, object, out);
			gap = "\n";
		}
	}
}
