#include "nfs/path.h"

#include <string.h>

bool
path_normalize(char *path)
{
	char *end = path;

	for (const char *name = path + strspn(path, "/"); *name != '\0';
	     name += strspn(name, "/")) {
		size_t size = strcspn(name, "/");

		if (size == 2 && strncmp(name, "..", 2) == 0) {
			if (end == path)
				return false;
			while (end > path && *--end != '/')
				continue;
		} else if (size != 1 || name[0] != '.') {
			if (end > path)
				*end++ = '/';
			memmove(end, name, size);
			end += size;
		}
		name += size;
	}
	*end = '\0';
	return true;
}

const char *
path_below(const char *path, const char *folder)
{
	size_t size;

	path += strspn(path, "/");
	folder += strspn(folder, "/");
	size = strlen(folder);
	if (size == 0)
		return path;
	if (strncmp(path, folder, size) != 0 || (path[size] != '\0' && path[size] != '/'))
		return NULL;
	return path + size + (path[size] == '/');
}
