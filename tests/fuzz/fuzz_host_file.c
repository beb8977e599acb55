/*
 * Fuzzes the readers of the host's files: the mount table and others in /proc, fstab, autofs maps,
 * nfsmount.conf, and the lists of --list. The input is a set of files (fake_files.h), and the names
 * that it has pick the readers.
 */
#include <fstab.h>

#include "nfs/path.h"
#include "proxy/cli/drop_in.h"
#include "proxy/cli/field.h"
#include "proxy/cli/read_list.h"
#include "proxy/cli/summary.h"
#include "proxy/cli/task_client.h"
#include "proxy/daemon/memlimit.h"
#include "proxy/doctor/checks.h"
#include "proxy/init/autofs_map.h"
#include "proxy/init/mount_options.h"
#include "proxy/kernel/kernel_mounts.h"
#include "proxy/lib/memory.h"
#include "proxy/lib/mount_table.h"
#include "proxy/lib/nfs_volumes.h"
#include "tests/fuzz/checked_log.h"
#include "tests/fuzz/fake_files.h"

#define MOUNT_POINT "/mnt"
#define NFSMOUNT_CONF "/etc/nfsmount.conf"
#define AUTOFS_MASTER "/etc/auto.master"

/* Removing repeated options takes quadratic time, so inputs with more are skipped. */
#define MAX_OPTIONS 300

/* getmntent() cuts off a line of 4 KiB, and escapes make a line up to four times as long. */
#define MAX_FSTAB_SIZE 1000

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
void __wrap_summary_add_message_about(enum cli_exit_code code, const char *subject,
				      const char *format, ...);

static const struct config *config;
static size_t refused_paths;

/* Without this, a path that is refused would end the program. */
void
__wrap_summary_add_message_about(enum cli_exit_code code, const char *subject, const char *format,
				 ...)
{
	(void)code, (void)subject, (void)format;
	refused_paths++;
}

static void
check_and_clear_findings(struct findings *findings)
{
	const json_t *finding;
	size_t i;

	json_array_foreach(findings->list, i, finding)
		assert(escape_is_printable(field_text(finding, "text")) &&
		       escape_is_printable(field_text(finding, "mend")));
	findings_clear(findings);
}

/* Prints a blank, and then the field with the kernel's escapes. */
static void
print_mount_field(FILE *out, const char *field)
{
	fputc(' ', out);
	for (const char *c = field; *c != '\0'; c++) {
		if (strchr(" \t\n\\", *c) != NULL || strcmp(field, "-") == 0)
			fprintf(out, "\\%03o", *c);
		else
			fputc(*c, out);
	}
}

/* An entry that is printed as the kernel would print it reads back the same. */
static void
check_mount_entry(const struct mntent *entry, const char *device)
{
	struct mount_table table = { 0 };
	const struct mntent *again;
	char *line;
	size_t size;
	FILE *out = must(open_memstream(&line, &size));

	fputs("2 1", out);
	print_mount_field(out, device);
	fputs(" /", out);
	print_mount_field(out, entry->mnt_dir);
	fputs(" rw shared:1 -", out);
	print_mount_field(out, entry->mnt_type);
	print_mount_field(out, entry->mnt_fsname);
	print_mount_field(out, entry->mnt_opts);
	fputc('\n', out);
	fclose(out);
	table.file = must(fmemopen(line, size, "r"));
	again = mount_table_next(&table);
	assert(again != NULL && strcmp(table.device, device) == 0);
	assert(strcmp(again->mnt_dir, entry->mnt_dir) == 0 &&
	       strcmp(again->mnt_type, entry->mnt_type) == 0 &&
	       strcmp(again->mnt_fsname, entry->mnt_fsname) == 0 &&
	       strcmp(again->mnt_opts + strlen("rw,"), entry->mnt_opts) == 0);
	mount_table_close(&table);
	free(line);
}

/* The mounts are sorted by device, and those of one device have one fsid. */
static void
check_kernel_mounts(void)
{
	struct kernel_mounts list = { 0 };

	if (!kernel_mounts_read(&list, (struct kernel_listener){ config->port, config->rpcbind },
				MOUNT_TABLE_PATH, NFS_VOLUMES_PATH))
		return;
	assert(list.timeout >= 0);
	for (size_t i = 1; i < list.count; i++) {
		const struct kernel_mount *mount = &list.mounts[i];

		assert(mount[-1].device < mount->device ||
		       (mount[-1].device == mount->device && mount[-1].fsid == mount->fsid));
	}
	kernel_mounts_clear(&list);
}

static void
check_mount_table(void)
{
	struct findings findings = { 0 };
	struct mount_facts_list mounts;
	const struct mntent *entry;
	struct mount_table table;

	if (!mount_table_open(&table, MOUNT_TABLE_PATH))
		return;
	while ((entry = mount_table_next(&table)) != NULL)
		check_mount_entry(entry, table.device);
	mount_table_close(&table);
	check_kernel_mounts();
	check_mounts_gather(&mounts, MOUNT_TABLE_PATH, config);
	check_mounts_evaluate(&mounts, config, &findings);
	check_and_clear_findings(&findings);
	check_mounts_clear(&mounts);
}

/* The kept options are all kept a second time, and include "ro" but no port. */
static void
check_options(const char *options)
{
	char *kept = mount_options_select(options, true);
	char *again = mount_options_select(kept, true),
	     *dropped = mount_options_select(kept, false);
	char *port = mount_options_get(kept, "port");

	assert(strcmp(kept, again) == 0 && dropped[0] == '\0' && (port == NULL || port[0] == '\0'));
	assert(mount_options_have(kept, "ro") == mount_options_have(options, "ro"));
	free(kept);
	free(again);
	free(dropped);
	free(port);
}

/* Rewrites fstab or the map as `nfsplus init` does. Returns false if it would not. */
static bool
move_mounts(struct mount_target *target, struct file_change *file)
{
	for (size_t i = 0; i < target->count; i++) {
		check_options(target->mounts[i].options);
		target->mounts[i].new_path = must(strdup(target->mounts[i].path));
	}
	if (target->kind == MOUNT_TARGET_AUTOFS && strncmp(file->path, "/etc/auto.map", 13) == 0)
		autofs_map_edit(target, config->port, file);
	else if (target->kind != MOUNT_TARGET_AUTOFS && target->count > 0 &&
		 strlen(file->old_text) + strlen(target->mounts[0].options) +
				 strlen(target->mounts[0].path) <
			 MAX_FSTAB_SIZE)
		mount_target_edit_fstab(target, target->mounts[0].new_path, file);
	else
		return false;
	file_change_finish(file);
	fake_files_write(file->path, file->text);
	return true;
}

/* The rewritten file has the same mounts, but of the daemon, and has lost no other entry. */
static void
check_moved(const struct mount_target *before)
{
	struct file_change file = { 0 };
	struct mount_target after;
	struct errmsg errmsg;
	bool found = mount_target_find(&after, MOUNT_POINT, &file, &errmsg);

	if (!fake_files_exhausted()) {
		assert(found && after.count == before->count &&
		       after.unread_count == before->unread_count);
		for (size_t i = 0; i < after.count; i++) {
			const struct direct_mount *old = &before->mounts[i],
						  *new = &after.mounts[i];

			assert(direct_mount_is_of_daemon(new) && strcmp(new->path, old->path) == 0);
			assert(old->key == NULL || strcmp(new->key, old->key) == 0);
		}
	}
	mount_target_clear(&after);
	file_change_clear(&file);
}

static void
check_init(void)
{
	struct file_change file = { 0 };
	struct mount_target target;
	struct errmsg errmsg;

	if (!mount_target_find(&target, MOUNT_POINT, &file, &errmsg))
		assert(escape_is_printable(errmsg.text));
	else if (move_mounts(&target, &file))
		check_moved(&target);
	mount_target_clear(&target);
	file_change_clear(&file);
}

/* Writes the maps for a whole NAS, and returns whether any has changed. */
static bool
create_maps(void)
{
	char *exports[] = { "/a", "/b/c" };
	const struct autofs_tree tree = { "/nas", "/", "/", exports, 2, config->port };
	struct file_change files[AUTOFS_MAX_FILES] = { { 0 } };
	struct errmsg errmsg;
	size_t skipped;
	bool created = autofs_map_create(&tree, files, &skipped, &errmsg), changed = false;

	for (size_t i = 0; i < AUTOFS_MAX_FILES; i++) {
		if (created && file_change_finish(&files[i])) {
			fake_files_write(files[i].path, files[i].text);
			changed = true;
		}
		file_change_clear(&files[i]);
	}
	return changed;
}

static void
check_autofs(void)
{
	struct findings findings = { 0 };
	struct autofs_maps maps;

	autofs_maps_read(&maps, "/etc");
	for (const struct autofs_entry *entry = maps.entries;
	     entry != NULL && entry < maps.entries + maps.count; entry++)
		assert(fake_files_text(entry->map) != NULL && entry->line > 0 &&
		       entry->key[0] != '\0' && entry->key[0] != '#');
	check_autofs_evaluate(&maps, config, &findings);
	check_and_clear_findings(&findings);
	autofs_maps_clear(&maps);
}

/* Whatever the other files say, our drop-in is enough if it is read last. */
static void
check_nfsmount_conf(void)
{
	struct findings findings = { 0 };
	struct nfsmount_conf nfsmount;
	char *drop_in = drop_in_format(config);

	check_drop_in_gather(&nfsmount, NFSMOUNT_CONF ".d");
	check_drop_in_evaluate(&nfsmount, config, &findings);
	check_and_clear_findings(&findings);
	check_drop_in_parse(&nfsmount, "nfsplus.conf", drop_in);
	check_drop_in_evaluate(&nfsmount, config, &findings);
	assert(findings.counts[FINDING_PROBLEM] == 0 && findings.counts[FINDING_NOTE] == 0);
	check_and_clear_findings(&findings);
	check_drop_in_clear(&nfsmount);
	free(drop_in);
}

static void
check_memory_limits(void)
{
	struct memory_limits limits;

	memlimit_compute(config, &limits);
	assert(limits.buffers >= (uint64_t)CONFIG_MIN_BUFFERS && limits.buffers <= config->buffers);
	assert(limits.metadata >= CONFIG_MIN_METADATA_MEMORY);
}

/* Returns the paths that `warm --list` would send for this text. The caller releases them. */
static json_t *
read_list(const char *text)
{
	char *operands[] = { PATH_MAPPER_LOCALHOST "/operand", NULL };
	const struct cmdline cmdline = { .command = "warm",
					 .operands = operands,
					 .list_file = "text" };
	struct task_client client = { &cmdline, path_mapper_new(MOUNT_TABLE_PATH, config), NULL,
				      NULL };
	json_t *paths = must(json_array());
	size_t count;

	fake_files_write(cmdline.list_file, text);
	refused_paths = 0;
	count = task_client_read_paths(&client);
	for (size_t i = 0; i < count; i++) {
		struct path_batch batch = task_client_batch(&client, i);

		assert(json_array_size(batch.paths) == json_array_size(batch.typed));
		json_array_extend(paths, batch.paths);
		task_client_free_batch(&batch);
	}
	json_array_remove(paths, 0);
	json_decref(client.batches);
	path_mapper_free(client.mapper);
	return paths;
}

/* Returns the text that --save-list makes of these records, which it releases. */
static char *
save_list(json_t *records, struct read_list_counts *counts)
{
	struct read_list *list = read_list_new();
	char *text;
	size_t size;
	FILE *out = must(open_memstream(&text, &size));

	read_list_add(list, records);
	read_list_find_names(list, &(struct path_mapper){ 0 });
	*counts = read_list_write(list, "", out);
	assert(counts->listed + counts->removed + counts->unknown <= json_array_size(records));
	fclose(out);
	read_list_free(list);
	json_decref(records);
	return text;
}

/* A file's path survives --save-list and then --list, whatever bytes it has. */
static void
check_saved_path(const char *text)
{
	char path[PATH_MAX] = "/", escaped[ESCAPE_SIZE(PATH_MAX)], *saved;
	struct read_list_counts counts;
	json_t *paths;

	snprintf(path + 1, sizeof(path) - 1 - strlen(PATH_MAPPER_LOCALHOST), "%s", text);
	if (!path_normalize(path + 1) || path[1] == '\0')
		return;
	escape_string(escaped, sizeof(escaped), path);
	saved = save_list(must(json_pack("[[s, i, s], [s, i, n, n, i, i]]", "name", 1, escaped,
					 "read", 1, 2, 0)),
			  &counts);
	paths = read_list(saved);
	assert(counts.listed == 1 && json_array_size(paths) == 1 &&
	       strcmp(field_text(json_array_get(paths, 0), "mount"), escaped) == 0);
	json_decref(paths);
	free(saved);
}

/* Each line that is not empty gives a path or an error. */
static void
check_list(const char *text)
{
	json_t *paths = read_list(text);
	const char *line = text + (strncmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0);
	size_t lines = 0;

	for (size_t size; *line != '\0'; line += size + (line[size] == '\n')) {
		size = strcspn(line, "\n");
		lines += size > (line[0] == '\r' ? 1 : 0);
	}
	assert(json_array_size(paths) + refused_paths == lines);
	json_decref(paths);
	check_saved_path(text);
}

static void
check_files(void)
{
	struct read_list_counts counts;
	const char *text;

	/* These open few files, so they come before those that may use up fopen(). */
	if ((text = fake_files_text("list")) != NULL)
		check_list(text);
	if ((text = fake_files_text("trace records")) != NULL)
		free(save_list(json_loads(text, 0, NULL), &counts));
	if (fake_files_text(NFSMOUNT_CONF) != NULL)
		check_nfsmount_conf();
	check_mount_table();
	if (fake_files_text("/proc/self/cgroup") != NULL)
		check_memory_limits();
	if (fake_files_text(MOUNT_TABLE_PATH) != NULL || fake_files_text(_PATH_FSTAB) != NULL)
		check_init();
	if (fake_files_text(AUTOFS_MASTER) != NULL)
		check_autofs();
	if (fake_files_text("/etc/auto.master.d/nfsplus-nas.autofs") != NULL && create_maps())
		assert(!create_maps());
}

int
LLVMFuzzerInitialize(int *argc, char ***argv)
{
	static const char text[] = "[export /data]\nservers = 192.0.2.11\n";
	struct mount_table table;
	char *errors;
	bool sees_host;

	(void)argc, (void)argv;
	fake_files_begin((const uint8_t *)"", 0);
	sees_host = mount_table_open(&table, MOUNT_TABLE_PATH);
	fake_files_end();
	assert(!sees_host);
	config = must(config_parse("conf", text, strlen(text), &errors));
	return 0;
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	size_t options = 0;

	for (size_t i = 0; i < size; i++)
		options += data[i] == ',' || data[i] == '-';
	if (options > MAX_OPTIONS)
		return 0;
	fake_files_begin(data, size);
	check_files();
	fake_files_end();
	return 0;
}
