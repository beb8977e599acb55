/* Which limits a caller is under, and in whose name it queues. Pure. */
#ifndef PROXY_LIMITS_CLASSES_H
#define PROXY_LIMITS_CLASSES_H

#include "nfs/credential.h"
#include "proxy/config/config.h"

/* A class has the index of its limit. The one after the last is for callers who have none. */
#define CLASSES_MAX (CONFIG_MAX_LIMITS + 1)

struct match {
	unsigned class;
	unsigned count;
	unsigned personal; /* so many, at the start, name a user or a group */
	uint8_t limits[CONFIG_MAX_LIMITS];
};

struct classes;

/* Keeps no pointer into the config. */
struct classes *classes_new(const struct config *config);
void classes_free(struct classes *classes);

void classes_match(const struct classes *classes, const struct credential *caller,
		   struct match *match);
bool match_equal(const struct match *a, const struct match *b);

#endif
