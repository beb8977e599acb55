/*
 * Finds the [limit] sections that apply to a caller, and the caller's class for fair queueing. The
 * class is the first limit that lists the uid, else the primary group, else a further group. All
 * other callers share the default class. A classifier never changes, so any thread may use it.
 */
#ifndef PROXY_LIMITS_CLASSIFIER_H
#define PROXY_LIMITS_CLASSIFIER_H

#include "nfs/credential.h"
#include "proxy/config/config.h"

/* A class is numbered by the index of its limit. One more class is for callers under no limit. */
#define MAX_LIMIT_CLASSES (CONFIG_MAX_LIMITS + 1)

/* The limits that apply to one caller, as indexes into config->limits. */
struct limit_match {
	unsigned class;
	unsigned count;
	unsigned listed_count; /* the first so many list the caller's uid or a group */
	uint8_t limits[CONFIG_MAX_LIMITS];
};

struct classifier;

/* The classifier keeps no pointer into `config`. */
struct classifier *classifier_new(const struct config *config);
void classifier_free(struct classifier *classifier);

void classifier_match(const struct classifier *classifier, const struct credential *caller,
		      struct limit_match *match);
bool classifier_match_equal(const struct limit_match *a, const struct limit_match *b);

#endif
