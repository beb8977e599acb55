/* What is kept of an answered call, with no pointer into it. Any thread. */
#ifndef PROXY_TRACE_EVENT_H
#define PROXY_TRACE_EVENT_H

#include "proxy/base/request.h"
#include "proxy/state/export.h"

#define EVENT_MAX_NAME 255

/* Objects go by the hash of their handle, their key, as in the metadata cache. 0 is none. */
struct event_name {
	uint64_t directory; /* 0 if there is no name, and the rest is then not set */
	char text[EVENT_MAX_NAME + 1];
};

struct trace_event {
	const struct export *export;
	int64_t ended_at, took;
	uint64_t key;    /* of what the name leads to, or without a name of the handle */
	uint64_t fileid; /* likewise; or 0 */
	uint64_t offset; /* of a READ or WRITE */
	uint32_t bytes;  /* likewise */
	uint32_t uid;
	nfsstat3 status;
	struct request_trace note;
	uint8_t proc;
	bool is_entry;     /* no call: a name of a listing, with only `key` and the time */
	bool is_directory; /* what `key` stands for */
	bool is_small;     /* it counts as small-file traffic */
	struct handle handle;
	struct event_name name, target; /* the second is RENAME's */
};

/* Some calls, added up. */
struct sums {
	uint64_t calls, hits, bytes;
	int64_t took, longest;
};

/* The reply must still have the NAS's handles. */
void event_describe(struct trace_event *event, const struct export *export, struct request *request,
		    int64_t began_at, int64_t now);
void event_describe_entry(struct trace_event *event, const struct export *export,
			  uint64_t directory, const struct listing_entry *entry, int64_t now);

struct sums event_sums(const struct trace_event *event);
void sums_add(struct sums *sums, struct sums more);

const char *event_source(const struct trace_event *event);
const char *event_status(const struct trace_event *event);

/* These are NULL if there is none. */
const char *miss_word(enum miss_reason miss_reason);
const char *event_server(const struct trace_event *event, char text[ADDRESS_TEXT_SIZE]);

#endif
