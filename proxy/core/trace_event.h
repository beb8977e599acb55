/* What is kept of an answered call, with no pointer into it. Any thread. */
#ifndef PROXY_CORE_TRACE_EVENT_H
#define PROXY_CORE_TRACE_EVENT_H

#include "proxy/core/request.h"
#include "proxy/export/export.h"

#define TRACE_MAX_NAME 255

/* Objects go by the hash of their handle, their key, as in the metadata cache. 0 is none. */
struct trace_name {
	uint64_t dir; /* 0 if there is no name, and the rest is then not set */
	char text[TRACE_MAX_NAME + 1];
};

struct trace_event {
	const struct export *export;
	int64_t ended_at, duration;
	uint64_t key;    /* of what the name leads to, or without a name of the handle */
	uint64_t fileid; /* likewise; or 0 */
	uint64_t offset; /* of a READ or WRITE */
	uint32_t bytes;  /* likewise */
	uint32_t uid;
	nfsstat3 status;
	struct request_trace trace;
	uint8_t proc;
	bool is_entry; /* no call: a name of a listing, with only `key` and the time */
	bool is_dir;   /* what `key` stands for */
	bool is_small; /* it counts as small-file traffic */
	struct handle handle;
	struct trace_name name, target; /* the second is RENAME's */
};

/* Some calls, added up. */
struct trace_totals {
	uint64_t calls, hits, bytes;
	int64_t duration, max_duration;
};

/* The reply must still have the NAS's handles. */
void trace_event_init(struct trace_event *event, const struct export *export,
		      struct request *request, int64_t began_at, int64_t now);
void trace_event_init_entry(struct trace_event *event, const struct export *export, uint64_t dir,
			    const struct listing_entry *entry, int64_t now);

struct trace_totals trace_event_totals(const struct trace_event *event);
void trace_totals_add(struct trace_totals *totals, struct trace_totals more);

const char *trace_event_source(const struct trace_event *event);
const char *trace_event_status(const struct trace_event *event);

/* These are NULL if there is none. */
const char *trace_miss_name(enum miss_reason reason);
const char *trace_event_server(const struct trace_event *event, char text[ADDRESS_TEXT_SIZE]);

#endif
