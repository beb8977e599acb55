/* Keeps a small file in state_dir up to date, with one background write at a time. Main thread. */
#ifndef PROXY_LIB_STATE_FILE_H
#define PROXY_LIB_STATE_FILE_H

#include <stdint.h>

#include "proxy/lib/workqueue.h"

struct state_file;

/* `print` gives the file's present text, for the saver to free. The strings must last. */
struct state_file *state_file_new(const char *state_dir, const char *name,
				  struct workqueue *workqueue, char *(*encode)(const void *context),
				  const void *context);

/* What is still being saved is finished with the jobs of `disk`. */
void state_file_close(struct state_file *file);

/* Returns a number for state_file_save_done(). */
uint64_t state_file_save(struct state_file *file);

/* Whether that save has been tried. If so, *error is the errno of the latest, or 0. */
bool state_file_save_done(const struct state_file *file, uint64_t sequence, int *error);

#endif
