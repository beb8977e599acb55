/*
 * Defines a request, which is one NFS call with its reply, and the interface of the stages that it
 * passes through on its way to the NAS. daemon/pipeline.c stacks the stages.
 *
 * A stage answers a request, holds it, or submits it to the next stage. If it submits it with a
 * callback, it sees the request again on the way up, and must then complete it or submit it again.
 * A request has one owner at a time, and each submission completes exactly once. A request never
 * leaves its worker's thread.
 */
#ifndef PROXY_CORE_REQUEST_H
#define PROXY_CORE_REQUEST_H

#include <stdint.h>
#include <sys/queue.h>

#include "metacache/miss.h"
#include "nfs/call.h"
#include "nfs/handle.h"
#include "nfs/reply.h"
#include "proxy/lib/clock.h"

/* At most this many callbacks can be waiting for one request. */
#define REQUEST_MAX_DEPTH 15

/* Nodes are numbered from 1. */
#define NODE_ANY 0

enum request_outcome {
	OUTCOME_REPLIED,
	OUTCOME_NOT_SENT, /* the NAS cannot have executed the call */
	OUTCOME_UNKNOWN,  /* the NAS may have executed the call, or may do so later */
	OUTCOME_STOPPED,  /* the daemon is exiting; complete the request and start nothing */
};

enum request_purpose {
	PURPOSE_CLIENT,
	PURPOSE_READ_AHEAD, /* a client is about to ask for the data */
	PURPOSE_PREFETCH,
	PURPOSE_WARM,
	PURPOSE_WRITTEN, /* reads back what this host has written */
};

enum reply_source {
	SOURCE_PROXY, /* answered without any cache or the NAS, as a refusal is */
	SOURCE_METADATA,
	SOURCE_MEMORY,
	SOURCE_DISK,
	SOURCE_CLUSTER,
	SOURCE_READ_AHEAD, /* another call fetched the data for this reader */
	SOURCE_NAS,
};

/* This says whether the shared tier may answer a call that has `bypass_cache`. */
enum request_import {
	IMPORT_NEVER,
	IMPORT_ALLOWED, /* the NAS's reply to another host will do, if the `ttl` allows */
	IMPORT_ONLY,    /* likewise, but OUTCOME_NOT_SENT if no host has made the call */
};

/* This records where a request was answered, and why the caches above that did not answer it. */
struct request_trace {
	uint8_t source; /* enum reply_source */
	uint8_t miss;   /* enum miss_reason */
	uint16_t link;  /* for SOURCE_NAS; that of the last slice, if there were several */
};

/* This says on whose behalf a request is made. Children inherit it. */
struct request_origin {
	enum request_purpose purpose;

	/* These are for the limits stage, which may refuse the call with JUKEBOX. */
	uint32_t refusable_bytes; /* the charge that a refusal would release; 0 forbids one */
	bool contended;           /* the worker has recently served more than one user */
};

/* This tells the router where to send a call. A node is ignored if it is NODE_ANY. */
struct request_route {
	uint32_t only_node;      /* no other node may get the call */
	uint32_t preferred_node; /* gets the call for as long as it is healthy */
	bool handle_is_dir;      /* the call's handle is known to be a directory's */
};

/* The metadata stage tells the stages below what it knows of the call's first handle. */
struct request_object {
	bool wants_attributes; /* the reply can be cached, but only if it has them */
	bool known;            /* the fields below are set */
	uint64_t fsid, size;
	uint64_t version; /* version_hash() of attributes that arrived before the call was sent */
};

/* This is the part of a request that only a mutation uses. */
struct request_mutation {
	uint64_t fingerprint; /* drc_fingerprint() of a client's mutation; otherwise 0 */
	uint64_t id;          /* for a slice, the fingerprint of its WRITE; otherwise 0 */

	/*
	 * After request_want_name_handles(), the replay stage stores here what the two names of a
	 * REMOVE, RMDIR or RENAME referred to before the call. Otherwise it is NULL. The request
	 * owns it.
	 */
	struct handle *name_handles;

	struct mutation_copies *copies; /* set from the replay stage down */
	bool in_doubt;                  /* an attempt that got no reply may have been executed */

	/* So far, an UNCHECKED CREATE has only been sent as GUARDED, and can have found no file. */
	bool only_guarded;
};

struct request;
typedef void request_callback(struct request *request, void *context);

struct request {
	TAILQ_ENTRY(request) entry; /* for the stage that holds the request */

	struct call call;  /* its handles are the NAS's own */
	uint32_t xid;      /* toward the NAS; 0 until the first attempt, and the same for all */
	bool bypass_cache; /* the NAS must answer; the caches only learn from it */
	enum request_import import;

	/*
	 * The call repairs or examines an earlier mutation. It is retried for as long as it gets
	 * JUKEBOX, and does not queue behind held calls.
	 */
	bool is_internal;

	/*
	 * This is a recent time by which a client's call had arrived, or 0. It saves the caches at
	 * the top of the chain a reading of the clock.
	 */
	int64_t arrived_at;

	uint32_t max_transfer; /* the most that the NAS takes in one READ or WRITE; or 0 */
	struct request_origin origin;
	struct request_object object;
	struct request_route route;
	struct request_mutation mutation;

	/* These are the result. */
	enum request_outcome outcome;
	struct reply reply;
	uint32_t reply_node;     /* the node that replied, or NODE_ANY */
	bool fetched_indirectly; /* other calls, such as slices or read-ahead, fetched the answer */
	bool kept_in_tier;       /* the shared tier has the data of this READ on its disks */
	bool page_cached;        /* the metadata cache has kept the listing in the reply */
	bool imported;           /* the reply is another host's, and has been cached */
	struct request_trace trace;
	int64_t jukebox_delay; /* how long the front is to delay a refusal by the limits stage */

	/* This is the stack of callbacks that request_complete() pops. */
	unsigned depth;
	struct {
		request_callback *callback;
		void *context;
	} callbacks[REQUEST_MAX_DEPTH];
};

TAILQ_HEAD(request_queue, request);

struct cache_load;

/* Each worker has its own chain of stages for each export. */
struct stage {
	/*
	 * Answers the request, holds it or passes it down. The request may complete before this
	 * returns.
	 */
	void (*submit)(struct stage *stage, struct request *request);

	/* Unless NULL, this carries out a load or passes it down. See cache_load.h. */
	void (*load)(struct stage *stage, struct cache_load *load);

	/*
	 * Unless NULL, this is called every 10 ms while the worker has calls in flight, and
	 * otherwise once a second.
	 */
	void (*tick)(struct stage *stage, int64_t now);

	/* Completes the requests that the stage holds with OUTCOME_STOPPED, and frees the stage. */
	void (*destroy)(struct stage *stage);

	struct stage *next;

	/* This counts the stage's calls that may outlast the requests that caused them. */
	unsigned background_calls;
};

/*
 * Allocates a request for a call that `parent` waits for. It gets the parent's credential and
 * origin, and nothing else. What its arguments point to must outlive it.
 */
struct request *request_child(const struct request *parent, unsigned proc);

/*
 * Allocates a request that no other waits for, or that may outlast its cause. The limits stage
 * never refuses it, as that would release no client's memory.
 */
struct request *request_new(unsigned proc, const struct credential *caller);
void request_free(struct request *request);

/* Like request_new(), for a request that is embedded in another struct. */
void request_init(struct request *request, unsigned proc, const struct credential *caller);

/* Like request_free(), for a request that is embedded in another struct. */
void request_clear(struct request *request);

/*
 * Drops the reply and the XID, so that the request can be sent again as a new call. Under its old
 * XID, the NAS might answer it from the duplicate request cache.
 */
void request_reset(struct request *request);

/* Gives the request to `stage`. `callback`, unless NULL, is called when it completes. */
void request_submit(struct request *request, struct stage *stage, request_callback *callback,
		    void *context);

/* Returns the request to the nearest stage above that submitted it with a callback. */
void request_complete(struct request *request, enum request_outcome outcome);

/* Completes the request with a reply that holds only `status`. */
void request_complete_with_status(struct request *request, nfsstat3 status);

/*
 * Asks for mutation.name_handles if the call is a REMOVE, RMDIR or RENAME. They are optional
 * because a RENAME's target costs a LOOKUP.
 */
void request_want_name_handles(struct request *request);

/*
 * Sends ACCESS for the file and the caller of `parent`, which also revalidates the file's
 * attributes. `done` must free the new request.
 */
void request_send_access(const struct request *parent, struct stage *next, request_callback *done,
			 void *context);

/*
 * If `request` could be refused and got JUKEBOX, gives `parent` the same reply and returns true.
 * The caller must then complete `parent`.
 */
bool request_propagate_jukebox(const struct request *request, struct request *parent);

/* Returns true if the request got a reply with NFS3_OK. */
bool request_succeeded(const struct request *request);

/* Returns the bytes that the reply to a READ or a WRITE has moved, and 0 for other replies. */
static inline uint32_t
request_bytes_moved(const struct request *request)
{
	const union proc_results *results = &request->reply.results;
	unsigned proc = request->call.proc->id;

	if ((proc != NFS3_READ && proc != NFS3_WRITE) || reply_status(&request->reply) != NFS3_OK)
		return 0;
	return proc == NFS3_READ ? results->read.READ3res_u.resok.count
				 : results->write.WRITE3res_u.resok.count;
}

/* Returns a time from clock_now() by which the request existed. */
static inline int64_t
request_arrival(const struct request *request)
{
	return request->arrived_at != 0 ? request->arrived_at : clock_now();
}

#define NOBODY_UID 65534

/* Servers treat a call without a credential as coming from the user "nobody". */
static inline uint32_t
request_uid(const struct request *request)
{
	return request->call.caller.anonymous ? NOBODY_UID : request->call.caller.uid;
}

/* Returns true if JUKEBOX must not be the reply, because it would leave an outcome undecided. */
static inline bool
request_needs_final_reply(const struct request *request)
{
	return request->is_internal || request->mutation.in_doubt;
}

static inline void
request_trace_link(struct request *request, unsigned link)
{
	request->trace.source = SOURCE_NAS;
	request->trace.link = (uint16_t)link;
}

void stages_tick(struct stage *first, int64_t now);
bool stages_have_background_calls(const struct stage *first);

/*
 * Destroys the lowest stage first, so that the stages above still exist when it completes their
 * requests.
 */
void stages_destroy(struct stage *first);

#endif
