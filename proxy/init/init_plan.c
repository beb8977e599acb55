#include "proxy/init/init_plan.h"

#include <stdarg.h>
#include <stdlib.h>
#include <sysexits.h>

#include "nfs/path.h"
#include "nfs/rpc.h"
#include "proxy/cli/summary.h"
#include "proxy/init/link_speed.h"
#include "proxy/init/mount_options.h"
#include "proxy/lib/escape.h"
#include "proxy/lib/memory.h"
#include "proxy/lib/plural.h"

/* This names the section of a NAS's root. "/" would take every path from the other sections. */
#define ROOT_NAME "/nas"
#define DEFAULT_PARENT "/mnt"

#define NOTE(subject, ...) summary_add_message_about(CLI_EXIT_OK, (subject), __VA_ARGS__)
#define FAIL(subject, ...)                                                                         \
	(summary_add_message_about(CLI_EXIT_FAILED, (subject), __VA_ARGS__), summary_exit())

/* Appends to *text, which may be NULL at first. */
static void __attribute__((format(printf, 2, 3))) append(char **text, const char *format, ...)
{
	size_t used = *text != NULL ? strlen(*text) : 0;
	va_list arguments;
	char *more;

	va_start(arguments, format);
	if (vasprintf(&more, format, arguments) < 0)
		must(NULL);
	va_end(arguments);
	*text = must(realloc(*text, used + strlen(more) + 1));
	memcpy(*text + used, more, strlen(more) + 1);
	free(more);
}

static bool
has_value(const char *options, const char *name, const char *part)
{
	char *value = mount_options_get(options, name);
	bool found = value != NULL && strstr(value, part) != NULL;

	free(value);
	return found;
}

static long
port_option(const struct direct_mount *mount, const char *name)
{
	char *value = mount_options_get(mount->options, name);
	long port = value != NULL ? strtol(value, NULL, 10) : 0;

	free(value);
	return port;
}

static bool
is_set_by_user(const struct cmdline *cmdline, const char *key)
{
	for (size_t i = 0; i < cmdline->setting_count; i++)
		if (strcspn(cmdline->settings[i], " =") == strlen(key) &&
		    strncasecmp(cmdline->settings[i], key, strlen(key)) == 0)
			return true;
	return false;
}

static void
add_port(const struct init_plan *plan, char **settings, const char *key, long port)
{
	if (port != 0 && !is_set_by_user(plan->cmdline, key))
		append(settings, "%s = %ld\n", key, port);
}

/*
 * Returns the section's further lines: the ports and TLS of `mount`, which may be NULL, and the
 * settings of --set. A mountport in the mount table is not taken, as it may have come from rpcbind
 * and change at the NAS's next boot.
 */
static char *
make_settings(const struct init_plan *plan, const struct direct_mount *mount)
{
	char *settings = must(strdup(""));

	if (mount != NULL) {
		/* The port of RDMA serves no TCP. */
		if (!has_value(mount->options, "proto", "rdma") &&
		    !mount_options_have(mount->options, "rdma"))
			add_port(plan, &settings, "port", port_option(mount, "port"));
		if (plan->target.kind != MOUNT_TARGET_MOUNTED)
			add_port(plan, &settings, "mount_port", port_option(mount, "mountport"));
		if (has_value(mount->options, "xprtsec", "tls") &&
		    !is_set_by_user(plan->cmdline, "tls"))
			append(&settings, "tls = yes\n");
	}
	for (size_t i = 0; i < plan->cmdline->setting_count; i++) {
		const char *setting = plan->cmdline->settings[i], *value = strchr(setting, '=') + 1;

		append(&settings, "%.*s = %s\n", (int)strcspn(setting, " ="), setting,
		       value + strspn(value, " "));
	}
	return settings;
}

static const struct direct_mount *
first_direct_mount(const struct mount_target *target)
{
	for (size_t i = 0; i < target->count; i++)
		if (!direct_mount_is_of_daemon(&target->mounts[i]))
			return &target->mounts[i];
	return NULL;
}

static bool
uses_kerberos(const struct direct_mount *mount)
{
	return has_value(mount->options, "sec", "krb");
}

/*
 * Returns the direct mount whose ports and TLS the section gets, or NULL. That is the first one of
 * `host`, or of any host if that is NULL, which does not use Kerberos. Failing that, it is the
 * first of all, unless a map has several hosts and so might give the settings of another NAS.
 */
static const struct direct_mount *
find_model_mount(const struct mount_target *target, const char *host)
{
	const struct direct_mount *first = first_direct_mount(target);
	bool one_host = true;

	for (size_t i = 0; i < target->count; i++) {
		const struct direct_mount *mount = &target->mounts[i];

		if (direct_mount_is_of_daemon(mount))
			continue;
		if (!uses_kerberos(mount) && (host == NULL || strcasecmp(mount->host, host) == 0))
			return mount;
		one_host &= strcasecmp(mount->host, first->host) == 0;
	}
	return one_host || host == NULL ? first : NULL;
}

static void
note_unread_entries(const struct mount_target *target)
{
	for (size_t i = 0; i < target->unread_count; i++)
		NOTE(target->dir,
		     "the entry %s stays as it is: it is not one NFS mount of one server, or has "
		     "quotes or escapes",
		     ESCAPED(target->unread_keys[i]));
}

static void
find_mount_point(struct init_plan *plan, const char *dir)
{
	struct errmsg errmsg;

	if (!mount_target_find(&plan->target, dir, &plan->files[INIT_FILE_MOUNTS], &errmsg))
		FAIL(dir, "%s", errmsg.text);
	if (!escape_is_printable(plan->target.dir))
		FAIL(dir, "it has a control character, or is not UTF-8");
	plan->uses_autofs = plan->target.kind == MOUNT_TARGET_AUTOFS;
}

/* Shortens *common to the directory that it shares with `path`, before any wildcard or variable. */
static void
narrow_path(char **common, const char *path)
{
	if (*common == NULL)
		*common = must(strdup(path));
	while (strpbrk(*common, "&$") != NULL || path_below(path, *common) == NULL) {
		char *slash = strrchr(*common, '/');

		slash[slash == *common] = '\0';
	}
}

/* Takes the server and the path from the direct mount. A map's first server is taken. */
static void
take_source_from_mount(struct init_plan *plan)
{
	const struct direct_mount *first;

	find_mount_point(plan, plan->subject);
	if (plan->target.kind == MOUNT_TARGET_UNUSED)
		FAIL(plan->subject, "no NFS mount is there, in fstab or under a running autofs; "
				    "give a mount point, or NAS:/PATH");
	if ((first = find_model_mount(&plan->target, NULL)) == NULL) {
		note_unread_entries(&plan->target);
		NOTE(plan->subject, "%s set to be mounted through NFS+ already%s",
		     plan->target.unread_count > 0 ? "its other entries are" : "it is",
		     plan->uses_autofs ? "; nfsplus doctor checks such entries" : "");
		summary_exit();
	}
	plan->servers = must(strdup(first->host));
	if (!plan->uses_autofs)
		plan->path = must(strdup(first->path));
	for (size_t i = 0; plan->uses_autofs && i < plan->target.count; i++)
		if (strcasecmp(plan->target.mounts[i].host, first->host) == 0)
			narrow_path(&plan->path, plan->target.mounts[i].path);
}

static void
take_source_from_operand(struct init_plan *plan)
{
	const char *colon = strstr(plan->subject, ":/"), *dir = plan->cmdline->operands[1];
	char *default_dir = NULL;

	plan->servers = must(strndup(plan->subject, (size_t)(colon - plan->subject)));
	plan->path = must(strdup(colon + 1));
	if (strstr(plan->path, "/..") == NULL)
		path_normalize(plan->path + 1);
	if (dir == NULL) {
		const char *name =
			plan->cmdline->export != NULL ? plan->cmdline->export : plan->path;

		append(&default_dir, DEFAULT_PARENT "%s",
		       strcmp(name, "/") != 0 ? name : ROOT_NAME);
	}
	find_mount_point(plan, dir != NULL ? dir : default_dir);
	free(default_dir);
}

static struct conf_section
section_of(const struct init_plan *plan)
{
	const char *name = strcmp(plan->path, "/") != 0 ? plan->path : ROOT_NAME;

	return (struct conf_section){ plan->cmdline->export != NULL ? plan->cmdline->export : name,
				      plan->servers, plan->path, plan->settings };
}

static void
parse_draft(struct init_plan *plan)
{
	struct conf_section section = section_of(plan);
	struct errmsg errmsg;

	if (!escape_is_printable(plan->path) || !escape_is_printable(plan->servers) ||
	    strpbrk(plan->servers, "#;") != NULL)
		FAIL(plan->subject, "it has a character that the conf file cannot hold");
	config_free(plan->draft);
	if ((plan->draft = conf_section_parse(&section, &errmsg)) == NULL)
		FAIL(plan->subject, "%s", errmsg.text);
}

static _Noreturn void
exit_with_conf_errors(const struct init_plan *plan, char *errors)
{
	fputs(errors, stderr);
	free(errors);
	cmdline_exit(plan->cmdline, EX_CONFIG);
}

static void
read_conf_file(struct init_plan *plan)
{
	const char *file = plan->cmdline->config_file != NULL ? plan->cmdline->config_file
							      : CONFIG_DEFAULT_FILE;
	struct file_change *conf = &plan->files[INIT_FILE_CONF];
	struct errmsg errmsg;
	char *errors;

	if (!file_change_open(conf, file, &errmsg))
		FAIL(plan->subject, "%s", errmsg.text);
	plan->config = config_salvage(conf->existed ? file : NULL, &errors);
	if (errors != NULL)
		exit_with_conf_errors(plan, errors);
}

static void
choose_section(struct init_plan *plan)
{
	const struct config_export *wanted = &plan->draft->exports[0], *clash;

	plan->serving = conf_section_find(plan->config, wanted, &plan->mount_path);
	if (plan->serving != NULL &&
	    (plan->cmdline->export == NULL || strcmp(plan->mount_path, wanted->name) == 0)) {
		NOTE(plan->config->file,
		     "[export %s] serves this path already, and stays as it is%s",
		     ESCAPED(plan->serving->name),
		     plan->cmdline->setting_count > 0 ? "; --set is not applied" : "");
		if (plan->serving->read_only)
			NOTE(plan->config->file, "that section has read_only = yes");
		return;
	}
	if ((clash = conf_section_find_clash(plan->config, wanted)) != NULL)
		FAIL(plan->config->file,
		     "[export %s] is in the way of %s, as it has other servers or settings; add "
		     "the addresses to it by hand, or give the new section another name with "
		     "--export",
		     ESCAPED(clash->name), ESCAPED(wanted->name));
	plan->serving = NULL;
	free(plan->mount_path);
	plan->mount_path = must(strdup(wanted->name));
}

/* Only the servers that were given are contacted, even if the section that serves has more. */
static bool
run_survey(struct init_plan *plan, struct errmsg *errmsg)
{
	const struct config_export *wanted = &plan->draft->exports[0];
	struct config_export export = plan->serving != NULL ? *plan->serving : *wanted;

	export.servers = wanted->servers;
	export.server_count = wanted->server_count;
	export.path = wanted->path;
	return survey_run(&plan->survey, &export, errmsg);
}

/* If rpcbind is out of reach, the ports that a mount is using may still work. */
static bool
retry_with_mounted_ports(struct init_plan *plan, struct errmsg *errmsg)
{
	const struct direct_mount *mount = first_direct_mount(&plan->target);

	if (plan->target.kind != MOUNT_TARGET_MOUNTED || mount == NULL || plan->serving != NULL ||
	    plan->survey.reached_mountd || port_option(mount, "mountport") == 0)
		return false;
	NOTE(plan->subject, "the NAS's rpcbind leads to no mountd; trying the mount's own ports");
	if (plan->draft->exports[0].port == CONFIG_AUTO)
		add_port(plan, &plan->settings, "port", DEFAULT_NFS_PORT);
	add_port(plan, &plan->settings, "mount_port", port_option(mount, "mountport"));
	survey_clear(&plan->survey);
	parse_draft(plan);
	return run_survey(plan, errmsg);
}

static void
check_links(struct init_plan *plan)
{
	const struct survey *survey = &plan->survey;
	struct errmsg errmsg;
	bool found = run_survey(plan, &errmsg) || retry_with_mounted_ports(plan, &errmsg);

	for (size_t i = 0; i < survey->link_count; i++) {
		char text[SURVEY_LINK_TEXT_SIZE];

		if (survey->links[i].result != SURVEY_SAME)
			NOTE(survey_format_link(&survey->links[i], text), "%s",
			     survey->links[i].errmsg.text);
	}
	if (!found)
		FAIL(plan->subject, "%s", errmsg.text);
	if (survey_count(survey, SURVEY_DIFFERENT) > 0)
		FAIL(plan->subject,
		     "not all addresses lead to the same files; give only those that do");
	if (survey_count(survey, SURVEY_FAILED) > 0)
		NOTE(plan->subject,
		     "%zu of %zu links could not be checked; the daemon uses each once it leads to "
		     "the same files",
		     survey_count(survey, SURVEY_FAILED), survey->link_count);
	if (survey->no_lock_manager && plan->config->locks == LOCKS_NAS)
		NOTE(plan->subject,
		     "the NAS has no lock manager (NLM), so locks will fail; turn it "
		     "on, or mount with nolock");
}

static bool
may_be_exported(const struct survey *survey, const char *path)
{
	for (size_t i = 0; i < survey->export_count; i++)
		if (path_below(path, survey->exports[i]) != NULL)
			return true;
	return survey->export_count == 0 || strpbrk(path, "&$") != NULL;
}

/* Returns why the daemon cannot take a direct mount's place, or NULL if it can. */
static const char *
find_obstacle(const struct init_plan *plan, const struct direct_mount *mount, bool same_nas)
{
	const char *rest = path_below(mount->path, plan->path);
	char *settings = make_settings(plan, mount);
	bool same_settings = strcmp(settings, plan->settings) == 0;

	free(settings);
	if (uses_kerberos(mount))
		return "it uses Kerberos, which NFS+ lacks";
	if (!same_nas)
		return "its server is not among those that were checked";
	if (rest == NULL || (*rest != '\0' && !plan->uses_autofs))
		return "it mounts another path";
	if (plan->uses_autofs && !may_be_exported(&plan->survey, mount->path))
		return "its path is in none of the NAS's NFSv3 exports";
	return same_settings || !plan->uses_autofs ? NULL : "it has other ports or TLS settings";
}

static bool
is_on_nas(const struct init_plan *plan, const char *host)
{
	return strcasecmp(host, plan->servers) == 0 || survey_includes_host(&plan->survey, host);
}

static void
note_options(const struct init_plan *plan, const struct direct_mount *mount)
{
	char *dropped = mount_options_select(mount->options, false);

	if (dropped[0] != '\0' && strcmp(dropped, "defaults") != 0 &&
	    plan->target.kind != MOUNT_TARGET_MOUNTED)
		NOTE(plan->target.dir, "these options are left out: %s", ESCAPED(dropped));
	if (mount_options_have(mount->options, "soft") ||
	    mount_options_have(mount->options, "softerr"))
		NOTE(plan->target.dir,
		     "the mount is no longer soft, so calls wait while the NAS is away");
	if (mount->is_version_4)
		NOTE(plan->target.dir,
		     "it used NFSv4 and will use NFSv3, which has no NFSv4 ACLs or mapping of user "
		     "names; make sure that the path means the same directory in both");
	if (mount_options_have(mount->options, "nolock") && plan->config->locks == LOCKS_NAS)
		NOTE(plan->target.dir, "nolock is kept, so locks exclude no other host");
	free(dropped);
}

/* Sets `new_path` in the direct mounts that move. Fails if there are some, and none can move. */
static void
choose_mounts(struct init_plan *plan)
{
	struct mount_target *target = &plan->target;
	struct direct_mount moved = { 0 }; /* has the options of all that move */
	const struct direct_mount *refused = NULL;
	const char *host = "", *cause = NULL;
	bool same_nas = false;

	for (size_t i = 0; i < target->count; i++) {
		struct direct_mount *mount = &target->mounts[i];
		const char *obstacle;

		if (direct_mount_is_of_daemon(mount))
			continue;
		if (strcmp(host, mount->host) != 0)
			same_nas = is_on_nas(plan, host = mount->host);
		if ((obstacle = find_obstacle(plan, mount, same_nas)) != NULL) {
			refused = mount;
			cause = obstacle;
			if (target->count > 1)
				NOTE(target->dir, "the entry %s stays as it is: %s",
				     ESCAPED(mount->key), obstacle);
			continue;
		}
		mount->new_path = conf_section_map_path(mount->path, plan->path, plan->mount_path);
		append(&moved.options, "%s,", mount->options);
		moved.is_version_4 |= mount->is_version_4;
	}
	note_unread_entries(target);
	if (moved.options == NULL && refused != NULL)
		FAIL(target->dir, "the mount of %s:%s cannot be replaced, as %s",
		     ESCAPED(refused->host), ESCAPED(refused->path), cause);
	if (moved.options != NULL)
		note_options(plan, &moved);
	if (target->hides_files && plan->survey.export_count == 0)
		NOTE(target->dir, "it is not empty, and the mount will hide what is in it");
	free(moved.options);
}

static void
create_autofs_entries(struct init_plan *plan)
{
	struct autofs_tree tree = { plan->target.dir,          plan->path,
				    plan->mount_path,          plan->survey.exports,
				    plan->survey.export_count, plan->config->port };
	struct errmsg errmsg;
	size_t skipped;

	if (plan->target.kind != MOUNT_TARGET_UNUSED)
		FAIL(plan->target.dir,
		     "%s is not exported over NFSv3, so it needs autofs and cannot "
		     "replace the mount there; give another directory",
		     ESCAPED(plan->path));
	if (!autofs_map_is_plain_path(tree.dir) || !autofs_map_is_plain_path(tree.name))
		FAIL(plan->subject,
		     "for autofs, the directory and the section's name may have only "
		     "letters, digits and \"/._-+\"");
	plan->uses_autofs = true;
	if (!autofs_map_create(&tree, &plan->files[INIT_FILE_NEW_MAPS], &skipped, &errmsg))
		FAIL(plan->subject, "%s", errmsg.text);
	if (skipped > 0)
		NOTE(plan->subject, "autofs gets no entry for %zu export%s with special characters",
		     skipped, plural(skipped));
}

static void
edit_mounts(struct init_plan *plan)
{
	struct file_change *file = &plan->files[INIT_FILE_MOUNTS];
	const struct mount_target *target = &plan->target;
	const struct direct_mount *mount = target->mounts;

	if (target->kind == MOUNT_TARGET_AUTOFS) {
		if (first_direct_mount(target) == NULL)
			NOTE(target->dir, "its autofs map has no direct mount, and stays as it is");
		else if (!autofs_map_is_plain_path(plan->mount_path))
			FAIL(plan->subject,
			     "a map cannot hold the section's name; give another with --export");
		autofs_map_edit(target, plan->config->port, file);
	} else if (plan->survey.export_count > 0) {
		create_autofs_entries(plan);
	} else if (mount != NULL && direct_mount_is_of_daemon(mount) &&
		   strcmp(mount->path, plan->mount_path) != 0) {
		FAIL(target->dir, "localhost:%s is mounted there; give another directory",
		     ESCAPED(mount->path));
	} else if (target->kind != MOUNT_TARGET_FSTAB || !direct_mount_is_of_daemon(mount)) {
		mount_target_edit_fstab(target, plan->mount_path, file);
	}
}

/* The whole file is parsed again, as the new section may exceed the limit on exports. */
static void
edit_conf_file(struct init_plan *plan)
{
	struct file_change *conf = &plan->files[INIT_FILE_CONF];
	struct conf_section section = section_of(plan);
	char *errors;

	conf_section_add(&section, &plan->survey, conf);
	file_change_finish(conf);
	config_free(config_parse(conf->path, conf->text, conf->text_size, &errors));
	if (errors != NULL)
		exit_with_conf_errors(plan, errors);
}

void
init_plan_make(struct init_plan *plan, const struct cmdline *cmdline)
{
	plan->cmdline = cmdline;
	plan->subject = cmdline->operands[0];
	if (init_plan_is_source(plan->subject))
		take_source_from_operand(plan);
	else
		take_source_from_mount(plan);
	plan->settings = make_settings(plan, find_model_mount(&plan->target, plan->servers));
	parse_draft(plan);
	read_conf_file(plan);
	choose_section(plan);

	check_links(plan);
	choose_mounts(plan);
	edit_mounts(plan);
	link_speed_measure(&plan->survey);
	if (plan->serving == NULL)
		edit_conf_file(plan);
}

bool
init_plan_is_source(const char *operand)
{
	const char *colon = strstr(operand, ":/");

	return colon != NULL && colon + 1 == strchr(operand, '/');
}
