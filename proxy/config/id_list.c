#include "proxy/config/id_list.h"

#include <errno.h>
#include <grp.h>
#include <inttypes.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>

#include "proxy/config/config.h"
#include "proxy/config/syntax.h"
#include "proxy/lib/spelling.h"

#define SEPARATORS ",~\n" SYNTAX_BLANKS

/*
 * The buffer for getgrnam_r() may have to be this large, as a group's entry lists all its members.
 */
#define MAX_ENTRY_SIZE (16 << 20)

/* Returns 0 or an errno, which is ENOENT for an unknown name. */
static int
lookup_id(bool is_group, const char *name, char *buffer, size_t size, uint32_t *id)
{
	struct passwd user, *found_user = NULL;
	struct group group, *found_group = NULL;
	int error = is_group ? getgrnam_r(name, &group, buffer, size, &found_group)
			     : getpwnam_r(name, &user, buffer, size, &found_user);

	if (found_user == NULL && found_group == NULL)
		return error != 0 ? error : ENOENT;
	*id = is_group ? group.gr_gid : user.pw_uid;
	return 0;
}

static bool
resolve_name(bool is_group, const struct value_input *item, uint32_t *id)
{
	int error = ERANGE;

	for (size_t size = 4096; error == ERANGE && size <= MAX_ENTRY_SIZE; size *= 4) {
		char *buffer = malloc(size);

		if (buffer == NULL)
			return config_errors_no_memory(item->errors);
		error = lookup_id(is_group, item->text, buffer, size, id);
		free(buffer);
	}
	if (error == ENOENT)
		return value_error(item, "is not a %s on this host; give a name or a number",
				   is_group ? "group" : "user");
	return error == 0 ||
	       value_error(item, "cannot be looked up: %s; give its number", strerror(error));
}

static bool
add_id(bool is_group, const struct value_input *item, struct config_ids *list)
{
	uint32_t *id = &list->ids[list->count];
	uint64_t number;

	if (item->text[strspn(item->text, "0123456789")] != '\0') {
		if (!resolve_name(is_group, item, id))
			return false;
	} else if ((number = strtoull(item->text, NULL, 10)) > UINT32_MAX) {
		return value_error(item, "is out of range; give 0 to %" PRIu32, UINT32_MAX);
	} else {
		*id = (uint32_t)number;
	}
	list->count++;
	return true;
}

/*
 * Cuts the next item out of *rest, which must not start with a separator. A quoted name may contain
 * spaces. Advances *line if the item ends a line.
 */
static char *
next_item(char **rest, unsigned *line)
{
	char *item = *rest, *end = item + 1;
	bool quoted;

	if (*item == '"' || *item == '\'')
		end += strcspn(end, *item == '"' ? "\"\n" : "'\n");
	end += strcspn(end, SEPARATORS);
	*line += *end == '\n';
	*rest = end + (*end != '\0');
	*end = '\0';
	return syntax_unquote(item, &quoted);
}

static bool
parse_ids(const struct value_type *type, struct value_input *input, void *field)
{
	struct config_ids *list = field;
	struct value_input item = *input;
	unsigned line = input->line, items = 0;
	bool ok = true, none = false;

	if ((list->ids = calloc(strlen(input->text) / 2 + 1, sizeof(*list->ids))) == NULL)
		return config_errors_no_memory(input->errors);
	for (char *rest = input->text; *rest != '\0';) {
		if (strchr(SEPARATORS, *rest) != NULL) {
			line += *rest++ == '\n';
			continue;
		}
		item.line = line;
		item.text = next_item(&rest, &line);
		items++;
		if (*item.text == '\0')
			ok = value_error(&item, "is empty; give a name or a number");
		else if (spelling_equal(item.text, VALUE_NONE))
			none = true;
		else
			ok = add_id(type == &id_list_groups_type, &item, list) && ok;
	}
	if (items == 0 || (none && items > 1))
		return config_errors_add(input->errors, input->line,
					 "\"%s\" takes names and numbers, or " VALUE_NONE " alone",
					 input->key);
	return ok;
}

static void
print_ids(const struct value_type *type, const void *field, FILE *out)
{
	const struct config_ids *list = field;

	(void)type;
	if (list->count == 0)
		fputs(VALUE_NONE, out);
	for (size_t i = 0; i < list->count; i++)
		fprintf(out, "%s%" PRIu32, i == 0 ? "" : i % 8 == 0 ? ",\n\t" : ", ", list->ids[i]);
}

static void
free_ids(void *field)
{
	free(((struct config_ids *)field)->ids);
}

const struct value_type id_list_users_type = {
	.parse = parse_ids,
	.print = print_ids,
	.destroy = free_ids,
	.is_list = true,
};

const struct value_type id_list_groups_type = {
	.parse = parse_ids,
	.print = print_ids,
	.destroy = free_ids,
	.is_list = true,
};
