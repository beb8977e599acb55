#include "proxy/init/conf_section.h"

#include <stdlib.h>
#include <sys/param.h>

#include "nfs/path.h"
#include "proxy/cli/units.h"
#include "proxy/config/value.h"
#include "proxy/lib/clock.h"
#include "proxy/lib/escape.h"
#include "proxy/lib/memory.h"
#include "proxy/lib/plural.h"

static void
print_path(const char *before, const char *path, const char *after, FILE *out)
{
	fputs(before, out);
	value_print_text(NULL, &path, out);
	fputs(after, out);
}

static void
print_values(const struct conf_section *section, FILE *out)
{
	print_path("[export ", section->name, "]\n", out);
	fprintf(out, "servers = %s\n", section->servers);
	if (strcmp(section->path, section->name) != 0)
		print_path("path = ", section->path, "\n", out);
	fputs(section->settings, out);
}

struct config *
conf_section_parse(const struct conf_section *section, struct errmsg *errmsg)
{
	char *text = NULL, *errors;
	size_t size;
	FILE *out = must(open_memstream(&text, &size));
	struct config *config;

	print_values(section, out);
	fclose(out);
	/* The first error is enough, and its line number would mean nothing. */
	if ((config = config_parse("", text, size, &errors)) == NULL) {
		const char *cause = errors + strspn(errors, ":0123456789 ");

		errmsg_set(errmsg, "%.*s", (int)strcspn(cause, "\n"), cause);
	}
	free(errors);
	free(text);
	return config;
}

char *
conf_section_map_path(const char *path, const char *from, const char *to)
{
	const char *rest = path_below(path, from);
	char *mapped;

	if (asprintf(&mapped, "%s%s%s", to, *rest != '\0' && to[1] != '\0' ? "/" : "", rest) < 0)
		must(NULL);
	return mapped;
}

static size_t
count_shared_servers(const struct config_export *export, const struct config_export *wanted)
{
	size_t count = 0;

	for (size_t i = 0; i < wanted->server_count; i++)
		count += config_servers_contain(export->servers, export->server_count,
						&wanted->servers[i], &wanted->servers[i].address);
	return count;
}

const struct config_export *
conf_section_find(const struct config *config, const struct config_export *wanted,
		  char **mount_path)
{
	for (size_t i = 0; i < config->export_count; i++) {
		const struct config_export *export = &config->exports[i];

		if (count_shared_servers(export, wanted) < wanted->server_count ||
		    path_below(wanted->path, export->path) == NULL ||
		    (wanted->tls && !export->tls) ||
		    (wanted->port != CONFIG_AUTO && export->port != CONFIG_AUTO &&
		     wanted->port != export->port))
			continue;
		*mount_path = conf_section_map_path(wanted->path, export->path, export->name);
		if (config_find_export(config, *mount_path) == export)
			return export;
		free(*mount_path);
	}
	*mount_path = NULL;
	return NULL;
}

/* A section below the new one does no harm if it leads where the new one would. */
static bool
is_part_of(const struct config_export *inner, const struct config_export *outer)
{
	char *path = conf_section_map_path(inner->name, outer->name, outer->path);
	bool same = strcmp(path, inner->path) == 0 && count_shared_servers(inner, outer) > 0;

	free(path);
	return same;
}

const struct config_export *
conf_section_find_clash(const struct config *config, const struct config_export *wanted)
{
	for (size_t i = 0; i < config->export_count; i++) {
		const struct config_export *export = &config->exports[i];

		if (path_below(wanted->name, export->name) != NULL ||
		    (path_below(export->name, wanted->name) != NULL && !is_part_of(export, wanted)))
			return export;
	}
	return NULL;
}

static void
print_link(const struct survey_link *link, int width, FILE *out)
{
	char name[SURVEY_LINK_TEXT_SIZE], rate[UNITS_TEXT_SIZE];

	fprintf(out, "#   %-*s  ", width, survey_format_link(link, name));
	if (link->result != SURVEY_SAME) {
		fprintf(out, "not checked: %s\n", link->errmsg.text);
		return;
	}
	fprintf(out, "round trip %.2f ms", (double)link->round_trip / MILLISECOND);
	units_format_rate(link->read_rate, rate);
	if (link->read_rate > 0)
		fprintf(out, ", reads %s", rate);
	if (link->max_read > 0)
		fprintf(out, ", up to %s a READ", SIZE_TEXT(link->max_read));
	fputc('\n', out);
}

void
conf_section_print_links(const struct survey *survey, FILE *out)
{
	size_t usable = survey_count(survey, SURVEY_SAME);
	char text[SURVEY_LINK_TEXT_SIZE];
	bool has_rates = false;
	int width = 0;

	if (usable > 1)
		fprintf(out, "# nfsplus init found %zu links that lead to the same files:\n",
			usable);
	else
		fputs("# nfsplus init found one link. Add the NAS's other addresses to "
		      "\"servers\",\n"
		      "# unless that is the name of a DNS pool, whose others the daemon finds.\n",
		      out);
	for (size_t i = 0; i < survey->link_count; i++) {
		width = MAX(width, (int)strlen(survey_format_link(&survey->links[i], text)));
		has_rates = has_rates || survey->links[i].read_rate > 0;
	}
	for (size_t i = 0; i < survey->link_count; i++)
		print_link(&survey->links[i], width, out);
	units_format_rate(survey->total_read_rate, text);
	if (survey->total_read_rate > 0)
		fprintf(out, "# Together they read %s. Each rate is that of one connection.\n",
			text);
	else if (!has_rates)
		fprintf(out,
			"# No rate was measured, as no large file near %s may be read by root.\n",
			ESCAPED(survey->checked_path));
}

static void
print_suggestions(const struct conf_section *section, FILE *out)
{
	char *datasets = conf_section_map_path("/datasets", "/", section->name);

	fputs("\n# Datasets seldom change, so let another host's edit go unseen for a day.\n"
	      "#[rule datasets]\n",
	      out);
	print_path("#path = ", datasets, "\n#ttl = 1d\n", out);
	fputs("\n# One directory on each local disk. Without this, file data is cached in memory "
	      "alone.\n"
	      "#[cache]\n"
	      "#dirs = /nvme0/nfsplus, /nvme1/nfsplus\n",
	      out);
	free(datasets);
}

void
conf_section_add(const struct conf_section *section, const struct survey *survey,
		 struct file_change *conf)
{
	bool is_new = conf->old_text[0] == '\0';
	char *text = NULL;
	size_t size;
	FILE *out = must(open_memstream(&text, &size));

	if (is_new)
		fputs("# See nfsplus.conf(5), and try a change with \"nfsplusd --check\".\n\n",
		      out);
	conf_section_print_links(survey, out);
	if (survey->export_count > 0)
		fprintf(out, "# The NAS has %zu export%s below this path, and %s was checked.\n",
			survey->export_count, plural(survey->export_count),
			ESCAPED(survey->checked_path));
	print_values(section, out);
	if (is_new)
		print_suggestions(section, out);
	fclose(out);

	file_change_keep_old_text(conf);
	fputs(is_new ? "" : "\n", conf->text_stream);
	file_change_add(conf, "%s", text);
	free(text);
}
