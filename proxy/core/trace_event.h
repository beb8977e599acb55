/*
 * The record of an answered call, for traces, profiles and the log of slow calls. It holds no
 * pointer into the request. Any thread may call these functions.
 */
#ifndef PROXY_CORE_TRACE_EVENT_H
#define PROXY_CORE_TRACE_EVENT_H

#include "proxy/core/request.h"

#define TRACE_MAX_NAME 255

struct export;

/*
 * A name in a directory. Here and in trace_event, an object is identified by its key: the hash of
 * its handle, as in the metadata cache. A key of 0 means none.
 */
struct trace_name {
	uint64_t dir; /* 0 if there is no name; `text` is then not set */
	char text[TRACE_MAX_NAME + 1];
};

struct trace_event {
	const struct export *export;
	int64_t ended_at, duration;
	uint64_t key;    /* of the object that `name` leads to, or else of `handle` */
	uint64_t fileid; /* of the same object, or 0 */
	uint64_t offset; /* of a READ or WRITE */
	uint32_t bytes;  /* of a READ or WRITE */
	uint32_t uid;
	nfsstat3 status;
	struct request_trace trace;
	uint8_t proc;
	bool is_entry; /* not a call, but a READDIRPLUS entry with only `key` and `name` */
	bool is_dir;   /* `key` is a directory */
	bool is_small; /* it counts as small-file traffic */
	struct handle handle;
	struct trace_name name, target; /* `target` is the new name of a RENAME */
};

/* The totals of a number of calls. */
struct trace_totals {
	uint64_t calls, hits, bytes;
	int64_t duration, max_duration;
};

/* The reply must still have the NAS's handles, not ours. */
void trace_event_init(struct trace_event *event, const struct export *export,
		      struct request *request, int64_t began_at, int64_t now);
void trace_event_init_entry(struct trace_event *event, const struct export *export, uint64_t dir,
			    const struct listing_entry *entry, int64_t now);

/* Returns the totals of this one call. */
struct trace_totals trace_event_totals(const struct trace_event *event);
void trace_totals_add(struct trace_totals *totals, struct trace_totals more);

#endif
