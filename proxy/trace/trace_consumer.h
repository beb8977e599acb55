/*
 * One running trace or profile, and the lines that it sends on its control connection. The first
 * "progress" line has its "id". Later ones may have "calls", and the number "dropped" so far, or
 * "reads" if the request asked for those. The last line has the "result". Only the main thread may
 * call these functions.
 */
#ifndef PROXY_TRACE_TRACE_CONSUMER_H
#define PROXY_TRACE_TRACE_CONSUMER_H

#include "proxy/control/control_server.h"
#include "proxy/trace/trace_filter.h"

struct trace_consumer {
	struct control_conn *conn; /* NULL after a disconnect or the result */
	json_int_t id;
	struct trace_filter filter;
	int64_t began_at, ends_at, last_sent_at;
	int64_t unix_offset;           /* added to clock_now() to get Unix time */
	struct trace_profile *profile; /* NULL for a trace */
	struct trace_reads *reads;     /* NULL unless they were asked for */
	json_t *calls;                 /* not sent yet, or NULL */
	uint64_t dropped, dropped_sent;
	uint64_t unplaced; /* calls whose paths were too little known for the filter */
};

/* Defers the reply on `conn`, and sends the first line. */
struct trace_consumer *trace_consumer_new(struct control_conn *conn, json_int_t id,
					  const struct trace_filter *filter, bool profile,
					  int64_t now, int64_t ends_at);

void trace_consumer_free(struct trace_consumer *consumer);

/* Returns true if the consumer needs the names of files, and not only their directories. */
bool trace_consumer_wants_names(const struct trace_consumer *consumer,
				const struct trace_event *event);

/*
 * Passes the name in `event` on to the list of files that were read. The filter's user does not
 * matter, because all users share the kernel's cache of names.
 */
void trace_consumer_add_name(struct trace_consumer *consumer, const struct trace_event *event,
			     struct path_lookup *lookup);

void trace_consumer_add_event(struct trace_consumer *consumer, const struct trace_event *event,
			      const struct path_location *location, struct path_lookup *lookup);

/* Counts calls that a worker's ring had no room for. */
void trace_consumer_add_dropped(struct trace_consumer *consumer, unsigned proc,
				struct trace_totals totals);

/* Sends the pending calls or a new drop count, or else a keepalive if one is due. */
void trace_consumer_flush(struct trace_consumer *consumer, int64_t now);

/* Sends the result. `stopped` says that the daemon is stopping, and has cut the consumer short. */
void trace_consumer_finish(struct trace_consumer *consumer, bool stopped, int64_t now);

#endif
