/* The paths that have been mounted in this run, for `showmount -a`. Advisory. Any thread. */
#ifndef PROXY_FRONT_MOUNT_LIST_H
#define PROXY_FRONT_MOUNT_LIST_H

#include <pthread.h>
#include <stddef.h>

/* Past it, the path that was mounted longest ago is no longer listed. */
#define MOUNT_LIST_MAX 64

struct mount_list {
	pthread_mutex_t lock;
	char *paths[MOUNT_LIST_MAX]; /* the latest first, with gaps */
};

void mount_list_init(struct mount_list *list);
void mount_list_add(struct mount_list *list, const char *path);

/* NULL removes all. */
void mount_list_remove(struct mount_list *list, const char *path);

void mount_list_visit(struct mount_list *list, void (*visit)(void *context, char *path),
		      void *context);

#endif
