/*
 * Fuzzes the readers of the small files in state_dir, and of the cluster's key files. The input's
 * first line is the file's name, and the rest is its text. The files are on a tmpfs.
 */
#include <fcntl.h>
#include <glob.h>
#include <sys/stat.h>
#include <unistd.h>

#include "nfs/path.h"
#include "proxy/invalidation/inval_state.h"
#include "proxy/lib/memory.h"
#include "proxy/state/drained.h"
#include "proxy/tasks/catalog.h"
#include "proxy/tasks/linked_trees.h"
#include "proxy/tasks/rule_paths.h"
#include "proxy/tls/cluster_keys.h"
#include "tests/fuzz/checked_log.h"

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
void __wrap_workqueue_add(struct workqueue *queue, void (*work)(void *), void (*done)(void *),
			  void *argument);

static char dir[] = "/dev/shm/nfsplus-fuzz-XXXXXX";

/* Work is done at once, so that no thread or event loop is needed. */
void
__wrap_workqueue_add(struct workqueue *queue, void (*work)(void *), void (*done)(void *),
		     void *argument)
{
	(void)queue;
	work(argument);
	done(argument);
}

/* The result is valid until the end of the enclosing block. */
#define PATH_OF(name) path_of((char[64]){ 0 }, 64, (name))

static char *
path_of(char *path, size_t size, const char *name)
{
	snprintf(path, size, "%s/%s", dir, name);
	return path;
}

static void
write_file(const char *name, const void *text, size_t size)
{
	int fd = open(PATH_OF(name), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	ssize_t written = write(fd, text, size);

	assert(written == (ssize_t)size);
	close(fd);
}

static void
assert_normalized(const char *path)
{
	char *normal = must(strdup(path));

	assert(path_normalize(normal) && strcmp(normal, path) == 0);
	free(normal);
}

/* Each of these loads its file, checks the contents, saves them, and returns their number. */
typedef size_t reload_fn(void);

static size_t
reload_drained(void)
{
	struct server_set set = { 0 };
	struct state_file *file = drained_open(dir, NULL, &set);
	size_t count = set.count;

	state_file_save(file);
	state_file_close(file);
	for (size_t i = 0; i < count; i++) {
		const struct server_set earlier = { set.servers, i };

		assert(server_set_has(&set, &set.servers[i]));
		assert(!server_set_has(&earlier, &set.servers[i]));
	}
	server_set_clear(&set);
	return count;
}

static size_t
reload_datasets(void)
{
	static struct catalog catalog;
	struct state_file *file = catalog_file_open(dir, NULL, &catalog);
	uint64_t used = catalog_visible_to(&catalog, 0);
	size_t count = (size_t)__builtin_popcountll(used) + catalog.pin_count;

	assert((catalog_pinned(&catalog) & ~used) == 0);
	for (uint64_t left = used; left != 0; left &= left - 1) {
		const struct dataset *dataset = &catalog.datasets[__builtin_ctzll(left)];

		assert_normalized(dataset->name.path);
		assert(dataset->user_count <= CATALOG_MAX_USERS);
		assert(catalog_find(&catalog, &dataset->name) != 0);
	}
	for (size_t i = 0; i < catalog.pin_count; i++) {
		const struct dataset_pin *pin = &catalog.pins[i];

		assert(pin->group_count <= (pin->has_groups ? CREDENTIAL_MAX_GROUPS : 0));
		assert(pin->terms.tag[0] == '\0' || pin_tag_is_valid(pin->terms.tag));
	}
	state_file_save(file);
	state_file_close(file);
	catalog_clear(&catalog);
	return count;
}

static size_t
reload_links(void)
{
	static struct linked_trees table;
	size_t count;

	linked_trees_open(&table, dir, NULL);
	count = table.count;
	for (const struct linked_tree *tree = table.trees; tree < table.trees + count; tree++) {
		assert_normalized(tree->path);
		assert_normalized(tree->reach);
		for (const struct linked_tree *other = table.trees; other < tree; other++)
			assert(other->export_id != tree->export_id ||
			       strcmp(other->path, tree->path) != 0);
	}
	state_file_save(table.file);
	linked_trees_close(&table);
	return count;
}

/* Whatever the file says, a rule stays in its export. */
static size_t
reload_rules(void)
{
	struct config_export export = { .name = "/data" };
	struct config_rule rules[] = { { .path = must(strdup("/data/a")) },
				       { .path = must(strdup("/data/b")) } };
	struct config config = { .state_dir = dir,
				 .exports = &export,
				 .export_count = 1,
				 .rules = rules,
				 .rule_count = 2 };
	struct rule_paths *paths = rule_paths_open(&config, NULL);
	size_t count = 0;

	for (size_t i = 0; i < config.rule_count; i++) {
		assert(rules[i].path[0] == '/' && path_below(rules[i].path, export.name) != NULL);
		assert(strlen(rules[i].path) < PATH_MAX);
		assert_normalized(rules[i].path + 1);
		count += paths->rules[i].real != NULL;
		free(rules[i].path);
	}
	state_file_save(paths->file);
	rule_paths_close(paths);
	return count;
}

static size_t
reload_invalidation(void)
{
	static struct inval_state state;
	unsigned logged = logged_count;

	inval_state_load(&state, dir);
	assert(state.unclean ? state.count == 0 : logged_count == logged);
	inval_state_save(&state, dir);
	return state.count;
}

/* A damaged file counts as empty. What has been saved loads again, with the same contents. */
static void
check_round_trip(const char *name, reload_fn *reload)
{
	unsigned logged = logged_count;
	size_t count = reload(), count_again;
	json_t *first = json_load_file(PATH_OF(name), 0, NULL), *second;

	assert(count == 0 || logged_count == logged);
	logged = logged_count;
	count_again = reload();
	second = json_load_file(PATH_OF(name), 0, NULL);
	assert(logged_count == logged && count_again == count && json_equal(first, second));
	json_decref(first);
	json_decref(second);
}

static void
take_list(void *result, struct path_list list)
{
	*(struct path_list *)result = list;
}

/* The paths count only under their own hash. `text` is followed by a NUL. */
static void
check_selection(const char *text, size_t size)
{
	struct path_list list;
	uint64_t sum = 0;
	size_t end = 0;

	for (; end < size; end += strlen(text + end) + 1)
		sum += selection_hash(text + end);
	selection_file_read(NULL, dir, 0, sum + 1, take_list, &list);
	assert(list.size == 0);
	selection_file_read(NULL, dir, 0, sum, take_list, &list);
	assert(list.size == end && (end == 0 || memcmp(list.text, text, end) == 0));
	path_list_clear(&list);
}

static void
check_key(void)
{
	const struct config_cluster config = { .key_file = PATH_OF("key") };
	char hex[2 * CLUSTER_SECRET_SIZE + 1];
	struct cluster_keys keys, again;
	struct errmsg errmsg;
	bool loaded;

	if (!cluster_keys_load(&keys, &config, &errmsg)) {
		assert(escape_is_printable(errmsg.text));
		return;
	}
	for (size_t i = 0; i < CLUSTER_SECRET_SIZE; i++)
		snprintf(hex + 2 * i, 3, "%02x", keys.secret.bytes[i]);
	write_file("key", hex, strlen(hex));
	loaded = cluster_keys_load(&again, &config, &errmsg);
	assert(loaded && memcmp(&keys.secret, &again.secret, sizeof(keys.secret)) == 0);
}

static void
check_password(void)
{
	const struct config_cluster config = { .key_file = PATH_OF("good-key"),
					       .password_file = PATH_OF("password") };
	struct cluster_keys keys;
	struct errmsg errmsg;

	if (cluster_keys_load(&keys, &config, &errmsg))
		assert(keys.password[0] != '\0' && strchr(keys.password, '\n') == NULL &&
		       keys.password[CLUSTER_PASSWORD_SIZE - 1] == '\0');
	else
		assert(strstr(errmsg.text, "password_file: ") == errmsg.text &&
		       escape_is_printable(errmsg.text));
}

static void
remove_dir(void)
{
	glob_t files;

	if (glob(PATH_OF("*"), 0, NULL, &files) == 0) {
		for (size_t i = 0; i < files.gl_pathc; i++)
			unlink(files.gl_pathv[i]);
		globfree(&files);
	}
	rmdir(dir);
}

int
LLVMFuzzerInitialize(int *argc, char ***argv)
{
	char key[2 * CLUSTER_SECRET_SIZE];

	(void)argc, (void)argv;
	must(mkdtemp(dir));
	atexit(remove_dir);
	write_file("good-key", memset(key, '7', sizeof(key)), sizeof(key));
	return 0;
}

static void
check_file(const char *name, const char *text, size_t size)
{
	static const struct {
		const char *name;
		reload_fn *reload;
	} json_files[] = {
		{ "drained.json", reload_drained },
		{ "datasets.json", reload_datasets },
		{ "links.json", reload_links },
		{ "rules.json", reload_rules },
		{ "invalidation.json", reload_invalidation },
	};

	for (size_t i = 0; i < sizeof(json_files) / sizeof(json_files[0]); i++) {
		if (strcmp(name, json_files[i].name) == 0) {
			write_file(name, text, size);
			check_round_trip(name, json_files[i].reload);
		}
	}
	if (strcmp(name, "selection-0") == 0) {
		write_file(name, text, size);
		check_selection(text, size);
	} else if (strcmp(name, "key") == 0) {
		write_file(name, text, size);
		check_key();
	} else if (strcmp(name, "password") == 0) {
		write_file(name, text, size);
		check_password();
	}
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *input = memcpy(must(calloc(1, size + 1)), data, size), *text = input;
	const char *name = strsep(&text, "\n");

	if (text != NULL)
		check_file(name, text, size - (size_t)(text - input));
	free(input);
	return 0;
}
