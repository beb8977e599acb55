/* Keeps a small file in state_dir up to date, with one background write at a time. Main thread. */
#ifndef PROXY_STATE_SAVER_H
#define PROXY_STATE_SAVER_H

#include <stdint.h>

#include "proxy/base/jobs.h"

struct saver;

/* `print` gives the file's present text, for the saver to free. The strings must last. */
struct saver *saver_new(const char *state_dir, const char *name, struct workqueue *disk,
			char *(*print)(const void *context), const void *context);

/* What is still being saved is finished with the jobs of `disk`. */
void saver_close(struct saver *saver);

/* Returns a number for saver_settled(). */
uint64_t saver_save(struct saver *saver);

/* Whether that save has been tried. If so, *error is the errno of the latest, or 0. */
bool saver_settled(const struct saver *saver, uint64_t save, int *error);

#endif
