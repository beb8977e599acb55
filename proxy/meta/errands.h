/*
 * What the metadata stage does in the background, each time for the user who caused it: listing a
 * directory that keeps missing, checking one in use before its time is up, and asking how long the
 * ticks of the NAS's clock are. Its worker's thread.
 */
#ifndef PROXY_META_ERRANDS_H
#define PROXY_META_ERRANDS_H

#include "metacache/metacache.h"
#include "proxy/base/request.h"
#include "proxy/meta/flights.h"

/* What is asked for when a listing is to be kept. */
#define META_PAGE_SIZE 131072U

struct errands;

/* Its calls enter at `stage`, so that the cache learns from them. */
struct errands *errands_new(struct stage *stage, struct volume *volume, struct flights *flights);

/* Its calls must have completed. */
void errands_free(struct errands *errands);

/* These two do nothing when there is too much to do already. */
void errands_list(struct errands *errands, const struct call *call);
void errands_check(struct errands *errands, const struct handle *directory,
		   const struct credential *caller, int64_t due);

/* Sends an FSINFO for the call's handle, but no more than one a second. */
void errands_ask_fsinfo(struct errands *errands, const struct call *call, int64_t now);

void errands_tick(struct errands *errands, int64_t now);

#endif
