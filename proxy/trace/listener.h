/*
 * One visitor's trace or profile. It gets lines of "progress": the first has its "id", and others
 * may have "calls" and the number "dropped" so far. The last line has the "result". Main thread.
 */
#ifndef PROXY_TRACE_LISTENER_H
#define PROXY_TRACE_LISTENER_H

#include "proxy/control/server.h"
#include "proxy/trace/filter.h"

struct listener {
	struct visitor *visitor; /* NULL once it has left or has its result */
	json_int_t id;
	struct filter filter;
	int64_t began_at, ends_at, told_at;
	int64_t epoch;           /* what makes our clock's time Unix time */
	struct profile *profile; /* NULL for a trace */
	json_t *calls;           /* not sent yet; or NULL */
	uint64_t dropped, dropped_told, unplaced;
};

/* Keeps the visitor. */
struct listener *listener_new(struct visitor *visitor, json_int_t id, const struct filter *filter,
			      bool profile, int64_t now, int64_t ends_at);
void listener_free(struct listener *listener);

/* Whether it has use for the names of files, and not only their directories. */
bool listener_wants_names(const struct listener *listener);

void listener_take(struct listener *listener, const struct trace_event *event,
		   const struct site *site, struct locator *locator);
void listener_take_loss(struct listener *listener, unsigned proc, struct sums sums);

/* Sends what it has gathered, or now and then a sign of life. */
void listener_flush(struct listener *listener, int64_t now);

/* Sends the result. `stopped` says that the daemon's stop has cut it short. */
void listener_finish(struct listener *listener, bool stopped, int64_t now);

#endif
