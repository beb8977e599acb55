#include "proxy/config/config.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <xxhash.h>

#include "proxy/config/config_parser.h"
#include "proxy/config/config_text.h"
#include "proxy/config/settings.h"

/* Returns whatever could be made of the bytes, errors or not. */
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
		config_parser_run(config, text, errors);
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
	const void *object;

	if (config == NULL)
		return;
	for (const struct section_kind *kind = settings_section_kinds; kind->name != NULL; kind++)
		for (size_t i = 0; (object = kind->get(config, i)) != NULL; i++)
			free_section(kind, (char *)object);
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
		for (size_t i = 0; (object = kind->get(config, i)) != NULL; i++) {
			fputs(separator, out);
			print_section(kind, object, out);
			separator = "\n";
		}
	}
}
