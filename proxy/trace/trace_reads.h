/*
 * Turns traced calls into the records from which cli/read_list.h makes a list of the files that
 * were read. The client keeps all names, so the daemon's memory does not grow with the dataset. A
 * record is a JSON array, with escaped paths, in which `key` identifies a file:
 *
 *   ["name", key, path]                     the file has this name
 *   ["read", key, dir, name, fileid, uid]   it was read; `dir` and `name` are null if unknown
 *   ["move", from, to]                      a name was renamed, or removed if `to` is null
 *
 * Only the main thread may call these functions.
 */
#ifndef PROXY_TRACE_TRACE_READS_H
#define PROXY_TRACE_TRACE_READS_H

#include "proxy/control/control_server.h"
#include "proxy/trace/path_lookup.h"

struct trace_reads;

struct trace_reads *trace_reads_new(struct control_conn *conn);
void trace_reads_free(struct trace_reads *reads);

/* Takes any event or READDIRPLUS entry, and records what it did to a name. */
void trace_reads_add_name(struct trace_reads *reads, const struct trace_event *event,
			  struct path_lookup *lookup);

/* Takes a READ that has passed the filter, or whose path is too little known for it. */
void trace_reads_add_read(struct trace_reads *reads, const struct trace_event *event,
			  const struct path_location *location, struct path_lookup *lookup);

/* Reports calls that a worker's ring had no room for. */
void trace_reads_add_dropped(struct trace_reads *reads, unsigned proc, uint64_t calls);

/* Sends the pending records, as the member "reads" of a progress line. */
void trace_reads_flush(struct trace_reads *reads);

/* Returns how many calls were lost that could have changed the list. */
uint64_t trace_reads_lost(const struct trace_reads *reads);

#endif
