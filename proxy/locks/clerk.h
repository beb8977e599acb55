/*
 * Works through a holding's petitions, one step at a time. What the kernel is told is in the
 * logbook first, and so is every owner that the NAS may know. Main thread.
 */
#ifndef PROXY_LOCKS_CLERK_H
#define PROXY_LOCKS_CLERK_H

#include "proxy/locks/desk.h"

/* Takes over the model's asker. */
void clerk_submit(struct desk *desk, struct locked_file *file, const struct owner *owner,
		  const struct petition *model);

/* For desk->advance. */
void clerk_advance(evutil_socket_t fd, short what, void *argument);

#endif
