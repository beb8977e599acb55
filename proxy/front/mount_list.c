#include "proxy/front/mount_list.h"

#include <stdlib.h>
#include <string.h>

void
mount_list_init(struct mount_list *list)
{
	memset(list, 0, sizeof(*list));
	pthread_mutex_init(&list->lock, NULL);
}

static void
remove_path(struct mount_list *list, const char *path)
{
	for (size_t i = 0; i < MOUNT_LIST_MAX; i++) {
		if (list->paths[i] != NULL && (path == NULL || strcmp(list->paths[i], path) == 0)) {
			free(list->paths[i]);
			list->paths[i] = NULL;
		}
	}
}

void
mount_list_add(struct mount_list *list, const char *path)
{
	size_t gap = 0;

	pthread_mutex_lock(&list->lock);
	remove_path(list, path);
	while (gap < MOUNT_LIST_MAX - 1 && list->paths[gap] != NULL)
		gap++;
	free(list->paths[gap]);
	memmove(list->paths + 1, list->paths, gap * sizeof(list->paths[0]));
	list->paths[0] = strdup(path);
	pthread_mutex_unlock(&list->lock);
}

void
mount_list_remove(struct mount_list *list, const char *path)
{
	pthread_mutex_lock(&list->lock);
	remove_path(list, path);
	pthread_mutex_unlock(&list->lock);
}

void
mount_list_visit(struct mount_list *list, void (*visit)(void *context, char *path), void *context)
{
	pthread_mutex_lock(&list->lock);
	for (size_t i = 0; i < MOUNT_LIST_MAX; i++)
		if (list->paths[i] != NULL)
			visit(context, list->paths[i]);
	pthread_mutex_unlock(&list->lock);
}
