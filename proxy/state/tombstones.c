#include "proxy/state/tombstones.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "proxy/lib/memory.h"

static int
is_tombstone(const struct dirent *file)
{
	return strlen(file->d_name) == TOMBSTONE_NAME_SIZE - 1 && file->d_name[8] == '-' &&
	       strcmp(file->d_name + 11, ".gone") == 0;
}

bool
tombstones_load(struct tombstones *tombstones, int dir_fd)
{
	struct dirent **files;
	int count = scandirat(dir_fd, ".", &files, is_tombstone, NULL);
	char name[TOMBSTONE_NAME_SIZE];

	if (count < 0)
		return false;
	for (int i = 0; i < count; i++) {
		struct handle_tag tag = { .id = (uint32_t)strtoul(files[i]->d_name, NULL, 16),
					  .slot = strtoul(files[i]->d_name + 9, NULL, 16) %
						  HANDLE_SLOTS };

		tombstones_add(tombstones, tag, name);
		free(files[i]);
	}
	free(files);
	return true;
}

void
tombstones_clear(struct tombstones *tombstones)
{
	free(tombstones->ids);
}

void
tombstones_add(struct tombstones *tombstones, struct handle_tag tag, char name[TOMBSTONE_NAME_SIZE])
{
	tombstones->ids =
		must(reallocarray(tombstones->ids, tombstones->count + 1, sizeof(tag.id)));
	tombstones->ids[tombstones->count++] = tag.id;
	tombstones->slots[tag.slot] = true;
	snprintf(name, TOMBSTONE_NAME_SIZE, "%08x-%02x.gone", tag.id, tag.slot);
}

bool
tombstones_contain_id(const struct tombstones *tombstones, uint32_t id)
{
	for (size_t i = 0; i < tombstones->count; i++)
		if (tombstones->ids[i] == id)
			return true;
	return false;
}
