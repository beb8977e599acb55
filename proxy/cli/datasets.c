/* nfsplus datasets and nfsplus unpin. Neither waits for the NAS. */
#include <pwd.h>
#include <time.h>

#include "proxy/cli/commands.h"
#include "proxy/cli/fields.h"
#include "proxy/cli/session.h"
#include "proxy/cli/size.h"
#include "proxy/cli/tally.h"
#include "proxy/config/escape.h"
#include "proxy/datasets/tag.h"

static void
print_user(const char *lead, json_int_t uid)
{
	const struct passwd *user = getpwuid((uid_t)uid);

	if (user != NULL)
		printf(" %s %s", lead, ESCAPED(user->pw_name));
	else
		printf(" %s uid %lld", lead, (long long)uid);
}

static void
print_pin(const json_t *pin)
{
	time_t expiry = (time_t)integer_of(pin, "expires_at");
	char text[64];
	struct tm local;

	printf("%36spinned", "");
	if (*printable_of(pin, "tag") != '\0')
		printf(" as %s", printable_of(pin, "tag"));
	print_user("by", integer_of(pin, "owner"));
	if (integer_of(pin, "user") != integer_of(pin, "owner"))
		print_user("for", integer_of(pin, "user"));
	if (expiry != 0 && localtime_r(&expiry, &local) != NULL &&
	    strftime(text, sizeof(text), "%F %T", &local) > 0)
		printf(" until %s", text);
	putchar('\n');
}

static void
print_dataset(const json_t *dataset)
{
	uint64_t bytes = count_of(dataset, "bytes");
	const char *state = json_is_true(json_object_get(dataset, "pinned")) ? "pinned" : "warmed";
	const json_t *pin;
	size_t i;

	if (json_is_true(json_object_get(dataset, "loading")))
		state = "loading";
	printf("%9lld %6s  %5.1f%%  %-7s  %s", (long long)integer_of(dataset, "files"),
	       SIZE_TEXT(bytes), size_percent(count_of(dataset, "cached_bytes"), bytes), state,
	       printable_of(dataset, "path"));
	if (*printable_of(dataset, "selection") != '\0')
		printf(" (selection %.8s)", printable_of(dataset, "selection"));
	putchar('\n');
	json_array_foreach(json_object_get(dataset, "pins"), i, pin)
		print_pin(pin);
}

int
command_datasets(const struct options *options)
{
	struct session session;
	json_t *result, *datasets, *dataset;
	size_t i;

	if (options->operands[0] != NULL || options->list != NULL || options->metadata_only)
		options_refuse(options, "datasets takes no PATH, --list or --metadata-only");
	options_refuse_data(options);
	session = session_begin(options, "datasets");
	result = session_ask(&session, json_pack("{s:s}", "command", "datasets"), false);
	datasets = json_object_get(result, "datasets");
	tally_report("datasets", json_incref(datasets));
	if (!options->json) {
		puts(json_array_size(datasets) > 0 ? "    FILES   SIZE  CACHED  STATE    PATH"
						   : "no datasets; nfsplus warm PATH loads one");
		json_array_foreach(datasets, i, dataset)
			print_dataset(dataset);
	}
	json_decref(result);
	session_end(&session);
}

static bool
is_path(const char *operand)
{
	return strchr(operand, '/') != NULL || strcmp(operand, ".") == 0 ||
	       strcmp(operand, "..") == 0;
}

/* Returns how many pins went. An epilog may run twice, or after the expiry, so none is no error. */
static json_int_t
unpin(const struct session *session, const char *operand)
{
	struct place place, unfollowed;
	json_t *request, *result;
	json_int_t released;
	const char *cause;

	if (!is_path(operand)) {
		request = json_pack("{s:s, s:s}", "command", "unpin", "tag", operand);
	} else if ((cause = place_find(session->mounts, operand, &place, &unfollowed)) == NULL) {
		request = json_pack("{s:s, s:[o]}", "command", "unpin", "paths",
				    session_path(&place));
	} else {
		tally_fail(TALLY_FAILED, operand, cause);
		return 0;
	}
	result = session_ask(session, request, false);
	released = integer_of(result, "released");
	if (json_array_size(json_object_get(result, "remaining")) > 0)
		tally_fail(released > 0 ? TALLY_OK : TALLY_FAILED, operand,
			   "a pin that root made for you stays, as only root may release it");
	else if (released == 0)
		tally_fail(TALLY_OK, operand, "no such pin; nfsplus datasets lists them");
	json_decref(result);
	return released;
}

int
command_unpin(const struct options *options)
{
	struct session session;
	json_int_t released = 0;

	if (options->operands[0] == NULL || options->list != NULL || options->metadata_only)
		options_refuse(options, "unpin needs a PATH or a TAG, and takes no --list or "
					"--metadata-only");
	options_refuse_data(options);
	for (char **operand = options->operands; *operand != NULL; operand++)
		if (!is_path(*operand) && !pin_tag_is_valid(*operand))
			options_refuse(options,
				       "\"%s\" is no PATH, which has a slash, and no TAG, which "
				       "is " PIN_TAG_RULE,
				       ESCAPED(*operand));
	session = session_begin(options, "unpin");
	mount_table_keep_off(session.mounts);
	for (char **operand = options->operands; *operand != NULL; operand++)
		released += unpin(&session, *operand);
	tally_report("released", json_integer(released));
	session_end(&session);
}
