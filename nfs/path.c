#include "nfs/path.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

/*
 * A ".." cancels the component before it only if that ends by `walked_end`. If `walked_end` is
 * NULL, every component counts as a directory.
 */
static bool
normalize(char *path, const char *walked_end)
{
	char *end = path;

	for (const char *name = path + strspn(path, "/"); *name != '\0';
	     name += strspn(name, "/")) {
		size_t size = strcspn(name, "/");

		if (size == 2 && strncmp(name, "..", 2) == 0 &&
		    (walked_end == NULL || end <= walked_end)) {
			if (end == path)
				return false;
			while (end > path && *--end != '/')
				continue;
			walked_end = walked_end != NULL ? end : NULL;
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

bool
path_normalize(char *path)
{
	return normalize(path, NULL);
}

bool
path_normalize_partial(char *path, size_t walked)
{
	return normalize(path, path + walked);
}

const char *
path_below(const char *path, const char *dir)
{
	size_t size;

	path += strspn(path, "/");
	dir += strspn(dir, "/");
	size = strlen(dir);
	if (size == 0)
		return path;
	if (strncmp(path, dir, size) != 0 || (path[size] != '\0' && path[size] != '/'))
		return NULL;
	return path + size + (path[size] == '/');
}

/* Appends a component to `path`, or removes one for "..". Returns false if it does not fit. */
static bool
apply_component(char path[PATH_MAX], const char *name, size_t size)
{
	size_t used = strlen(path);

	if (size == 2 && strncmp(name, "..", 2) == 0) {
		if (used > 0)
			*strrchr(path, '/') = '\0';
		return true;
	}
	if (size == 0 || (size == 1 && name[0] == '.'))
		return true;
	return snprintf(path + used, PATH_MAX - used, "/%.*s", (int)size, name) <
	       (int)(PATH_MAX - used);
}

int
path_resolve(char path[PATH_MAX], char input[PATH_MAX], path_link_reader *read_link, void *context)
{
	char target[PATH_MAX];
	int followed = 0;

	for (const char *rest = input; *rest != '\0';) {
		const char *name = rest + strspn(rest, "/");
		ssize_t size;

		rest = name + strcspn(name, "/");
		if (!apply_component(path, name, (size_t)(rest - name)))
			return ENAMETOOLONG;
		if ((size = read_link(context, path, rest, target)) <= 0)
			continue;
		if (++followed > PATH_MAX_LINKS)
			return ELOOP;
		if ((size_t)size + strlen(rest) >= PATH_MAX)
			return ENAMETOOLONG;
		*(target[0] == '/' ? path : strrchr(path, '/')) = '\0';
		memmove(input + size, rest, strlen(rest) + 1);
		rest = memcpy(input, target, (size_t)size);
	}
	return 0;
}
