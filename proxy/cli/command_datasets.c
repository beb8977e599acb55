/*
 * The commands datasets and unpin, which never wait for the NAS. unpin changes nothing unless all
 * its arguments are good. They run on the main thread.
 */
#include <pwd.h>
#include <time.h>

#include "proxy/cli/commands.h"
#include "proxy/cli/field.h"
#include "proxy/cli/summary.h"
#include "proxy/cli/task_client.h"
#include "proxy/cli/units.h"
#include "proxy/lib/escape.h"
#include "proxy/lib/pin_tag.h"

static void
print_user(const char *preposition, json_int_t uid)
{
	const struct passwd *user = getpwuid((uid_t)uid);

	if (user != NULL)
		printf(" %s %s", preposition, ESCAPED(user->pw_name));
	else
		printf(" %s uid %lld", preposition, uid);
}

static void
print_pin(const json_t *pin)
{
	time_t expiry = (time_t)field_integer(pin, "expires_at");
	char text[64];
	struct tm local;

	printf("%36spinned", "");
	if (*field_printable(pin, "tag") != '\0')
		printf(" as %s", field_printable(pin, "tag"));
	print_user("by", field_integer(pin, "owner"));
	if (field_integer(pin, "user") != field_integer(pin, "owner"))
		print_user("for", field_integer(pin, "user"));
	if (expiry != 0 && localtime_r(&expiry, &local) != NULL &&
	    strftime(text, sizeof(text), "%F %T", &local) > 0)
		printf(" until %s", text);
	putchar('\n');
}

static void
print_dataset(const json_t *dataset)
{
	uint64_t bytes = field_count(dataset, "bytes");
	const char *state = field_is_true(dataset, "pinned") ? "pinned" : "warmed";
	const json_t *pin;
	size_t i;

	if (field_is_true(dataset, "loading") || field_is_true(dataset, "reloading"))
		state = "loading";
	printf("%9lld %6s  %5.1f%%  %-7s  %s", field_integer(dataset, "files"), SIZE_TEXT(bytes),
	       units_percent(field_count(dataset, "cached_bytes"), bytes), state,
	       field_printable(dataset, "path"));
	if (*field_printable(dataset, "selection") != '\0')
		printf(" (selection %.8s)", field_printable(dataset, "selection"));
	putchar('\n');
	json_array_foreach(json_object_get(dataset, "pins"), i, pin)
		print_pin(pin);
	if (*field_printable(dataset, "problem") != '\0')
		printf("%36scannot be loaded again: %s\n", "", field_printable(dataset, "problem"));
}

int
command_datasets(struct cmdline *cmdline)
{
	struct task_client client;
	json_t *result, *datasets, *dataset;
	size_t i;

	cmdline_limit_operands(cmdline, 0);
	client = task_client_begin(cmdline);
	result = task_client_call(&client, json_pack("{s:s}", "command", "datasets"), false);
	datasets = json_object_get(result, "datasets");
	summary_set_field("datasets", json_incref(datasets));
	if (!cmdline->json) {
		puts(json_array_size(datasets) > 0 ? "    FILES   SIZE  CACHED  STATE    PATH"
						   : "no datasets; nfsplus warm PATH loads one");
		json_array_foreach(datasets, i, dataset)
			print_dataset(dataset);
	}
	json_decref(result);
	task_client_end(&client);
}

/* An operand of unpin that is not a path is a tag. */
static bool
is_path(const char *operand)
{
	return strchr(operand, '/') != NULL || strcmp(operand, ".") == 0 ||
	       strcmp(operand, "..") == 0;
}

/*
 * Returns the number of pins that were released. Finding none is not an error, because a job's
 * epilog may run twice, or after the pin has expired. With `check_only`, this only reports errors.
 */
static json_int_t
unpin_operand(const struct task_client *client, const char *operand, bool check_only)
{
	struct mapped_path mapped, unfollowed;
	json_t *request, *result;
	json_int_t released;
	const char *errmsg;

	if (!is_path(operand)) {
		request = json_pack("{s:s, s:s}", "command", "unpin", "tag", operand);
	} else if ((errmsg = path_mapper_map(client->mapper, operand, &mapped, &unfollowed)) ==
		   NULL) {
		request = json_pack("{s:s, s:[o]}", "command", "unpin", "paths",
				    task_client_path_json(&mapped));
	} else {
		summary_add_message_about(CLI_EXIT_FAILED, operand, "%s", errmsg);
		return 0;
	}
	json_object_set_new(request, "check", json_boolean(check_only));
	result = task_client_call(client, request, false);
	released = field_integer(result, "released");
	if (json_array_size(json_object_get(result, "remaining")) > 0 &&
	    (!check_only || released == 0))
		summary_add_message_about(
			released > 0 ? CLI_EXIT_OK : CLI_EXIT_FAILED, operand,
			"a pin that root made for you stays, as only root may release it");
	else if (released == 0 && !check_only)
		summary_add_message_about(CLI_EXIT_OK, operand,
					  "no such pin; nfsplus datasets lists them");
	json_decref(result);
	return released;
}

int
command_unpin(struct cmdline *cmdline)
{
	struct task_client client;
	json_int_t released = 0;

	if (cmdline->operands[0] == NULL)
		cmdline_usage_error(cmdline, "unpin needs a PATH or a TAG");
	for (char **operand = cmdline->operands; *operand != NULL; operand++)
		if (!is_path(*operand) && !pin_tag_is_valid(*operand))
			cmdline_usage_error(
				cmdline,
				"\"%s\" is neither a PATH, which has a slash, nor a TAG, which "
				"is " PIN_TAG_RULE,
				ESCAPED(*operand));
	client = task_client_begin(cmdline);
	client.mapper->skip_own_mounts = true;
	summary_set_field("released", json_integer(0));
	for (char **operand = cmdline->operands + 1; *operand != NULL; operand++)
		unpin_operand(&client, *operand, true);
	if (!summary_has_failed())
		released = unpin_operand(&client, cmdline->operands[0], false);
	if (released == 0 && summary_has_failed())
		task_client_refuse(&client);
	for (char **operand = cmdline->operands + 1; *operand != NULL; operand++)
		released += unpin_operand(&client, *operand, false);
	summary_set_field("released", json_integer(released));
	task_client_end(&client);
}
