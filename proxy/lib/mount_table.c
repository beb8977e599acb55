#include "proxy/lib/mount_table.h"

#include <stdlib.h>
#include <string.h>

#include "proxy/lib/memory.h"

/* This separates a variable number of optional fields from the file system's fields. */
#define SEPARATOR " - "

bool
mount_table_open(struct mount_table *table, const char *path)
{
	*table = (struct mount_table){ .file = fopen(path, "re") };
	return table->file != NULL;
}

/* Cuts the next field off `*rest`, and decodes its octal escapes. Returns NULL if there is none. */
static char *
next_field(char **rest)
{
	char *field = strsep(rest, " \n"), *out = field;

	if (field == NULL)
		return NULL;
	for (const char *in = field; *in != '\0'; in++) {
		if (in[0] == '\\' && strspn(in + 1, "01234567") >= 3) {
			*out++ = (char)((in[1] - '0') << 6 | (in[2] - '0') << 3 | (in[3] - '0'));
			in += 3;
		} else {
			*out++ = *in;
		}
	}
	*out = '\0';
	return field;
}

static bool
parse_line(struct mount_table *table)
{
	struct mntent *entry = &table->entry;
	char *head = table->line, *tail = strstr(head, SEPARATOR);
	const char *mount_options, *fs_options;

	if (tail == NULL)
		return false;
	*tail = '\0';
	tail += strlen(SEPARATOR);

	next_field(&head); /* the mount's id */
	next_field(&head); /* its parent's id */
	table->device = next_field(&head);
	next_field(&head); /* its root within the file system */
	entry->mnt_dir = next_field(&head);
	mount_options = next_field(&head);
	entry->mnt_type = next_field(&tail);
	entry->mnt_fsname = next_field(&tail);
	fs_options = next_field(&tail);
	if (mount_options == NULL || fs_options == NULL)
		return false;

	free(entry->mnt_opts);
	entry->mnt_opts = must(malloc(strlen(mount_options) + strlen(fs_options) + sizeof(",")));
	sprintf(entry->mnt_opts, "%s,%s", mount_options, fs_options);
	return true;
}

const struct mntent *
mount_table_next(struct mount_table *table)
{
	while (getline(&table->line, &table->line_size, table->file) > 0)
		if (parse_line(table))
			return &table->entry;
	return NULL;
}

void
mount_table_close(struct mount_table *table)
{
	free(table->entry.mnt_opts);
	free(table->line);
	fclose(table->file);
}
