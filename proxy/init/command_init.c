/*
 * The command init, which prints or writes what init_plan.h works out. It runs on the main thread.
 */

#include <ctype.h>
#include <signal.h>
#include <stdlib.h>

#include "proxy/cli/commands.h"
#include "proxy/cli/summary.h"
#include "proxy/init/init_plan.h"
#include "proxy/lib/clock.h"
#include "proxy/lib/escape.h"
#include "proxy/lib/fs.h"
#include "proxy/lib/memory.h"

static void
check_arguments(const struct cmdline *cmdline)
{
	const char *source = cmdline->operands[0];

	if (source == NULL)
		cmdline_usage_error(cmdline,
				    "init needs NAS:/PATH, or the directory of a direct mount");
	cmdline_limit_operands(cmdline, init_plan_is_source(source) ? 2 : 1);
	if (cmdline->operands[1] != NULL && init_plan_is_source(cmdline->operands[1]))
		cmdline_usage_error(cmdline, "give all addresses in one argument, as in A,B:/PATH");
	if (cmdline->export != NULL &&
	    (cmdline->export[0] != '/' || !escape_is_printable(cmdline->export)))
		cmdline_usage_error(cmdline,
				    "--export: \"%s\" is not valid; give a path such as /data",
				    ESCAPED(cmdline->export));
	for (size_t i = 0; i < cmdline->setting_count; i++) {
		const char *setting = cmdline->settings[i];

		if (!isalpha((unsigned char)setting[0]) || strchr(setting, '=') == NULL ||
		    !escape_is_printable(setting) ||
		    strncasecmp(setting, "path", strlen("path")) == 0)
			cmdline_usage_error(
				cmdline,
				"--set: \"%s\" is not valid; give a key of [export] other "
				"than path, and its value, as in tls=yes",
				ESCAPED(setting));
	}
}

/* Returns a line as it is if that is safe to print, and otherwise escaped. The caller frees it. */
static char *
printable_line(const char *text, size_t length)
{
	char *line = must(strndup(text, length));

	if (escape_is_printable(line))
		return line;
	line = must(realloc(line, ESCAPE_SIZE(length)));
	escape_bytes(line, ESCAPE_SIZE(length), text, length);
	return line;
}

static json_t *
added_lines(struct file_change *file)
{
	json_t *lines = must(json_array());

	file_change_finish(file);
	for (const char *rest = file->added; rest != NULL && *rest != '\0';) {
		size_t length = strcspn(rest, "\n");
		char *line = printable_line(rest, length);

		json_array_append_new(lines, json_string(line));
		free(line);
		rest += length + (rest[length] == '\n');
	}
	return lines;
}

/* All but the conf file's own lines are comments, so the output is itself a conf file. */
static void
print_files(struct init_plan *plan)
{
	if (plan->serving != NULL)
		conf_section_print_links(&plan->survey, stdout);
	for (size_t i = 0; i < INIT_FILE_COUNT; i++) {
		json_t *lines = added_lines(&plan->files[i]), *line;
		size_t number;

		if (i != INIT_FILE_CONF && json_array_size(lines) > 0)
			printf("\n# For %s:\n", ESCAPED(plan->files[i].path));
		json_array_foreach(lines, number, line)
			printf("%s%s\n", i != INIT_FILE_CONF ? "#   " : "",
			       json_string_value(line));
		json_decref(lines);
	}
	fflush(stdout);
}

static json_t *
measured(double value)
{
	return value > 0 ? json_real(value) : json_null();
}

static json_t *
describe_link(const struct survey_link *link)
{
	const struct endpoints *endpoints = &link->client.endpoints;
	char server[ADDRESS_TEXT_SIZE], local[ADDRESS_TEXT_SIZE];

	address_format(&endpoints->local, local);
	return json_pack("{s:s, s:s?, s:s?, s:o, s:o, s:I}", "server",
			 address_format(&endpoints->server, server), "local",
			 local[0] != '\0' ? local : NULL, "error",
			 link->result != SURVEY_SAME ? link->errmsg.text : NULL,
			 "round_trip_seconds", measured(clock_seconds(link->round_trip)),
			 "read_bytes_per_second", measured(link->read_rate), "max_read_bytes",
			 (json_int_t)link->max_read);
}

static void
set_json_fields(struct init_plan *plan)
{
	json_t *links = must(json_array()), *files = must(json_array());

	for (size_t i = 0; i < plan->survey.link_count; i++)
		json_array_append_new(links, describe_link(&plan->survey.links[i]));
	for (struct file_change *file = plan->files; file < plan->files + INIT_FILE_COUNT; file++)
		if (file_change_finish(file))
			json_array_append_new(
				files,
				json_pack("{s:s, s:o, s:b, s:s?}", "path", ESCAPED(file->path),
					  "lines", added_lines(file), "written", file->written,
					  "copy", file->copy != NULL ? ESCAPED(file->copy) : NULL));
	summary_set_field("source", json_sprintf("localhost:%s", plan->mount_path));
	summary_set_field("directory", json_string(plan->target.dir));
	summary_set_field("links", links);
	summary_set_field("read_bytes_per_second", measured(plan->survey.total_read_rate));
	summary_set_field("files", files);
}

static void
write_files(struct init_plan *plan)
{
	const struct mount_target *target = &plan->target;
	struct errmsg errmsg;
	sigset_t all;

	/* A signal must not leave some of the files written. */
	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, NULL);
	if (!file_change_write_all(plan->files, INIT_FILE_COUNT, &errmsg)) {
		summary_add_message_about(CLI_EXIT_FAILED, plan->subject, "%s; nothing has changed",
					  errmsg.text);
		summary_exit();
	}
	for (struct file_change *file = plan->files; file < plan->files + INIT_FILE_COUNT; file++)
		if (file->written)
			summary_add_message_about(CLI_EXIT_OK, file->path, "written%s%s",
						  file->copy != NULL ? "; the old version is " : "",
						  file->copy != NULL ? ESCAPED(file->copy) : "");
	if (target->kind == MOUNT_TARGET_UNUSED && !plan->uses_autofs &&
	    !fs_make_dir(target->dir, 0755))
		summary_add_message_about(CLI_EXIT_OK, target->dir, "cannot create it: %m");
}

static void
say_what_is_next(struct init_plan *plan)
{
	bool changes = false;

	for (size_t i = 0; i < INIT_FILE_COUNT; i++)
		changes = file_change_finish(&plan->files[i]) || changes;
	if (!changes)
		summary_add_message(CLI_EXIT_OK, "the files need no change");
	else if (!plan->cmdline->write)
		summary_add_message(CLI_EXIT_OK, "nothing was written; --write writes it");
	else
		summary_add_message_about(CLI_EXIT_OK, plan->target.dir,
					  "start or reload the daemon, and then %s",
					  plan->uses_autofs ? "restart autofs"
					  : plan->target.kind == MOUNT_TARGET_UNUSED
						  ? "mount it"
						  : "unmount it and mount it again");
}

int
command_init(struct cmdline *cmdline)
{
	static struct init_plan plan;

	check_arguments(cmdline);
	signal(SIGPIPE, SIG_IGN);
	summary_begin(cmdline);
	init_plan_make(&plan, cmdline);
	if (!cmdline->json)
		print_files(&plan);
	if (cmdline->write && !ferror(stdout))
		write_files(&plan);
	if (!ferror(stdout))
		say_what_is_next(&plan);
	set_json_fields(&plan);
	summary_exit();
}
