/*
 * The NAS of the simulated hosts: a stage that answers at once and keeps only each object's ctime.
 * The names in its calls mean nothing, so the caller says which object a call makes or concerns.
 */
#ifndef WRITERS_MODEL_NAS_H
#define WRITERS_MODEL_NAS_H

#include "proxy/core/request.h"

struct model_object {
	ftype3 type;
	int64_t ctime;
	int64_t unseen_since; /* its first change that its watcher has not seen; or 0 */
	struct handle handle;
};

/* Returns an object that was last changed a day ago. It lasts until the program ends. */
struct model_object *model_object_new(ftype3 type);

struct stage *model_nas_new(void);

/*
 * Sends a call of `proc` on `object` through `stage`, which leads to a model NAS. `child` is what
 * it creates, renames or removes in the directory `object`, and otherwise NULL.
 */
void model_call(struct stage *stage, unsigned proc, struct model_object *object,
		struct model_object *child);

#endif
