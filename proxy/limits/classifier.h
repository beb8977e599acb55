/* Which limits a caller is under, and in whose name it queues. Pure. */
#ifndef PROXY_LIMITS_CLASSIFIER_H
#define PROXY_LIMITS_CLASSIFIER_H

#include "nfs/credential.h"
#include "proxy/config/config.h"

/* A class has the index of its limit. The one after the last is for callers who have none. */
#define MAX_LIMIT_CLASSES (CONFIG_MAX_LIMITS + 1)

struct limit_match {
	unsigned class;
	unsigned count;
	unsigned listed_count; /* so many, at the start, name a user or a group */
	uint8_t limits[CONFIG_MAX_LIMITS];
};

struct classifier;

/* Keeps no pointer into the config. */
struct classifier *classifier_new(const struct config *config);
void classifier_free(struct classifier *classifier);

void classifier_match(const struct classifier *classifier, const struct credential *caller,
		      struct limit_match *match);
bool classifier_match_equal(const struct limit_match *a, const struct limit_match *b);

#endif
